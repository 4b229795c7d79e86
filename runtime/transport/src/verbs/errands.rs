//! What the rank does for the network outside its lock: asks the launcher, and tells the user.

use std::sync::Arc;

use weft_job::Presence;

use super::Verbs;
use super::connect::Address;
use super::network::Errand;
use crate::{Fault, Peer};

impl Verbs {
    /// Fetches a peer's address. The last one is kept, since the choice of a transport is followed by a call.
    pub fn address_of(&mut self, peer: Peer) -> Result<Arc<Address>, Fault> {
        if let Some((_, address)) = self.last_address.as_ref().filter(|(known, _)| *known == peer) {
            return Ok(address.clone());
        }
        Ok(self.last_address.insert((peer, Arc::new(Address::of(&self.job, peer)?))).1.clone())
    }

    #[cold]
    pub fn run_errands(&mut self) {
        let shared = self.manager.shared.clone();
        let errands = std::mem::take(&mut shared.lock().errands);
        for errand in errands {
            match errand {
                Errand::LookUp(peer) => match self.address_of(peer) {
                    Ok(address) => shared.lock().learn(peer, address),
                    Err(fault) if shared.lock().main(peer).is_none() => self.fault = Some(fault),
                    // The address of a peer that is leaving may be gone, and its connection serves without it.
                    Err(_) => {}
                },
                Errand::Doubt(peer) => {
                    if self.job.launcher().presence(peer).is_ok_and(|presence| presence == Presence::Gone) {
                        shared.lock().note_departure(peer);
                    }
                }
                Errand::Unreachable { peer, rail, reason } => {
                    let fault = self.blame("cannot reach", peer, rail, &reason);
                    self.deferred_fault.get_or_insert_default().defer(fault);
                }
                Errand::Lost { peer, rail, reason } => {
                    let fault = self.blame("lost", peer, rail, &reason);
                    self.deferred_fault.get_or_insert_default().defer(fault);
                }
                Errand::Say(message) => self.job.say(message),
                Errand::Fail(fault) => self.fault = Some(fault),
            }
        }
    }

    fn blame(&mut self, trouble: &str, peer: Peer, rail: usize, reason: &str) -> Fault {
        let host = self.address_of(peer).map(|address| format!(" on {}", address.host)).unwrap_or_default();
        let shared = &self.manager.shared;
        let device = &shared.rails.devices[rail].port.device;
        let account = shared.lock().accounts[rail].as_ref().map(|it| format!("; {it}")).unwrap_or_default();
        Fault::new(format!("{trouble} rank {peer}{host} through {device}: {reason}{account}"))
    }
}
