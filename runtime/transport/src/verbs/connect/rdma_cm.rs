//! Connects through RDMA CM, with the greetings as the private data of the request and of its acceptance.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::BorrowedFd;
use std::ptr::null_mut;
use std::sync::Arc;

use rustix::net::SocketAddrAny;
use weft_job::packing::{pack, take};
use weft_job::{Context, Secret, interfaces};

use super::address::{FabricAddress, Greeting, Kind, Signed};
use super::method::{Callee, Handle, Method, Origin, Setback, Signal};
use crate::Fault;
use crate::verbs::connection::Endpoint;
use crate::verbs::device::name_of;
use crate::verbs::port::{Port, Wanted, address_of, is_routable};
use crate::verbs::queues::{Pair, Queues};
use crate::verbs::rails::Rails;
use crate::verbs::sys::*;

const RESOLVE_MILLISECONDS: i32 = 2000;

type Id = Owned<rdma_cm_id>;

struct Channel {
    api: &'static Rdmacm,
    events: Owned<rdma_event_channel, ()>,
    descriptor: BorrowedFd<'static>,
}

impl Channel {
    fn new(api: &'static Rdmacm) -> io::Result<Channel> {
        // SAFETY: the descriptor is kept beside its channel.
        unsafe {
            let events = Owned::new((api.rdma_create_event_channel)(), api.rdma_destroy_event_channel)?;
            Ok(Channel { api, descriptor: without_blocking(events.fields().fd)?, events })
        }
    }

    fn id(&self) -> io::Result<Id> {
        let mut id = null_mut();
        // SAFETY: the channel outlives its ids.
        unsafe {
            check((self.api.rdma_create_id)(self.events.pointer(), &mut id, null_mut(), RDMA_PS_TCP))?;
            Owned::new(id, self.api.rdma_destroy_id)
        }
    }

    /// Takes the next event. It is acknowledged at once, since an id cannot be destroyed before.
    fn next_event(&self) -> Option<(rdma_cm_event, Option<Signed>)> {
        let mut event = null_mut();
        // SAFETY: the event, its id and its private data are valid until it is acknowledged.
        unsafe {
            check((self.api.rdma_get_cm_event)(self.events.pointer(), &mut event)).ok()?;
            let copy = *event;
            let rdma_conn_param { private_data, private_data_len, .. } = (*event).conn;
            let data = (!private_data.is_null())
                .then(|| std::slice::from_raw_parts(private_data, private_data_len.into()));
            let found = (copy, data.and_then(|mut data| take(&mut data)));
            (self.api.rdma_ack_cm_event)(event);
            Some(found)
        }
    }
}

fn socket_address(address: IpAddr, port: u16) -> SocketAddrAny {
    SocketAddr::new(address, port).into()
}

pub struct Listener {
    id: Id,
    address: IpAddr,
    channel: Channel,
}

impl Listener {
    /// Listens on an IP address of `port`. Only binding to an address tells which port it belongs to.
    pub fn on(port: &Port, wanted: &Wanted) -> Result<Listener, Fault> {
        let api = Rdmacm::load()?;
        let channel = Channel::new(api).cannot("open RDMA CM, which needs the rdma_ucm module")?;
        let mut addresses =
            interfaces::choose(&interfaces::find().cannot("list the network interfaces")?, &[]);
        addresses.retain(|address| is_routable(*address) && wanted.allows(*address));
        addresses.sort_by_key(|address| (*address != address_of(port.gid().gid), address.is_ipv6()));
        for address in addresses {
            let id = channel.id().cannot("create an RDMA CM id")?;
            // SAFETY: the id is live, and once bound it names an open device or none.
            unsafe {
                let is_bound =
                    (api.rdma_bind_addr)(id.pointer(), socket_address(address, 0).as_ptr().cast()) == 0;
                let rdma_cm_id { verbs, port_num, .. } = id.fields();
                if is_bound && !verbs.is_null() && name_of(verbs) == port.device && port_num == port.number {
                    check((api.rdma_listen)(id.pointer(), 1024)).cannot("listen for RDMA connections")?;
                    return Ok(Listener { id, address, channel });
                }
            }
        }
        Err(Fault::new(format!(
            "RDMA CM needs an IP address on {}:{}, which has none; give its interface one",
            port.device, port.number
        )))
    }

    /// Returns the device as librdmacm has opened it. Connections can use no other.
    pub fn context(&self) -> *mut ibv_context {
        self.id.fields().verbs
    }
}

/// A call that is under way.
struct Pending {
    pair: Option<Pair>,
    id: Id,
    request: Vec<u8>,
}

pub struct RdmaCm {
    pending: BTreeMap<Callee, Pending>,
    listener: Listener,
    api: &'static Rdmacm,
    queues: Arc<Queues>,
    depths: (u32, u32),
}

impl RdmaCm {
    pub fn new(listener: Listener, rails: &Rails, rail: usize) -> RdmaCm {
        let (queues, depths) = (rails.queues[rail].clone(), rails.depths());
        RdmaCm { pending: BTreeMap::new(), api: listener.channel.api, listener, queues, depths }
    }

    /// Sets the traffic class and the timeout of `id`. iWARP has neither option and may refuse them.
    fn tune(&self, id: &Id) {
        let options = &self.queues.device.options;
        for (name, value) in
            [(RDMA_OPTION_ID_TOS, options.traffic_class), (RDMA_OPTION_ID_ACK_TIMEOUT, options.ack_timeout)]
        {
            // SAFETY: the id is live, and both options are one byte.
            unsafe { (self.api.rdma_set_option)(id.pointer(), RDMA_OPTION_ID, name, &value, 1) };
        }
    }

    fn create_pair(&self, id: &Id) -> Result<Pair, Setback> {
        let device = &self.queues.device;
        // SAFETY: the id is live, and holds the new pair if there is one.
        let pair = unsafe {
            Pair::with(&self.queues, IBV_QPT_RC, self.depths, |shape| {
                (self.api.rdma_create_qp)(id.pointer(), device.domain.pointer(), shape);
                id.fields().qp
            })
        };
        pair.map_err(Setback::no_pair(device))
    }

    /// Takes a pending call one step on. Returns whether it has been answered.
    fn advance(&self, pending: &mut Pending, event: u32) -> Result<bool, Setback> {
        let id = pending.id.pointer();
        let step = match event {
            RDMA_CM_EVENT_ADDR_RESOLVED => {
                // SAFETY: the id is live.
                check(unsafe { (self.api.rdma_resolve_route)(id, RESOLVE_MILLISECONDS) })
            }
            RDMA_CM_EVENT_ROUTE_RESOLVED => {
                pending.pair = Some(self.create_pair(&pending.id)?);
                let depths = self.queues.device.read_depths();
                // SAFETY: the id is live, and the request outlives the call.
                check(unsafe { (self.api.rdma_connect)(id, &mut terms(&pending.request, depths)) })
            }
            RDMA_CM_EVENT_ESTABLISHED => return Ok(true),
            // SAFETY: it returns a constant string for any number.
            other => Err(io::Error::other(unsafe { string((self.api.rdma_event_str)(other)) })),
        };
        step.map(|()| false).map_err(Setback::path)
    }

    fn reject(&self, id: &Id, answer: &[u8]) {
        // SAFETY: the id is live, and the answer outlives the call.
        unsafe { (self.api.rdma_reject)(id.pointer(), answer.as_ptr(), answer.len() as u8) };
    }

    /// Returns what an event means for the caller. A call that has failed is dropped, for the next retry to remake.
    fn take(&mut self, event: &rdma_cm_event, signed: Option<Signed>) -> Option<Signal> {
        let heard = |origin| signed.map(|signed| Signal::Heard { signed, rest: Vec::new(), origin });
        if event.event == RDMA_CM_EVENT_CONNECT_REQUEST {
            // SAFETY: a request comes with a new id.
            let id = unsafe { Owned::new(event.id, self.api.rdma_destroy_id) }.ok()?;
            if signed.is_none_or(|signed| signed.greeting.kind != Kind::Request) {
                self.reject(&id, &[]);
                return None;
            }
            // The event gives the connector's depths as they are seen from this side.
            let depths = (event.conn.initiator_depth, event.conn.responder_resources);
            return heard(Origin { id: Some(id), depths, ..Origin::default() });
        }
        let Some((callee, mut pending)) =
            self.pending.extract_if(.., |_, it| it.id.pointer() == event.id).next()
        else {
            return (event.event == RDMA_CM_EVENT_DISCONNECTED).then_some(Signal::HungUp(event.id.addr()));
        };
        let kind = signed.map(|signed| signed.greeting.kind);
        match self.advance(&mut pending, event.event) {
            Ok(is_answered) if !is_answered || kind == Some(Kind::Acceptance) => {
                self.pending.insert(callee, pending);
                heard(Origin::default()).filter(|_| is_answered)
            }
            Ok(_) => Some(Signal::Failed(callee, Setback::path("the answer is no rank's"))),
            Err(_)
                if event.event == RDMA_CM_EVENT_REJECTED && matches!(kind, Some(Kind::Busy | Kind::Gone)) =>
            {
                heard(Origin::default())
            }
            Err(setback) => Some(Signal::Failed(callee, setback)),
        }
    }
}

fn terms(greeting: &[u8], (initiator_depth, responder_resources): (u8, u8)) -> rdma_conn_param {
    rdma_conn_param {
        private_data: greeting.as_ptr(),
        private_data_len: greeting.len() as u8,
        initiator_depth,
        responder_resources,
        retry_count: 7,
        rnr_retry_count: 7,
        ..Default::default()
    }
}

impl Method for RdmaCm {
    fn address(&self) -> FabricAddress {
        let gid = match self.listener.address {
            IpAddr::V4(address) => address.to_ipv6_mapped(),
            IpAddr::V6(address) => address,
        };
        // SAFETY: the id is live.
        let port = u16::from_be(unsafe { (self.api.rdma_get_src_port)(self.listener.id.pointer()) });
        FabricAddress { gid: gid.octets(), number: port.into(), ..FabricAddress::default() }
    }

    fn descriptor(&self) -> BorrowedFd<'_> {
        self.listener.channel.descriptor
    }

    fn call(
        &mut self,
        callee: Callee,
        to: &FabricAddress,
        request: Greeting,
        secret: &Secret,
    ) -> Result<(), Setback> {
        // The kernel repeats a call's messages itself.
        if self.pending.contains_key(&callee) {
            return Ok(());
        }
        let id = self.listener.channel.id().cannot("create an RDMA CM id").map_err(Setback::Shortage)?;
        self.tune(&id);
        let from = socket_address(self.listener.address, 0);
        let to = socket_address(address_of(to.gid), to.number as u16);
        // SAFETY: the id and both addresses are live.
        let status = unsafe {
            (self.api.rdma_resolve_addr)(
                id.pointer(),
                from.as_ptr().cast(),
                to.as_ptr().cast(),
                RESOLVE_MILLISECONDS,
            )
        };
        check(status).map_err(Setback::path)?;
        self.pending
            .insert(callee, Pending { pair: None, id, request: pack(&Signed::new(request, secret, &[])) });
        Ok(())
    }

    fn cancel(&mut self, callee: Callee) {
        self.pending.remove(&callee);
    }

    fn complete(&mut self, callee: Callee, _: &Origin, _: u32) -> Result<Endpoint, Setback> {
        let answered =
            self.pending.remove(&callee).and_then(|it| Some(Endpoint { pair: it.pair?, id: Some(it.id) }));
        answered.ok_or_else(|| Setback::path("the call has lapsed"))
    }

    fn prepare(&mut self, origin: &mut Origin, _: u32) -> Result<Endpoint, Setback> {
        let id = origin.id.as_ref().ok_or_else(|| Setback::path("the call has lapsed"))?;
        self.tune(id);
        Ok(Endpoint { pair: self.create_pair(id)?, id: origin.id.take() })
    }

    fn accept(
        &mut self,
        origin: &Origin,
        handle: Handle,
        answer: Greeting,
        secret: &Secret,
    ) -> io::Result<()> {
        let answer = pack(&Signed::new(answer, secret, &[]));
        let (start_depth, answer_depth) = self.queues.device.read_depths();
        let depths = (start_depth.min(origin.depths.0), answer_depth.min(origin.depths.1));
        // SAFETY: only this thread destroys a connection's id, and the answer outlives the call.
        check(unsafe { (self.api.rdma_accept)(handle.id, &mut terms(&answer, depths)) })
    }

    fn refuse(&mut self, origin: Origin, answer: Option<(Greeting, &Secret)>) {
        let answer = answer.map(|(answer, secret)| pack(&Signed::new(answer, secret, &[])));
        if let Some(id) = &origin.id {
            self.reject(id, &answer.unwrap_or_default());
        }
    }

    fn next_signal(&mut self) -> Result<Option<Signal>, Fault> {
        while let Some((event, signed)) = self.listener.channel.next_event() {
            if let Some(signal) = self.take(&event, signed) {
                return Ok(Some(signal));
            }
        }
        Ok(None)
    }
}
