//! A rank's program, as a future that is polled only when it has been woken. A lost wake-up thus shows as a deadlock.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Wake, Waker};

/// A simulated rank.
pub trait Process {
    /// Makes progress, and returns the count of events.
    fn progress(&self) -> u64;
}

struct Flag(AtomicBool);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

pub struct Program<F: Future> {
    future: Pin<Box<F>>,
    is_woken: Arc<Flag>,
    waker: Waker,
    pub result: Option<F::Output>,
}

impl<F: Future> Program<F> {
    pub fn new(future: F) -> Program<F> {
        let is_woken = Arc::new(Flag(true.into()));
        Program { future: Box::pin(future), waker: is_woken.clone().into(), is_woken, result: None }
    }

    pub fn poll_if_woken(&mut self) {
        if self.result.is_none()
            && self.is_woken.0.swap(false, Relaxed)
            && let Poll::Ready(result) = self.future.as_mut().poll(&mut Context::from_waker(&self.waker))
        {
            self.result = Some(result);
        }
    }
}

/// Ends when `holds`, which is asked at every turn of the simulation.
pub async fn until(mut holds: impl FnMut() -> bool) {
    std::future::poll_fn(|context| {
        context.waker().wake_by_ref();
        if holds() { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}
