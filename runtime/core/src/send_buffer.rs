//! Buffered sends. The copies are kept in the runtime's own memory, and the attached buffer only sets their limit.

use std::cell::Cell;
use std::rc::Rc;

use weft_protocol::ProgressEngine;

use crate::batch::{Batch, Batches};
use crate::{Result, ensure, error};

/// What the program has attached.
#[derive(Debug, Clone, Copy)]
pub enum Attachment {
    Automatic,
    Fixed { address: usize, size: usize },
}

/// The buffer of a process, a session or a communicator.
#[derive(Default)]
pub struct SendBuffer {
    attachment: Cell<Option<Attachment>>,
    /// The bytes of the messages that have yet to leave.
    used: Rc<Cell<usize>>,
    sends: Batches,
}

/// One message's room in a buffer, which is free again when this is dropped.
pub(crate) struct Reservation {
    len: usize,
    used: Rc<Cell<usize>>,
    _batch: Rc<Batch>,
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.used.update(|used| used - self.len);
    }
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

    /// Waits for the messages in the buffer, and returns what was attached.
    pub fn detach(&self, engine: &ProgressEngine) -> Option<Attachment> {
        engine.block_on(self.flushed());
        self.attachment.take()
    }

    /// Ends when the messages that are in the buffer now have left.
    pub fn flushed(&self) -> impl Future<Output = ()> + use<> {
        let sends = self.sends.seal();
        async move {
            if let Some(sends) = sends {
                sends.await;
            }
        }
    }

    /// Takes the room for a message of `len` bytes.
    pub(crate) fn reserve(&self, engine: &ProgressEngine, len: usize) -> Result<Reservation> {
        let size = match self.attachment.get() {
            None => return Err(error!(Buffer, "no buffer is attached; call MPI_Buffer_attach first")),
            Some(Attachment::Automatic) => usize::MAX,
            Some(Attachment::Fixed { size, .. }) => size,
        };
        let free = || size.saturating_sub(self.used.get());
        if len > free() {
            engine.progress();
        }
        ensure!(
            len <= free(),
            Buffer,
            "the message needs {len} bytes and the attached buffer has {} free",
            free()
        );
        self.used.update(|used| used + len);
        Ok(Reservation { len, used: self.used.clone(), _batch: self.sends.join() })
    }
}
