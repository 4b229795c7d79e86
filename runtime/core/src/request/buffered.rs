//! Buffered sends. The copies are kept in the runtime's own memory, and the attached buffer only sets their limit.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use super::{Activity, RequestId};
use crate::engine::{TaskResult, until};
use crate::{Completion, Engine, Result, ensure, error};

#[derive(Debug, Clone, Copy)]
pub enum Attachment {
    Automatic,
    Fixed { address: usize, size: usize },
}

#[derive(Default)]
pub struct SendBuffer {
    attachment: Cell<Option<Attachment>>,
    /// Oldest first, each with its length.
    in_flight: RefCell<VecDeque<(TaskResult, usize)>>,
    used: Cell<usize>,
}

fn is_done(send: &TaskResult) -> bool {
    send.borrow().is_some()
}

impl SendBuffer {
    pub fn attach(&self, attachment: Attachment) -> Result<()> {
        ensure!(!self.is_attached(), Buffer, "a buffer is attached already; detach it first");
        self.attachment.set(Some(attachment));
        Ok(())
    }

    pub fn is_attached(&self) -> bool {
        self.attachment.get().is_some()
    }

    pub fn detach(&self, engine: &Engine) -> Option<Attachment> {
        engine.block_on(self.flushed());
        self.attachment.take()
    }

    /// Ends when the messages that are in the buffer now have left.
    pub fn flushed(&self) -> impl Future<Output = ()> + use<> {
        let mut sends: Vec<_> = self.in_flight.borrow().iter().map(|(send, _)| send.clone()).collect();
        until(move || {
            while sends.pop_if(|send| is_done(send)).is_some() {}
            sends.is_empty()
        })
    }

    pub fn start_flush(&self, engine: &Engine) -> RequestId {
        let flushed = self.flushed();
        let activity = engine.task(async move {
            flushed.await;
            Completion::EMPTY
        });
        engine.request(None, activity)
    }

    pub(crate) fn make_room(&self, engine: &Engine, len: usize) -> Result<()> {
        let size = match self.attachment.get() {
            None => return Err(error!(Buffer, "no buffer is attached; call MPI_Buffer_attach first")),
            Some(Attachment::Automatic) => usize::MAX,
            Some(Attachment::Fixed { size, .. }) => size,
        };
        while let Some((_, len)) = self.in_flight.borrow_mut().pop_front_if(|(send, _)| is_done(send)) {
            self.used.set(self.used.get() - len);
        }
        if len > size - self.used.get() {
            engine.progress();
            let mut in_flight = self.in_flight.borrow_mut();
            in_flight.retain(|(send, _)| !is_done(send));
            self.used.set(in_flight.iter().map(|(_, len)| len).sum());
        }
        let free = size - self.used.get();
        ensure!(len <= free, Buffer, "the message needs {len} bytes and the attached buffer has {free} free");
        Ok(())
    }

    /// Counts a send, from a copy of `len` bytes, until it ends.
    pub(crate) fn track(&self, engine: &Rc<Engine>, transfer: Option<u32>, len: usize) -> Activity {
        if transfer.is_some() {
            let owner = engine.clone();
            let send = engine.spawn(async move { owner.pending(transfer).await.completion() });
            self.in_flight.borrow_mut().push_back((send, len));
            self.used.set(self.used.get() + len);
        }
        Activity::Sent
    }
}
