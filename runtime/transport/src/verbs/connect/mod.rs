//! The connection manager, whose progress thread opens connections on first use and closes them to make room.
//!
//! The thread answers while the program computes. So a connector never waits for its peer to enter MPI, and a request
//! that goes unanswered means that the peer is stopped or cannot be reached. The thread is on no message's path,
//! except that it posts what the rank has left behind.

pub(super) mod address;
mod calls;
mod datagrams;
mod method;
mod path;
mod rdma_cm;
mod requests;
mod rules;
mod worker;

use std::sync::Arc;
use std::thread::JoinHandle;

use weft_job::stop_probe::StopProbes;
use weft_job::{Context, Job, Secret, background, interfaces};
use weft_settings::float::Untrapped;

use super::connection::{Endpoint, Established};
use super::device::{Device, DeviceList};
use super::fork;
use super::network::Network;
use super::options::{Choice, Options};
use super::paths::{Attachment, Outlet};
use super::port::{Link, Partition, Port, address_of};
use super::queues::Pair;
use super::rails::{self, Rails};
use super::shared::Shared;
use super::sys::{IBV_QPT_RC, Ibverbs};
use crate::Fault;
pub use address::Address;
use address::{Greeting, Kind};
use datagrams::Datagrams;
pub use datagrams::pinned_by_a_port;
use method::Method;
use rdma_cm::{Listener, RdmaCm};
use worker::Worker;

/// The rank's handle on the thread, which stops when this is dropped.
pub struct ConnectionManager {
    thread: Option<JoinHandle<Worker>>,
    pub uses_rdma_cm: bool,
    pub outlets: Arc<[Outlet]>,
    pub shared: Arc<Shared>,
}

fn greeting(rails: &Rails, kind: Kind, rail: usize, generation: u32) -> Greeting {
    Greeting {
        kind,
        rank: rails.rank,
        is_stripe: false,
        generation,
        acknowledged: 0,
        rail: rail as u8,
        rails: rails.len() as u8,
        keep_alive: rails.keep_alive.remote(rail),
    }
}

/// Says why no port of this rank reaches one at `address`.
pub fn no_path(outlets: &[Outlet], address: &Address) -> String {
    let ours = Vec::from_iter(outlets.iter().map(|it| it.attachment.to_string())).join(", ");
    let theirs = Vec::from_iter(address.ports.iter().map(|(_, it)| it.to_string())).join(", ");
    format!(
        "it has {theirs}, and this rank {ours}; choose ports on one network with WEFT_VERBS_DEVICE, \
         WEFT_VERBS_SUBNETS or WEFT_VERBS_PARTITION"
    )
}

fn uses_rdma_cm(port: &Port, options: &Options) -> Result<bool, Fault> {
    match (options.rdma_cm, port.link) {
        (Choice::Off, Link::Iwarp) => Err(Fault::new(format!(
            "{} is iWARP, which needs RDMA CM; unset WEFT_VERBS_RDMA_CM",
            port.device
        ))),
        (choice, link) => Ok(choice == Choice::On || link == Link::Iwarp),
    }
}

fn outlets(rails: &Rails, methods: &[Box<dyn Method>], uses_rdma_cm: bool) -> Arc<[Outlet]> {
    // Without them every path seems as short as any other.
    let interfaces = interfaces::find().unwrap_or_default();
    let outlet = |rail: usize| {
        let (port, address) = (&rails.devices[rail].port, address_of(methods[rail].address().gid));
        let attachment = Attachment {
            link: port.link,
            address,
            is_by_ip: uses_rdma_cm || port.link != Link::Infiniband,
            gid_type: if uses_rdma_cm { 0 } else { port.gid().gid_type },
            partition: if uses_rdma_cm { Partition::DEFAULT } else { port.partition() },
            named_subnet: rails.options.wanted.subnet_of(address),
        };
        Outlet { attachment, subnet: interfaces.iter().map(|it| it.subnet).find(|it| it.address == address) }
    };
    (0..rails.len()).map(outlet).collect()
}

impl ConnectionManager {
    /// Opens the devices, starts accepting connections and publishes the address.
    pub fn start(job: &Job) -> Result<ConnectionManager, Fault> {
        let options = Arc::new(Options::read(job.size)?);
        let list = DeviceList::new()?;
        let (ports, stripes) = rails::choose(job, &list, &options)?;
        let uses_rdma_cm = uses_rdma_cm(&ports[0], &options)?;
        fork::prepare(Ibverbs::load()?);

        let open = |port: Port| {
            let listener = uses_rdma_cm.then(|| Listener::on(&port, &options.wanted)).transpose()?;
            let context = match &listener {
                Some(listener) => (listener.context(), None),
                None => list.open(&port.device).map(|opened| (opened.pointer(), Some(opened)))?,
            };
            // SAFETY: the context is open, and goes with its owner.
            Ok::<_, Fault>((
                unsafe { Device::new(context, port, options.clone(), job.is_restarted()) }?,
                listener,
            ))
        };
        // The job can do without a port that does not open, as long as another does.
        let (opened, refused): (Vec<_>, Vec<_>) = ports.into_iter().map(open).partition(Result::is_ok);
        match refused.into_iter().find_map(Result::err) {
            Some(fault) if opened.is_empty() => return Err(fault),
            Some(fault) if job.launcher().ranks_on_this_host()[0] == job.rank => {
                job.say(format!("{fault}; going on with the other ports"));
            }
            _ => {}
        }
        let (devices, listeners): (Vec<_>, Vec<_>) = opened.into_iter().flatten().unzip();
        let stripes = stripes.min(devices.len());
        let rails = Arc::new(Rails::new(job, devices.into(), stripes)?);
        let method = |(rail, listener): (usize, Option<Listener>)| -> Result<Box<dyn Method>, Fault> {
            let refusal = rails.devices[rail].cannot("create a datagram queue pair");
            Ok(match listener {
                Some(listener) => Box::new(RdmaCm::new(listener, &rails, rail)),
                None => Box::new(Datagrams::new(&rails, rail).map_err(refusal)?),
            })
        };
        let methods = listeners.into_iter().enumerate().map(method).collect::<Result<Vec<_>, _>>()?;
        let shared = Arc::new(Shared::new(Network::new(job, &rails)?)?);

        let outlets = outlets(&rails, &methods, uses_rdma_cm);
        let ports =
            methods.iter().zip(&*outlets).map(|(method, outlet)| (method.address(), outlet.attachment));
        let address = Address::new(ports.collect())?;
        address.publish(job)?;
        let (calls, requests, is_requests_turn, shortage, awaited) = Default::default();
        let worker = Worker {
            calls,
            requests,
            is_requests_turn,
            shortage,
            awaited,
            stop_probes: StopProbes::new(job, options.timeout),
            methods,
            address,
            outlets: outlets.clone(),
            shared: shared.clone(),
        };
        let thread = background::spawn("weft-verbs", || worker.run()).cannot("start a thread")?;
        Ok(ConnectionManager { thread: Some(thread), uses_rdma_cm, outlets, shared })
    }
}

/// Makes one queue pair that is joined to itself, for this rank's atomics on its own memory. It carries no packets.
pub fn connect_to_self(rails: &Rails) -> Result<Established, Fault> {
    let _untrapped = Untrapped::new();
    let device = &rails.devices[0];
    let greeting = greeting(rails, Kind::Request, 0, 0);
    let first = path::first_packet(&Secret::random()?, &greeting);
    let pair = Pair::new(&rails.queues[0], IBV_QPT_RC, rails.depths())
        .and_then(|pair| path::join(&pair, &path::address(device, 0), pair.number, first).map(|()| pair))
        .map_err(device.cannot("connect this rank to itself"))?;
    Ok(Established { endpoint: Endpoint { pair, id: None }, rail: 0, greeting, is_connector: false })
}

impl Drop for ConnectionManager {
    fn drop(&mut self) {
        let summons = &self.shared.summons;
        summons.raise(&summons.must_stop);
        // The connections may belong to the thread's methods, so they go first.
        let _worker = self.thread.take().map(JoinHandle::join);
        self.shared.lock().connections.clear();
    }
}
