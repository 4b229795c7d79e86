//! Connections are made on first use, by a helper thread.
//!
//! The helper answers while the program computes. So a caller never waits for its peer to enter MPI, and a call
//! that goes unanswered means that the peer is stopped or cannot be reached. It is on no message's path, except that it posts a
//! held packet which the rank has left behind.

pub(super) mod card;
mod datagrams;
mod desk;
mod path;
mod rdma_cm;

use std::collections::BTreeMap;
use std::os::fd::BorrowedFd;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use weft_job::stop_probe::{StopProbes, TICKS};
use weft_job::{Context, Job, Secret, background};
use weft_settings::float::Untrapped;

use super::device::{Device, name_of, survey};
use super::options::{Choice, Options};
use super::packet::OVERHEAD;
use super::port::{self, Link};
use super::queues::Pair;
use super::shared::{Endpoint, Joined, News, Order, Shared, lock};
use super::sys::{IBV_QPT_RC, Ibverbs};
use crate::{Fault, Peer};
use card::Address;
pub use card::Card;
use datagrams::Datagrams;
use desk::{Call, Desk};
use rdma_cm::{Listener, RdmaCm};

const REDIAL: Duration = Duration::from_millis(250);
const LONGEST_HOLD: Duration = Duration::from_millis(2);

/// A way to connect. A fault is one of this host; a peer that fails to answer is only called again.
trait Method: Send {
    fn address(&self) -> Address;

    /// Readable when there is something to serve.
    fn descriptor(&self) -> BorrowedFd<'_>;

    /// Starts the desk's call to `peer`, or repeats it if it may have been lost.
    fn dial(&mut self, desk: &mut Desk, peer: Peer) -> Result<(), Fault>;

    fn serve(&mut self, desk: &mut Desk) -> Result<(), Fault>;
}

pub struct Connector {
    thread: Option<JoinHandle<Helper>>,
    /// Kept until the rank's connections are gone, since they may belong to its method.
    stopped: Option<Helper>,
    pub uses_rdma_cm: bool,
    terms: String,
    pub shared: Arc<Shared>,
}

impl Connector {
    /// Opens the device, starts taking calls and publishes the address.
    pub fn start(job: &Job) -> Result<Connector, Fault> {
        let options = Options::read(job.size)?;
        let (ports, contexts) = survey(Ibverbs::load()?)?;
        let port = port::choose(ports, &options.device, options.gid_index)?;
        let uses_rdma_cm = match (options.rdma_cm, port.link) {
            (Choice::Off, Link::Iwarp) => {
                let device = port.device;
                return Err(Fault::new(format!(
                    "{device} is iWARP, which needs RDMA CM; unset WEFT_VERBS_RDMA_CM"
                )));
            }
            (choice, link) => choice == Choice::On || link == Link::Iwarp,
        };
        let terms = format!(
            "{:?} {} RDMA CM and messages of {} bytes",
            port.link,
            if uses_rdma_cm { "with" } else { "without" },
            options.packet - OVERHEAD
        );

        let listener = uses_rdma_cm.then(|| Listener::on(&port)).transpose()?;
        // SAFETY: each context is open, and the one that is used goes with its owner.
        let device = unsafe {
            let ours = contexts.into_iter().find(|context| name_of(context.pointer()) == port.device);
            let context = match (&listener, ours) {
                (Some(listener), _) => (listener.context(), None),
                (None, Some(ours)) => (ours.pointer(), Some(ours)),
                (None, None) => return Err(Fault::new(format!("{} has been renamed", port.device))),
            };
            Device::new(context, port, options, job.is_restarted())?
        };
        let shared = Shared::new(&device, job.rank, job.size)?;
        let method: Box<dyn Method> = match listener {
            Some(listener) => Box::new(RdmaCm::new(listener)),
            None => Box::new(Datagrams::new(&device).map_err(device.cannot("create a datagram queue pair"))?),
        };
        let card = Card::new(method.address(), terms.clone())?;
        card.publish(job)?;

        let desk = Desk { calls: BTreeMap::new(), connected: BTreeMap::new(), card, shared: shared.clone() };
        let helper = Helper { desk, method, stop_probes: StopProbes::new(job, device.options.patience) };
        let thread = background::spawn("weft-verbs", || helper.run()).cannot("start a thread")?;
        Ok(Connector { thread: Some(thread), stopped: None, uses_rdma_cm, terms, shared })
    }

    /// The connection will come as news.
    pub fn call(&self, job: &Job, peer: Peer) -> Result<(), Fault> {
        let card = Card::of(job, peer)?;
        if card.terms != self.terms {
            return Err(Fault::new(format!(
                "rank {peer} on {} uses {}, and this rank {}; give both the same kind of device and the same \
                 WEFT_VERBS_RDMA_CM and WEFT_VERBS_EAGER_LIMIT",
                card.host, card.terms, self.terms
            )));
        }
        self.shared.orders.put(Order::Call(peer, card));
        Ok(())
    }

    /// One queue pair that is joined to itself, for this rank's atomics on its own memory. It carries no packets.
    pub fn call_self(&self) -> Result<Joined, Fault> {
        let _untrapped = Untrapped::new();
        let (shared, device, secret) = (&self.shared, self.shared.device(), Secret::random()?);
        let pair = Pair::new(&shared.queues, IBV_QPT_RC, shared.depths())
            .and_then(|pair| {
                path::join(&pair, &path::address(device, 0), pair.number, &secret).map(|()| pair)
            })
            .map_err(device.cannot("connect this rank to itself"))?;
        let endpoint = Arc::new(Endpoint { pair, held: Mutex::new(None), id: None });
        Ok(Joined { peer: shared.rank, endpoint, beacon: shared.beacon.remote(), is_caller: true })
    }
}

impl Drop for Connector {
    fn drop(&mut self) {
        self.shared.orders.put(Order::Stop);
        self.stopped = self.thread.take().and_then(|thread| thread.join().ok());
        // Connections that the rank never heard of.
        self.shared.news.take();
    }
}

struct Helper {
    desk: Desk,
    method: Box<dyn Method>,
    stop_probes: StopProbes,
}

impl Helper {
    fn run(mut self) -> Helper {
        if let Err(fault) = self.work() {
            self.desk.shared.news.put(News::Failed(fault));
        }
        self
    }

    fn work(&mut self) -> Result<(), Fault> {
        let shared = self.desk.shared.clone();
        let patience = shared.device().options.patience;
        let (mut ticked, mut dialled, mut flush_at) = (Instant::now(), Instant::now(), None);
        loop {
            for order in shared.orders.take() {
                let Order::Call(peer, card) = order else { return Ok(()) };
                if self.desk.calls.is_empty() {
                    dialled = Instant::now();
                }
                if !self.desk.connected.contains_key(&peer) {
                    self.desk
                        .calls
                        .insert(peer, Call { card, quiet_ticks: 0, is_stopped: false, setback: None });
                    self.method.dial(&mut self.desk, peer)?;
                    self.method.serve(&mut self.desk)?;
                }
            }
            self.method.serve(&mut self.desk)?;

            let now = Instant::now();
            if now >= dialled + REDIAL {
                self.redial()?;
                dialled = now;
            }
            if now >= ticked + patience / TICKS {
                // However long this process was suspended, that is one tick.
                ticked = now;
                self.tick(patience);
                if !shared.news.has_items() {
                    shared.news.put(News::Tick);
                }
            }
            if flush_at.take_if(|due| now >= *due).is_some() {
                self.flush();
            }
            if shared.flush_is_due.load(SeqCst) {
                flush_at.get_or_insert(now + LONGEST_HOLD);
            }

            let redial_at = (!self.desk.calls.is_empty()).then_some(dialled + REDIAL);
            let wake_at = redial_at.into_iter().chain(flush_at).fold(ticked + patience / TICKS, Instant::min);
            let limit = Timespec::try_from(wake_at.saturating_duration_since(Instant::now())).ok();
            let method = self.method.descriptor();
            let watched =
                &mut [PollFd::new(&shared.orders.bell, PollFlags::IN), PollFd::new(&method, PollFlags::IN)];
            let _ = poll(watched, limit.as_ref());
        }
    }

    /// A stopped peer is left alone, since it would find all the attempts waiting when it resumes.
    fn redial(&mut self) -> Result<(), Fault> {
        for peer in self.desk.calls.keys().copied().collect::<Vec<_>>() {
            if self.desk.calls.get(&peer).is_some_and(|call| !call.is_stopped) {
                self.method.dial(&mut self.desk, peer)?;
                self.method.serve(&mut self.desk)?;
            }
        }
        Ok(())
    }

    /// Gives up the calls that have gone unanswered for the whole timeout.
    fn tick(&mut self, patience: Duration) {
        let Desk { calls, card, shared, .. } = &mut self.desk;
        calls.retain(|&peer, call| {
            call.is_stopped = self.stop_probes.tick(peer, &mut call.quiet_ticks);
            if call.quiet_ticks < TICKS {
                return true;
            }
            let setback = call.setback.take().map(|setback| format!(" ({setback})")).unwrap_or_default();
            let (theirs, ours, seconds) = (call.card.address, card.address, patience.as_secs());
            let reason = format!("{theirs} has not answered {ours} for {seconds} s{setback}");
            shared.news.put(News::Unreachable(peer, reason));
            false
        });
        self.stop_probes.retain(|peer| calls.contains_key(&peer));
    }

    fn flush(&self) {
        self.desk.shared.flush_is_due.store(false, SeqCst);
        for endpoint in self.desk.connected.values() {
            let mut held = lock(&endpoint.held);
            // If it fails, the rank finds that its request never completes.
            let _ = held.take().map(|draft| draft.post(&endpoint.pair));
        }
    }
}
