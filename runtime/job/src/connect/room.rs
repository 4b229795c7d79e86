//! How a process's descriptors are shared among its connections and those that are being made.

use rustix::process::{Resource, getrlimit};

use super::socket;

/// The most descriptors that unauthenticated peers can hold.
pub const MOST_UNAUTHENTICATED: usize = 128;
const MOST_CALLS: usize = 64;
const FEWEST_CALLS: usize = 2;

/// Returns how many connections fit the hard limit on open files. With their handshakes they take half of it.
pub fn share_of_descriptors() -> usize {
    getrlimit(Resource::Nofile).maximum.map_or(usize::MAX, |limit| limit as usize / 4)
}

/// The most sockets of each kind that a connection manager has.
#[derive(Clone, Copy)]
pub struct Room {
    pub connections: usize,
    /// Its own calls to peers, and as many authenticated calls from peers.
    pub calls: usize,
    pub unauthenticated: usize,
}

impl Room {
    pub(super) fn for_connections(connections: usize) -> Room {
        let share = share_of_descriptors();
        Room {
            connections,
            calls: (share / 4).clamp(FEWEST_CALLS, MOST_CALLS),
            unauthenticated: (share / 2).clamp(FEWEST_CALLS, MOST_UNAUTHENTICATED),
        }
    }

    /// Makes room among the open files for the sockets of so many peers.
    pub(super) fn claim(self, peers: usize) {
        socket::make_room_for((peers.min(self.connections + 2 * self.calls) + self.unauthenticated) as u64);
    }
}
