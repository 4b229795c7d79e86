//! Waiting for a word of the host's boards.

use std::pin::Pin;
use std::task::{Context, Poll};

use weft_transport::Watch;

use super::ProgressEngine;

/// A future that ends when its word has changed, or when its context has an unexpected message.
#[must_use]
pub struct Watching<'a> {
    engine: &'a ProgressEngine,
    context: u64,
    watch: Watch,
    number: Option<u64>,
}

impl ProgressEngine {
    pub fn watch_board(&self, context: u64, watch: Watch) -> Watching<'_> {
        Watching { engine: self, context, watch, number: None }
    }
}

impl Future for Watching<'_> {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<()> {
        let mut messaging = self.engine.messaging.borrow_mut();
        match self.number {
            None => self.number = Some(messaging.begin_watch(self.context, self.watch, context.waker())),
            Some(number) if messaging.renew_watch(number, context.waker()) => {}
            Some(_) => {
                self.number = None;
                return Poll::Ready(());
            }
        }
        Poll::Pending
    }
}

impl Drop for Watching<'_> {
    fn drop(&mut self) {
        if let Some(number) = self.number {
            self.engine.messaging.borrow_mut().forget_watch(number);
        }
    }
}
