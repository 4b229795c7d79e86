//! Channels between threads that can be waited on together with sockets.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, mpsc};

use rustix::event::{EventfdFlags, eventfd};

pub struct Sender<T>(mpsc::Sender<T>, Arc<OwnedFd>);

/// Its descriptor is readable from a send until [`Receiver::silence`].
pub struct Receiver<T>(mpsc::Receiver<T>, Arc<OwnedFd>);

pub fn channel<T>() -> io::Result<(Sender<T>, Receiver<T>)> {
    let bell = Arc::new(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?);
    let (sender, receiver) = mpsc::channel();
    Ok((Sender(sender, bell.clone()), Receiver(receiver, bell)))
}

impl<T> Sender<T> {
    /// A receiver that has gone needs no mail.
    pub fn send(&self, item: T) {
        if self.0.send(item).is_ok() {
            let _ = rustix::io::write(&self.1, &1u64.to_ne_bytes());
        }
    }
}

impl<T> Receiver<T> {
    pub fn next(&self) -> Option<T> {
        self.0.try_recv().ok()
    }

    pub fn silence(&self) {
        // It fails only if it is silent already.
        let _ = rustix::io::read(&self.1, &mut [0; 8]);
    }
}

impl<T> AsFd for Receiver<T> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.1.as_fd()
    }
}
