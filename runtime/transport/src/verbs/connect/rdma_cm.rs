//! Connects through RDMA CM, with the greetings as the private data of the request and of its acceptance.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::BorrowedFd;
use std::ptr::{self, null_mut};

use rustix::net::SocketAddrAny;
use weft_job::packing::{pack, take};
use weft_job::{Context, interfaces};

use super::Method;
use super::address::{FabricAddress, Greeting};
use super::table::{ConnectionTable, Reception};
use crate::verbs::device::name_of;
use crate::verbs::port::{Port, address_of, is_routable};
use crate::verbs::queues::Pair;
use crate::verbs::shared::{Endpoint, Shared};
use crate::verbs::sys::*;
use crate::{Fault, Peer};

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

    /// Creates an id whose events will carry `peer`.
    fn id(&self, peer: Peer) -> io::Result<Id> {
        let mut id = null_mut();
        let own = ptr::without_provenance_mut(peer as usize);
        // SAFETY: the channel outlives its ids.
        unsafe {
            check((self.api.rdma_create_id)(self.events.pointer(), &mut id, own, RDMA_PS_TCP))?;
            Owned::new(id, self.api.rdma_destroy_id)
        }
    }

    /// Takes the next event. It is acknowledged at once, since an id cannot be destroyed before.
    fn next_event(&self) -> Option<(rdma_cm_event, Peer, Option<Greeting>)> {
        let mut event = null_mut();
        // SAFETY: the event, its id and its private data are valid until it is acknowledged.
        unsafe {
            check((self.api.rdma_get_cm_event)(self.events.pointer(), &mut event)).ok()?;
            let copy = *event;
            let rdma_conn_param { private_data, private_data_len, .. } = (*event).conn;
            let data = (!private_data.is_null())
                .then(|| std::slice::from_raw_parts(private_data, private_data_len.into()));
            let found = (copy, (*copy.id).context.addr() as Peer, data.and_then(|mut data| take(&mut data)));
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
    pub fn on(port: &Port) -> Result<Listener, Fault> {
        let api = Rdmacm::load()?;
        let channel = Channel::new(api).cannot("open RDMA CM, which needs the rdma_ucm module")?;
        let mut addresses =
            interfaces::choose(&interfaces::find().cannot("list the network interfaces")?, &[]);
        addresses.retain(|address| is_routable(*address));
        addresses.sort_by_key(|address| (*address != address_of(port.gid().gid), address.is_ipv6()));
        for address in addresses {
            let id = channel.id(Peer::MAX).cannot("create an RDMA CM id")?;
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

struct Pending {
    pair: Option<Pair>,
    id: Id,
}

pub struct RdmaCm {
    pending: BTreeMap<Peer, Pending>,
    listener: Listener,
    api: &'static Rdmacm,
}

impl RdmaCm {
    pub fn new(listener: Listener) -> RdmaCm {
        RdmaCm { pending: BTreeMap::new(), api: listener.channel.api, listener }
    }

    /// Sets the traffic class and the timeout of `id`. iWARP has neither option and may refuse them.
    fn tune(&self, id: &Id, shared: &Shared) {
        let options = &shared.device().options;
        for (name, value) in
            [(RDMA_OPTION_ID_TOS, options.traffic_class), (RDMA_OPTION_ID_ACK_TIMEOUT, options.ack_timeout)]
        {
            // SAFETY: the id is live, and both options are one byte.
            unsafe { (self.api.rdma_set_option)(id.pointer(), RDMA_OPTION_ID, name, &value, 1) };
        }
    }

    fn create_pair(&self, id: &Id, shared: &Shared) -> Result<Pair, Fault> {
        // SAFETY: the id is live, and holds the new pair if there is one.
        let pair = unsafe {
            Pair::with(&shared.queues, IBV_QPT_RC, shared.depths(), |shape| {
                (self.api.rdma_create_qp)(id.pointer(), shared.device().domain.pointer(), shape);
                id.fields().qp
            })
        };
        pair.map_err(shared.device().cannot("create a queue pair"))
    }

    fn take_request(
        &mut self,
        table: &mut ConnectionTable,
        event: &rdma_cm_event,
        connector: Option<Greeting>,
    ) -> Result<(), Fault> {
        let api = self.api;
        // SAFETY: a request comes with a new id.
        let id = unsafe { Owned::new(event.id, api.rdma_destroy_id) }.cannot("take a connection request")?;
        let Some(connector) =
            connector.filter(|connector| table.judge(connector, &[]) == Reception::Accepted)
        else {
            // SAFETY: the id is live.
            unsafe { (api.rdma_reject)(id.pointer(), ptr::null(), 0) };
            return Ok(());
        };
        self.pending.remove(&connector.rank);
        self.tune(&id, &table.shared);
        let pair = self.create_pair(&id, &table.shared)?;
        let answer = pack(&table.answer(&[]));
        let (start_depth, answer_depth) = table.shared.device().read_depths();
        // The event gives the connector's depths as they are seen from this side.
        let depths =
            (start_depth.min(event.conn.initiator_depth), answer_depth.min(event.conn.responder_resources));
        let accept = |endpoint: &Endpoint| {
            let id = endpoint.id.as_ref().map_or(null_mut(), Id::pointer);
            // SAFETY: the endpoint holds the id, and the answer outlives the call.
            check(unsafe { (api.rdma_accept)(id, &mut terms(&answer, depths)) })
        };
        table.hand_over(&connector, false, (pair, Some(id)), accept)
    }

    /// Takes a pending request one step on. If it has failed it is dropped, and the next retry starts another.
    fn advance(
        &mut self,
        table: &mut ConnectionTable,
        peer: Peer,
        event: &rdma_cm_event,
        answer: Option<Greeting>,
    ) -> Result<(), Fault> {
        let (Some(Pending { mut pair, id }), Some(attempt)) =
            (self.pending.remove(&peer), table.attempts.get(&peer))
        else {
            return Ok(());
        };
        let step = match event.event {
            RDMA_CM_EVENT_ADDR_RESOLVED => {
                // SAFETY: the id is live.
                check(unsafe { (self.api.rdma_resolve_route)(id.pointer(), RESOLVE_MILLISECONDS) })
            }
            RDMA_CM_EVENT_ROUTE_RESOLVED => {
                pair = Some(self.create_pair(&id, &table.shared)?);
                let greeting = pack(&table.greeting_for(attempt, &[]));
                let depths = table.shared.device().read_depths();
                // SAFETY: the id is live, and the greeting outlives the call.
                check(unsafe { (self.api.rdma_connect)(id.pointer(), &mut terms(&greeting, depths)) })
            }
            RDMA_CM_EVENT_ESTABLISHED
                if let Some(answer) =
                    answer.filter(|answer| answer.rank == peer && table.awaits(answer, &[]))
                    && let Some(pair) = pair.take() =>
            {
                return table.open(&answer, pair, Some(id));
            }
            // SAFETY: it returns a constant string for any number.
            other => Err(io::Error::other(unsafe { string((self.api.rdma_event_str)(other)) })),
        };
        let pending = Pending { pair, id };
        match step {
            Ok(()) => drop(self.pending.insert(peer, pending)),
            Err(error) => table.note_error(peer, error),
        }
        Ok(())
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

    fn attempt(&mut self, table: &mut ConnectionTable, peer: Peer) -> Result<(), Fault> {
        // The kernel repeats an attempt's messages itself.
        if self.pending.contains_key(&peer) {
            return Ok(());
        }
        let id = self.listener.channel.id(peer).cannot("create an RDMA CM id")?;
        self.tune(&id, &table.shared);
        let FabricAddress { gid, number, .. } = table.attempts[&peer].address.fabric;
        let from = socket_address(self.listener.address, 0);
        let to = socket_address(address_of(gid), number as u16);
        // SAFETY: the id and both addresses are live.
        match check(unsafe {
            (self.api.rdma_resolve_addr)(
                id.pointer(),
                from.as_ptr().cast(),
                to.as_ptr().cast(),
                RESOLVE_MILLISECONDS,
            )
        }) {
            Ok(()) => drop(self.pending.insert(peer, Pending { pair: None, id })),
            Err(error) => table.note_error(peer, error),
        }
        Ok(())
    }

    fn serve(&mut self, table: &mut ConnectionTable) -> Result<(), Fault> {
        while let Some((event, peer, greeting)) = self.listener.channel.next_event() {
            // What befalls a finished connection shows in its completions.
            if event.event == RDMA_CM_EVENT_CONNECT_REQUEST {
                self.take_request(table, &event, greeting)?;
            } else if self.pending.get(&peer).is_some_and(|pending| pending.id.pointer() == event.id) {
                self.advance(table, peer, &event, greeting)?;
            }
        }
        Ok(())
    }
}
