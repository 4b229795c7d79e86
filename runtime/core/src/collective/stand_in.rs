//! What a test puts in the place of a call's messages and copies, to time its schedule without moving its data.

use weft_transport::Peer;

/// The methods that begin something return the transfer that ends with it.
pub trait StandIn {
    fn send(&self, to: Peer, len: usize) -> u32;
    fn receive(&self, from: Peer, len: usize) -> u32;
    fn copy(&self, len: usize);
    /// Begins a collective of this host's ranks. Its `time` is the one that the table of algorithms gives.
    fn within_host(&self, time: u64) -> u32;
}
