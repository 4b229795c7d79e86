//! Sends, receives and probes, in terms of a communicator's ranks.

use std::cell::Cell;
use std::rc::Rc;

use weft_debugger::Queue;
use weft_protocol::{Envelope, Lane, Message, Pattern, Unattended};

use super::Comm;
use crate::request::{Activity, SendBuffer};
use crate::{Completion, HandleIndex, Rank, Result, Span, Status};

/// A send mode. A ready send is a standard one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Standard,
    Synchronous,
    Buffered,
}

/// A message that a matched probe has taken out of the queue.
pub struct Claimed {
    pub handle: HandleIndex,
    pub comm: Rc<Comm>,
    pub status: Status,
    message: Cell<Option<(Envelope, Message)>>,
}

impl Claimed {
    pub fn receive(&self, span: Span) -> Activity {
        let Some((envelope, message)) = self.message.take() else { return Activity::FromNobody };
        Activity::Transfer(self.comm.engine.messaging.borrow_mut().receive_claimed(envelope, message, span))
    }
}

fn status_of(envelope: Envelope, bytes: usize) -> Status {
    Status { source: Rank::Of(envelope.source), tag: Some(envelope.tag), bytes, cancelled: false }
}

impl Comm {
    #[inline(always)]
    fn post_send(&self, span: &Span, to: Rank, tag: i32, synchronous: bool) -> Option<u32> {
        let Rank::Of(to) = to else { return None };
        let envelope = Envelope { context: self.context(Lane::PointToPoint), source: self.rank, tag };
        let mut messaging = self.engine.messaging.borrow_mut();
        let transfer = messaging.send(self.others().peer(to), envelope, span, synchronous)?;
        let queue = if synchronous { Queue::SynchronousSend } else { Queue::Send };
        messaging.label(transfer, queue, Pattern::new(envelope.context, Some(to), Some(tag)));
        Some(transfer)
    }

    /// Returns what a receive matches, or `None` for the null process.
    #[inline(always)]
    fn pattern(&self, from: Rank, tag: Option<i32>) -> Option<Pattern> {
        let source = match from {
            Rank::Of(rank) => Some(rank),
            Rank::Any => None,
            _ => return None,
        };
        Some(Pattern::new(self.context(Lane::PointToPoint), source, tag))
    }

    #[inline(always)]
    fn post_receive(&self, span: Span, from: Rank, tag: Option<i32>) -> Option<u32> {
        let pattern = self.pattern(from, tag)?;
        let mut messaging = self.engine.messaging.borrow_mut();
        let transfer = messaging.receive(pattern, span);
        messaging.label(transfer, Queue::Receive, pattern);
        Some(transfer)
    }

    #[inline(always)]
    pub fn start_send(&self, mode: Mode, span: &Span, to: Rank, tag: i32) -> Result<Activity> {
        match mode {
            Mode::Buffered if to != Rank::Null => self.send_buffered(span, to, tag),
            _ => Ok(Activity::of_send(self.post_send(span, to, tag, mode == Mode::Synchronous))),
        }
    }

    #[inline(always)]
    pub fn send(&self, mode: Mode, span: &Span, to: Rank, tag: i32) -> Result<()> {
        if let Activity::Transfer(transfer) = self.start_send(mode, span, to, tag)? {
            return self.engine.wait_for_transfer(transfer).completion().result();
        }
        Ok(())
    }

    fn send_buffered(&self, span: &Span, to: Rank, tag: i32) -> Result<Activity> {
        let nearer =
            [Some(&self.send_buffer), self.group.session.as_ref().map(|session| &session.send_buffer)];
        let buffer: &SendBuffer =
            nearer.into_iter().flatten().find(|it| it.is_attached()).unwrap_or(&self.engine.send_buffer);
        let reservation = buffer.reserve(&self.engine, span.len())?;
        let Some(transfer) = self.post_send(&span.snapshot(), to, tag, false) else {
            return Ok(Activity::Sent);
        };
        let engine = self.engine.clone();
        let sending = self.engine.spawn(async move {
            let outcome = engine.pending(Some(transfer)).await;
            drop(reservation);
            outcome.completion()
        });
        if !sending.is_done() {
            self.engine.messaging.borrow_mut().mark_unattended(transfer, Unattended::Buffered);
        }
        Ok(Activity::Sent)
    }

    #[inline(always)]
    pub fn start_receive(&self, span: Span, from: Rank, tag: Option<i32>) -> Activity {
        self.post_receive(span, from, tag).map_or(Activity::FromNobody, Activity::Transfer)
    }

    #[inline(always)]
    pub fn receive(&self, span: Span, from: Rank, tag: Option<i32>) -> Completion {
        if let (Rank::Of(rank), Some(pattern)) = (from, self.pattern(from, tag))
            && let Some((envelope, bytes)) = self.engine.intercept(
                self.others().peer(rank),
                pattern,
                span.len(),
                #[inline(always)]
                |bytes| span.write(0, bytes),
            )
        {
            return status_of(envelope, bytes).into();
        }
        let Some(transfer) = self.post_receive(span, from, tag) else { return Status::FROM_NOBODY.into() };
        self.engine.wait_for_transfer(transfer).completion()
    }

    /// Sends and receives at once, and gives the status of the receive.
    #[inline(always)]
    pub fn exchange(
        &self,
        (out, to, tag): (Span, Rank, i32),
        (into, from, wanted): (Span, Rank, Option<i32>),
    ) -> Completion {
        match self.post_send(&out, to, tag, false) {
            None => self.receive(into, from, wanted),
            send => self.engine.block_on(self.receive_beside(send, (into, from, wanted))),
        }
    }

    /// Receives, and then collects `send`.
    async fn receive_beside(
        &self,
        send: Option<u32>,
        (span, from, tag): (Span, Rank, Option<i32>),
    ) -> Completion {
        let sending = self.engine.pending(send);
        let receiving = self.post_receive(span, from, tag);
        let received = self.engine.pending(receiving).await;
        let unsent = sending.await.completion().error;
        let Completion { status, error } =
            if receiving.is_some() { received.completion() } else { Status::FROM_NOBODY.into() };
        Completion { status, error: error.or(unsent) }
    }

    pub fn start_exchange(
        self: Rc<Comm>,
        (out, to, tag): (Span, Rank, i32),
        into: (Span, Rank, Option<i32>),
    ) -> Activity {
        let send = self.post_send(&out, to, tag, false);
        let task = self.engine.clone().spawn(async move { self.receive_beside(send, into).await });
        task.send.set(send);
        Activity::Task(task)
    }

    /// Waits until `find`, which probes with these arguments, finds something.
    pub fn await_message<T>(
        &self,
        from: Rank,
        tag: Option<i32>,
        mut find: impl FnMut() -> Option<T>,
    ) -> Result<T> {
        let messaging = &self.engine.messaging;
        let probe =
            self.pattern(from, tag).map(|pattern| (messaging.borrow_mut().begin_probe(pattern), pattern));
        let found = self.engine.wait_for(|waker| {
            let found = find().map(Ok).or_else(|| self.require_unrevoked().err().map(Err));
            if let (None, Some((probe, pattern))) = (&found, probe) {
                messaging.borrow_mut().subscribe_probe(probe, pattern, waker);
            }
            found
        });
        if let Some((probe, _)) = probe {
            messaging.borrow_mut().end_probe(probe);
        }
        found
    }

    pub fn probe(&self, from: Rank, tag: Option<i32>) -> Option<Status> {
        let Some(pattern) = self.pattern(from, tag) else { return Some(Status::FROM_NOBODY) };
        self.engine.messaging.borrow_mut().probe(pattern).map(|(envelope, bytes)| status_of(envelope, bytes))
    }

    /// Takes the oldest matching message out of the queue, as a matched probe does.
    pub fn claim(self: &Rc<Comm>, from: Rank, tag: Option<i32>) -> Option<Rc<Claimed>> {
        let message = match self.pattern(from, tag) {
            Some(pattern) => Some(self.engine.messaging.borrow_mut().claim(pattern)?),
            None => None,
        };
        let status =
            message.as_ref().map_or(Status::FROM_NOBODY, |(envelope, it)| status_of(*envelope, it.bytes()));
        Some(Rc::new(Claimed {
            handle: HandleIndex::default(),
            comm: self.clone(),
            status,
            message: message.into(),
        }))
    }
}
