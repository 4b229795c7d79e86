//! A process that has finalized its sessions may exit before its peers, and then answers nothing.

use weft_transport::Peer;

use super::transfer::Stage;
use super::{Messaging, State};

impl State {
    /// The receiver has dropped this send's message.
    pub(super) fn withdrawn(&mut self, peer: Peer, send: u32) -> Option<()> {
        self.transfers.get_mut(send)?.outcome.cancelled = true;
        self.answered(peer, send, true)
    }
}

impl Messaging {
    /// Ends the cancelled sends whose receivers have left. Had they matched one, they would have said so before.
    pub fn settle_cancellations(&mut self) {
        for (peer, send) in std::mem::take(&mut self.state.cancelled) {
            match self.state.transfers.get_mut(send).map(|transfer| &transfer.stage) {
                Some(Stage::Offered(to, _)) if *to == peer && self.links.has_left(peer) => {
                    self.state.withdrawn(peer, send);
                }
                Some(Stage::Offered(to, _) | Stage::Pushing(to, ..)) if *to == peer => {
                    self.state.cancelled.insert((peer, send));
                }
                _ => {}
            }
        }
    }
}
