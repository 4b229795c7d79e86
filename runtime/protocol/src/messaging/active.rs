//! Active messages. A handler takes each as it arrives, so they need neither matching nor credit. Those to one peer
//! keep their order.

use std::any::Any;

use weft_transport::{Links, Peer};

use super::{Messaging, State};
use crate::peers::Peers;
use crate::pending::{Operation, PendingOperations};
use crate::wire::{ActiveHeader, HEADER, Head};

/// A service that a higher layer runs inside the progress engine. It is registered by its first use on a process, which
/// must come before any peer sends to it. It may run on a progress thread, so it never calls the program.
pub trait Handler: Any {
    /// Returns the number by which messages name this handler. Each kind has a small one of its own.
    fn number() -> u32
    where
        Self: Sized;

    /// Takes one message. Returns `None` if it is malformed, which ends the job.
    fn receive(
        &mut self,
        from: Peer,
        header: ActiveHeader,
        payload: &[u8],
        outbox: &mut Outbox,
    ) -> Option<()>;

    /// Takes the end of an access that was started on the transport's device. Only one handler may start them.
    fn access_finished(&mut self, _token: u64, _fetched: u64) {}

    /// Whether it has accesses under way on the device.
    fn uses_device(&self) -> bool {
        false
    }
}

/// The registered handlers, by their numbers.
#[derive(Default)]
pub(super) struct Handlers(Vec<Option<Box<dyn Handler>>>);

impl Handlers {
    fn get<H: Handler + Default>(&mut self) -> &mut H {
        let number = H::number() as usize;
        if self.0.len() <= number {
            self.0.resize_with(number + 1, || None);
        }
        let handler: &mut dyn Any = &mut **self.0[number].get_or_insert_with(|| Box::new(H::default()));
        handler.downcast_mut().expect("each kind of handler has a number of its own")
    }

    pub fn access_finished(&mut self, token: u64, fetched: u64) {
        if let Some(handler) = self.0.iter_mut().flatten().find(|handler| handler.uses_device()) {
            handler.access_finished(token, fetched);
        }
    }

    pub fn use_device(&self) -> bool {
        self.0.iter().flatten().any(|handler| handler.uses_device())
    }
}

/// Where a handler leaves messages for the same handler on other processes.
pub struct Outbox<'a> {
    handler: u32,
    pending: &'a mut PendingOperations,
    peers: &'a mut Peers,
}

impl Outbox<'_> {
    /// Queues a message. A payload longer than [`Messaging::longest_active`] arrives as several, under the same header.
    pub fn send(&mut self, to: Peer, header: ActiveHeader, payload: Vec<u8>) {
        self.peers[to].set_pending(true);
        self.pending.of(to).ordered.push_back(Operation::Active {
            handler: self.handler,
            header,
            payload,
            sent: 0,
        });
    }

    /// Returns the header of the last message queued for `to`, if that is this handler's, so that the next can join it.
    pub fn last_queued(&mut self, to: Peer) -> Option<&mut ActiveHeader> {
        match self.pending.of(to).ordered.back_mut()? {
            Operation::Active { handler, header, sent: 0, .. } if *handler == self.handler => Some(header),
            _ => None,
        }
    }
}

impl Messaging {
    /// Returns the handler of this kind, and registers it if this is its first use.
    pub fn handler<H: Handler + Default>(&mut self) -> &mut H {
        self.state.handlers.get()
    }

    /// Lets `work` use a handler as an arriving message would, and sends what it leaves in the outbox.
    pub fn with_handler<H: Handler + Default>(&mut self, work: impl FnOnce(&mut H, &mut Outbox)) {
        let State { handlers, pending, peers, .. } = &mut self.state;
        work(handlers.get(), &mut Outbox { handler: H::number(), pending, peers });
        self.note_event();
        self.work_if_pending();
    }

    /// Returns the longest payload that reaches `peer` as one active message.
    pub fn longest_active(&mut self, peer: Peer) -> usize {
        self.links.limits(peer).fragment - HEADER
    }

    /// Has `fill` write a payload of `len` bytes for the handler `H` of `peer`. It goes now or as soon as it can.
    pub fn send_active<H: Handler>(
        &mut self,
        peer: Peer,
        header: ActiveHeader,
        len: usize,
        fill: impl Fn(&mut [u8]),
    ) {
        let handler = H::number();
        let in_place = |room: &mut [u8]| fill(Head::Active(handler, header).write(room));
        if self.state.peers[peer].has_pending() || !self.links.send(peer, HEADER + len, in_place) {
            let mut payload = vec![0; len];
            fill(&mut payload);
            self.state.queue(peer, Operation::Active { handler, header, payload, sent: 0 });
        }
    }
}

impl State {
    pub(super) fn arrive_active(
        &mut self,
        peer: Peer,
        handler: u32,
        header: ActiveHeader,
        payload: &[u8],
    ) -> Option<()> {
        let State { handlers, pending, peers, .. } = self;
        let registered = handlers.0.get_mut(handler as usize)?.as_mut()?;
        registered.receive(peer, header, payload, &mut Outbox { handler, pending, peers })
    }
}

/// Sends the payload from `sent` on, as far as the link takes it. Returns whether all of it has gone.
pub(super) fn send_payload(
    links: &mut Links,
    peer: Peer,
    head: Head,
    payload: &[u8],
    sent: &mut usize,
) -> bool {
    loop {
        let rest = &payload[*sent..];
        let piece = &rest[..rest.len().min(links.limits(peer).fragment - HEADER)];
        if !links.send(peer, HEADER + piece.len(), |room| head.write(room).copy_from_slice(piece)) {
            return false;
        }
        *sent += piece.len();
        if *sent == payload.len() {
            return true;
        }
    }
}
