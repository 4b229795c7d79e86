//! Carries the requests and answers of one-sided communication. They are handled as they arrive, so they need neither
//! matching nor a budget.

use weft_transport::{Links, Peer};

use super::depart::Chore;
use super::wire::{HEADER, Head};
use super::{Messaging, State};
use crate::window::{Answer, Service};

impl Messaging {
    pub fn windows(&mut self) -> &mut Service {
        &mut self.state.windows
    }

    /// The longest request that `peer` can be sent.
    pub fn window_room(&mut self, peer: Peer) -> usize {
        self.links.limits(peer).fragment - HEADER
    }

    /// Has `fill` write a request of `len` bytes, which goes now or as soon as it can.
    pub fn ask_window(&mut self, peer: Peer, name: u64, len: usize, fill: impl Fn(&mut [u8])) {
        let fill = |room: &mut [u8]| fill(Head::Window(name).write(room));
        if self.state.peers[peer as usize].backlog || !self.links.send(peer, HEADER + len, fill) {
            let mut message = vec![0; HEADER + len];
            fill(&mut message);
            self.state.queue(peer, Chore::AskWindow(message));
        }
    }
}

impl State {
    /// `None` if the message makes no sense.
    pub(super) fn arrive_at_window(&mut self, peer: Peer, name: u64, message: &[u8]) -> Option<()> {
        let Some((answer, data)) = self.windows.arrive(peer, name, message)? else { return Some(()) };
        match (answer, self.chores.of(peer).back_mut()) {
            (Answer::Done(more), Some(Chore::AnswerWindow(Answer::Done(count), _))) => *count += more,
            _ => self.queue(peer, Chore::AnswerWindow(answer, data)),
        }
        Some(())
    }
}

/// Returns whether all of it has gone. What has is taken out of `data`.
pub(super) fn answer(links: &mut Links, peer: Peer, answer: Answer, data: &mut Vec<u8>) -> bool {
    loop {
        let len = data.len().min(links.limits(peer).fragment - HEADER - Answer::LEN);
        let fill = |room: &mut [u8]| answer.write(Head::Window(0).write(room)).copy_from_slice(&data[..len]);
        if !links.send(peer, HEADER + Answer::LEN + len, fill) {
            return false;
        }
        data.drain(..len);
        if data.is_empty() {
            return true;
        }
    }
}
