//! Channels between threads that can be waited on together with sockets.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, mpsc};

use crate::Alarm;

/// The sending end of a channel.
pub struct Sender<T>(mpsc::Sender<T>, Arc<Alarm>);

/// The receiving end of a channel. Its descriptor is readable from a send until [`Receiver::silence`].
pub struct Receiver<T>(mpsc::Receiver<T>, Arc<Alarm>);

pub fn channel<T>() -> io::Result<(Sender<T>, Receiver<T>)> {
    let bell = Arc::new(Alarm::new()?);
    let (sender, receiver) = mpsc::channel();
    Ok((Sender(sender, bell.clone()), Receiver(receiver, bell)))
}

impl<T> Sender<T> {
    /// Sends `item`, or drops it if the receiver has gone.
    pub fn send(&self, item: T) {
        if self.0.send(item).is_ok() {
            self.1.ring();
        }
    }
}

impl<T> Receiver<T> {
    /// Takes the next item without waiting.
    pub fn next(&self) -> Option<T> {
        self.0.try_recv().ok()
    }

    pub fn silence(&self) {
        self.1.silence();
    }
}

impl<T> AsFd for Receiver<T> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.1.as_fd()
    }
}
