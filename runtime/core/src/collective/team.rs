//! What an algorithm sees: some processes, numbered from zero, and messages between them.

use std::collections::VecDeque;
use std::rc::Rc;

use weft_protocol::{Envelope, Pattern, Pending};
use weft_transport::Peer;

use super::{Call, Fit};
use crate::comm::Comm;
use crate::op::Fold;
use crate::seating::Seating;
use crate::tuning::{BETWEEN_WORLDS, Tuning};
use crate::{Class, Error, Group, Span};

/// The length from which a message is reduced piece by piece. A shorter one is likely to come whole.
const FOLD_PIECES_FROM: usize = 16 << 10;
/// How many partners a rank of many has at a time.
const AT_ONCE: usize = 8;

/// The processes that run one algorithm, as one of them sees them.
#[derive(Clone, Copy)]
pub struct Team<'a> {
    pub call: &'a Call<'a>,
    pub group: &'a Group,
    pub rank: u32,
    pub size: u32,
}

impl<'a> Call<'a> {
    /// Returns the team of `group`, or `None` if this process is not in it.
    pub(crate) fn team(&'a self, group: &'a Group) -> Option<Team<'a>> {
        Some(Team { call: self, group, rank: group.rank_of(self.engine.rank)?, size: group.size() })
    }

    /// Starts a send. The message is on its way before the result is awaited.
    #[inline(always)]
    pub(crate) fn send(&self, to: Peer, span: &Span) -> Pending<'a> {
        let empty = Span::EMPTY;
        self.send_whole(to, if self.fit.get() == Fit::Broken { &empty } else { span })
    }

    /// Starts a send that carries its data even after a failure.
    #[inline(always)]
    pub(super) fn send_whole(&self, to: Peer, span: &Span) -> Pending<'a> {
        #[cfg(test)]
        if let Some(stand_in) = self.stand_in {
            return self.engine.pending(Some(stand_in.send(to, span.len())));
        }
        let envelope = Envelope { context: self.context, source: self.engine.source_for(to), tag: self.tag };
        let transfer = self.engine.messaging.borrow_mut().send(to, envelope, span, false);
        self.engine.pending(transfer)
    }

    /// Starts a receive, which is posted before the result is awaited.
    #[inline]
    pub(crate) fn receive(&'a self, from: Peer, span: Span) -> impl Future<Output = ()> + use<'a> {
        let room = span.len();
        let pending = self.engine.pending(Some(self.post(from, span)));
        #[inline(always)]
        async move {
            self.check_fit(pending.await.sent, room)
        }
    }

    #[inline(always)]
    fn post(&self, from: Peer, span: Span) -> u32 {
        #[cfg(test)]
        if let Some(stand_in) = self.stand_in {
            return stand_in.receive(from, span.len());
        }
        self.engine.messaging.borrow_mut().receive(self.pattern(from), span)
    }

    #[inline(always)]
    fn pattern(&self, from: Peer) -> Pattern {
        Pattern::new(self.context, Some(from), Some(self.tag))
    }

    pub(super) fn has_message_from(&self, peer: Peer) -> bool {
        self.engine.messaging.borrow_mut().probe(self.pattern(peer)).is_some()
    }

    /// Returns the length that this rank's posts state for its data, which after a failure is zero.
    #[inline(always)]
    pub(super) fn label(&self, len: usize) -> usize {
        if self.fit.get() == Fit::Broken { 0 } else { len }
    }

    #[inline(always)]
    pub(super) fn check_fit(&self, sent: usize, room: usize) {
        if sent != room {
            self.misfit(sent, room);
        }
    }

    #[cold]
    fn misfit(&self, sent: usize, room: usize) {
        #[cfg(test)]
        if self.stand_in.is_some() {
            return;
        }
        if self.fit.get() != Fit::Within {
            self.fit.set(Fit::Broken);
        } else if sent < room {
            return;
        }
        let class = if sent > room { Class::Truncate } else { Class::Count };
        self.fail(Error::new(
            class,
            format_args!("{sent} bytes came for a buffer of {room}; the ranks' counts or types disagree"),
        ));
    }

    /// Copies a rank's block for itself, with the checks that a message would get.
    #[inline]
    pub(super) fn copy(&self, from: &Span, into: &Span) {
        self.check_fit(from.len(), into.len());
        into.copy_from(from);
    }
}

impl Comm {
    /// Returns the team of its local group.
    #[inline(always)]
    pub(crate) fn team<'a>(&'a self, call: &'a Call<'a>) -> Team<'a> {
        Team { call, group: &self.group, rank: self.rank, size: self.size() }
    }
}

impl<'a> Team<'a> {
    /// Returns how its members sit on this host, if all do. Its call must be numbered, so that they have all started.
    #[inline(always)]
    pub(super) fn seating(self) -> Option<&'a Seating> {
        let find = move || {
            Seating::of(self.group.peers(), self.rank, self.call.engine.messaging.borrow().links.boards()?)
        };
        self.group.plans().seating.get_or_init(find).as_ref()
    }

    pub(super) fn tuning(self) -> &'a Tuning {
        let engine = self.call.engine;
        if self.group.is_within_job(engine.size) { &engine.tuning } else { &BETWEEN_WORLDS }
    }

    #[inline]
    pub(crate) fn send(self, to: u32, span: &Span) -> Pending<'a> {
        self.call.send(self.group.peer(to), span)
    }

    #[inline]
    pub(crate) fn receive(self, from: u32, span: Span) -> impl Future<Output = ()> + use<'a> {
        self.call.receive(self.group.peer(from), span)
    }

    /// Receives a message that may be shorter than `span`, and returns its length.
    pub(super) async fn receive_within(self, from: u32, span: Span) -> usize {
        let (call, room) = (self.call, span.len());
        let outcome = call.engine.pending(Some(call.post(self.group.peer(from), span))).await;
        call.check_fit(outcome.sent.max(room), room);
        outcome.kept
    }

    /// Tries to receive without posting, for an algorithm that has nothing else to do until the message comes. Unless
    /// this returns `true`, the message is still to be received.
    #[inline(always)]
    pub(super) fn intercept(self, from: u32, span: &Span) -> bool {
        self.intercept_with(
            from,
            span.len(),
            #[inline(always)]
            |bytes| span.write(0, bytes),
        )
    }

    #[inline(always)]
    pub(super) fn intercept_with(self, from: u32, room: usize, take: impl FnOnce(&[u8])) -> bool {
        let call = self.call;
        let from = self.group.peer(from);
        if call.is_blocking()
            && let Some((_, sent)) = call.engine.intercept(from, call.pattern(from), room, take)
        {
            call.check_fit(sent, room);
            return true;
        }
        false
    }

    /// Receives the fold's other operand.
    #[inline(always)]
    pub(super) async fn receive_folding(self, from: u32, fold: Fold) {
        let call = self.call;
        let room = fold.output.len();
        #[cfg(test)]
        if call.stand_in.is_some() {
            return self.receive(from, fold.output.clone()).await;
        }
        if room < FOLD_PIECES_FROM {
            if !self.intercept_with(
                from,
                room,
                #[inline(always)]
                |bytes| fold.absorb_whole(bytes),
            ) {
                self.receive(from, fold.output.clone()).await;
                fold.finish();
            }
            return;
        }
        let pattern = call.pattern(self.group.peer(from));
        let fold = Rc::new(fold);
        let transfer = call.engine.messaging.borrow_mut().receive_folding(pattern, fold.clone());
        call.check_fit(call.engine.pending(Some(transfer)).await.sent, room);
        fold.finish();
    }

    #[inline]
    pub(super) fn exchange(
        self,
        to: u32,
        out: &Span,
        from: u32,
        into: Span,
    ) -> impl Future<Output = ()> + use<'a> {
        let (sending, receiving) = (self.send(to, out), self.receive(from, into));
        #[inline(always)]
        async move {
            receiving.await;
            sending.await;
        }
    }

    /// Does what [`Team::exchange`] does, but leaves out an empty half unless it `carries_empty`.
    #[inline]
    pub(super) fn exchange_some(
        self,
        (to, out): (u32, &Span),
        (from, into): (u32, Span),
        carries_empty: bool,
    ) -> impl Future<Output = ()> + use<'a> {
        let sending = (carries_empty || !out.is_empty()).then(|| self.send(to, out));
        let receiving = (carries_empty || !into.is_empty()).then(|| self.receive(from, into));
        #[inline(always)]
        async move {
            if let Some(receiving) = receiving {
                receiving.await;
            }
            if let Some(sending) = sending {
                sending.await;
            }
        }
    }

    /// Copies bytes between positions in two spans.
    #[inline]
    pub(super) fn copy_bytes(self, (from, start): (&Span, usize), (into, place): (&Span, usize), len: usize) {
        #[cfg(test)]
        if let Some(stand_in) = self.call.stand_in {
            return stand_in.copy(len);
        }
        if len > 0 && into.copy_block(place, from, start, len).is_none() {
            into.slice(place..place + len).copy_from(&from.slice(start..start + len));
        }
    }

    #[inline]
    pub(crate) fn scratch(self, len: usize) -> Span {
        self.call.engine.scratch.take(len)
    }

    /// Returns scratch memory on the GPU of `data`, if it is on one, so that what is reduced there stays there.
    #[inline(always)]
    pub(super) fn scratch_beside(self, data: &Span, len: usize) -> Span {
        if data.is_on_device()
            && let Some(scratch) = data.device_scratch(len)
        {
            return scratch;
        }
        self.scratch(len)
    }

    /// Returns the rank `steps` after `rank`, round the ring; `steps` is at most the size.
    #[inline(always)]
    pub(crate) fn after(self, rank: u32, steps: u32) -> u32 {
        if rank + steps >= self.size { rank + steps - self.size } else { rank + steps }
    }

    #[inline(always)]
    pub(crate) fn before(self, rank: u32, steps: u32) -> u32 {
        self.after(rank, self.size - steps)
    }

    /// Returns 1, 2, 4 and so on, below the size.
    #[inline(always)]
    pub(crate) fn distances(self) -> impl DoubleEndedIterator<Item = u32> + use<> {
        (0..self.size.next_power_of_two().trailing_zeros()).map(|bit| 1 << bit)
    }
}

/// Starts all the operations, then awaits each.
pub async fn all(operations: impl Iterator<Item = impl Future>) {
    for operation in operations.collect::<Vec<_>>() {
        operation.await;
    }
}

/// Starts the first few operations at once, and one more whenever the oldest has ended.
pub fn few_at_a_time(mut operations: impl Iterator<Item = impl Future>) -> impl Future<Output = ()> {
    let mut under_way = VecDeque::from_iter(operations.by_ref().take(AT_ONCE));
    async move {
        while let Some(oldest) = under_way.pop_front() {
            oldest.await;
            under_way.extend(operations.next());
        }
    }
}
