//! The wakers of whoever waits for one condition.

use std::cell::RefCell;
use std::future::poll_fn;
use std::task::{Poll, Waker};

/// How many of the latest subscribers a new one is compared with, so that repeated waits do not pile up.
const RECENT: usize = 4;

/// Whether `waker` has no task or thread behind it. A process with one thread in MPI waits with such a waker and looks
/// again after every event, so there is nothing to keep.
#[inline(always)]
pub fn is_noop(waker: &Waker) -> bool {
    waker.data().is_null()
}

/// A list of tasks and threads to wake when a condition may have changed.
#[derive(Default)]
pub struct Signal(RefCell<Vec<Waker>>);

impl Signal {
    /// Has the next [`Signal::notify`] wake `waker`.
    pub fn subscribe(&self, waker: &Waker) {
        let mut wakers = self.0.borrow_mut();
        if !is_noop(waker) && !wakers.iter().rev().take(RECENT).any(|known| known.will_wake(waker)) {
            wakers.push(waker.clone());
        }
    }

    /// Wakes the subscribers. Outside a message's handler, call [`ProgressEngine::notify`] instead, which also counts
    /// an event.
    ///
    /// [`ProgressEngine::notify`]: crate::ProgressEngine::notify
    pub fn notify(&self) {
        self.0.take().into_iter().for_each(Waker::wake);
    }

    /// Ends when `holds`, which is asked again after each notification.
    pub async fn until(&self, mut holds: impl FnMut() -> bool) {
        poll_fn(|context| {
            if holds() {
                return Poll::Ready(());
            }
            self.subscribe(context.waker());
            Poll::Pending
        })
        .await;
    }
}
