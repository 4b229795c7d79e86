//! Links for the simulator and the fuzzers, which bring their own transport. No variant holds this.

use weft_job::Job;

use super::{Links, Route, Traffic};
use crate::{Peer, Transport};

impl Links {
    /// Makes a rank that has no launcher, and reaches every other rank through `transport`. A fault makes it panic.
    pub fn over(rank: Peer, size: u32, transport: Box<dyn Transport>) -> Links {
        let mut routes = vec![Route::Network(0); size as usize];
        routes[rank as usize] = Route::Loopback;
        let networks = vec![(transport, Traffic::default())];
        Links { routes, networks, ..Links::closed(&Job::simulated(rank, size)) }
    }
}
