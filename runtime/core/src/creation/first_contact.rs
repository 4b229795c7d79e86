//! The first meeting of processes that share no communicator. Any of them may not have started MPI yet, or may have
//! exited, so each is looked for before it is sent to, and watched while it is waited for.

use std::pin::pin;
use std::task::Waker;
use std::time::Duration;

use weft_job::{Fault, Peer, Presence};
use weft_protocol::poll;

use crate::collective::{Call, Team};
use crate::{Engine, Span};

/// A wait asks the launcher about its peer only after this long, which most waits never reach.
const WATCH_FROM: Duration = Duration::from_millis(50);
/// How long a rank's last message is awaited, since the news of its exit can overtake it.
const LAST_MESSAGE: Duration = Duration::from_secs(1);
const EXPLAIN_FROM: Duration = Duration::from_secs(30);

impl Team<'_> {
    /// Runs a barrier in ⌈log p⌉ steps. Afterwards every member can be reached.
    pub(super) fn make_contact(self) {
        for distance in self.distances() {
            let [to, from] = [self.after(self.rank, distance), self.before(self.rank, distance)];
            self.call.handshake(self.group.peer(to), self.group.peer(from));
        }
    }
}

impl Call<'_> {
    /// Sends `to` a message that it waits for, and waits for one that `from` sends.
    pub(super) fn handshake(&self, to: Peer, from: Peer) {
        let engine = self.engine;
        engine.wait_until(|| (!engine.is_finalizing.get()).then_some(()));
        engine.wait_for_start(to);
        let mut sending = pin!(self.send(to, &Span::EMPTY));
        let mut receiving = pin!(self.receive(from, Span::EMPTY));
        engine.wait_for_peer(from, || poll(receiving.as_mut(), Waker::noop()).is_some());
        engine.wait_for_peer(to, || poll(sending.as_mut(), Waker::noop()).is_some());
    }
}

impl Engine {
    fn presence(&self, peer: Peer) -> Presence {
        self.messaging.borrow_mut().links.presence(peer)
    }

    fn wait_for_start(&self, peer: Peer) {
        if !self.messaging.borrow().links.has_met(peer) {
            self.wait_explaining(peer, |_| match self.presence(peer) {
                Presence::Gone => self.give_up_on(peer),
                presence => presence == Presence::Present,
            });
        }
    }

    fn wait_for_peer(&self, peer: Peer, mut is_done: impl FnMut() -> bool) {
        let mut gone_at = None;
        self.wait_explaining(peer, |waited| {
            if is_done() {
                return true;
            }
            match gone_at {
                None if waited >= WATCH_FROM && self.presence(peer) == Presence::Gone => {
                    gone_at = Some(waited)
                }
                Some(then) if waited - then >= LAST_MESSAGE => {
                    // This process may have been stopped for all that time.
                    self.progress();
                    if !is_done() {
                        self.give_up_on(peer);
                    }
                    return true;
                }
                _ => {}
            }
            false
        });
    }

    fn wait_explaining(&self, peer: Peer, mut is_done: impl FnMut(Duration) -> bool) {
        let mut has_explained = false;
        self.wait_asking(|waited| {
            if waited >= EXPLAIN_FROM && !std::mem::replace(&mut has_explained, true) {
                self.messaging.borrow().links.explain_wait(peer);
            }
            is_done(waited).then_some(())
        });
    }

    fn give_up_on(&self, peer: Peer) -> ! {
        self.fail(Fault::new(format!(
            "rank {peer} has exited while this rank waits for it to make a communicator from a group; \
             every member of the group must make the call"
        )))
    }
}
