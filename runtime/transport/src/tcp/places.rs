//! How this rank stands with each peer.

use rustc_hash::FxHashMap;

use crate::Peer;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Place {
    #[default]
    Unmet,
    /// The connection manager is calling it.
    Called { was_met: bool },
    /// The index of its connection.
    At(u32),
    /// Its connection has made way for another.
    Parted,
    /// It had parted, and nothing listens at its address any more.
    Refused,
    /// It has finalized MPI. What is sent to it is dropped.
    Left,
    /// Its connection has failed. What is sent to it is dropped.
    Lost,
}

/// A peer that was never met costs nothing.
#[derive(Default)]
pub struct Places {
    places: FxHashMap<Peer, Place>,
    calls: usize,
}

impl Places {
    pub fn get(&self, peer: Peer) -> Place {
        self.places.get(&peer).copied().unwrap_or_default()
    }

    pub fn set(&mut self, peer: Peer, place: Place) {
        let is_call = |place| usize::from(matches!(place, Place::Called { .. }));
        self.calls += is_call(place);
        self.calls -= self.places.insert(peer, place).map_or(0, is_call);
    }

    /// Returns how many peers are being called.
    pub fn calls(&self) -> usize {
        self.calls
    }
}
