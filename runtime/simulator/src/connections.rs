//! One rank's connections, which are opened on use and closed as the transports' budget chooses.

use std::collections::HashSet;

use weft_transport::{ConnectionBudget, LastUse, Peer};

pub struct Connections {
    budget: ConnectionBudget,
    open: Vec<(LastUse, Peer)>,
    met: HashSet<Peer>,
    /// How many have been opened to a peer whose last one had been closed.
    pub reconnections: usize,
}

impl Connections {
    /// Starts with none, for a rank whose share of the device serves so many.
    pub fn new(share: usize) -> Connections {
        let budget = ConnectionBudget::new(share).expect("the settings are valid");
        Connections { budget, open: Vec::new(), met: HashSet::new(), reconnections: 0 }
    }

    pub fn note_use(&mut self, peer: Peer) {
        let used = (self.budget.note_use(), peer);
        let known = self.open.iter().rposition(|(_, open)| *open == peer);
        if known.is_none() && !self.met.insert(peer) {
            self.reconnections += 1;
        }
        let is_full = self.open.len() == self.budget.limit();
        let candidates = self.open.iter().map(|(last_use, _)| *last_use).zip(0..);
        if let Some(place) =
            known.or_else(|| ConnectionBudget::choose_to_close(candidates.filter(|_| is_full)))
        {
            self.open.remove(place);
        }
        self.open.push(used);
    }

    /// Returns how many are open, which is the most that have been.
    pub fn held(&self) -> usize {
        self.open.len()
    }

    /// Returns how many distinct peers have had one.
    pub fn peers(&self) -> usize {
        self.met.len()
    }
}
