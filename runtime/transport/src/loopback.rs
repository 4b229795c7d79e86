//! A rank's messages to itself.

use std::mem;

use crate::{Fault, Inbox, Limits, Peer, Region, RemoteKey, Transport, Wake};

/// The queued bytes past which a sender waits for a poll.
const CAPACITY: usize = 256 << 10;

#[derive(Default)]
pub struct Loopback {
    rank: Peer,
    bytes: Vec<u8>,
    lengths: Vec<usize>,
    finished_reads: Vec<u32>,
}

impl Loopback {
    pub fn new(rank: Peer) -> Loopback {
        Loopback { rank, ..Loopback::default() }
    }

    #[inline]
    pub fn has_work(&self) -> bool {
        !self.lengths.is_empty() || !self.finished_reads.is_empty()
    }
}

impl Transport for Loopback {
    fn name(&self) -> &'static str {
        "self"
    }

    fn limits(&self) -> Limits {
        // Generous, since programs often send to themselves before they receive.
        Limits { eager: 1 << 20, fragment: 32 << 10, read_from: 0 }
    }

    fn reserve(&mut self, _peer: Peer, len: usize) -> Option<&mut [u8]> {
        let start = self.bytes.len();
        (start < CAPACITY).then(|| {
            self.bytes.resize(start + len, 0);
            self.lengths.push(len);
            &mut self.bytes[start..]
        })
    }

    fn commit(&mut self, _peer: Peer) {}

    fn poll(&mut self, inbox: &mut dyn Inbox) -> Result<(), Fault> {
        let mut rest = &self.bytes[..];
        for len in self.lengths.drain(..) {
            let (message, after) = rest.split_at(len);
            inbox.message(self.rank, message);
            rest = after;
        }
        self.bytes.clear();
        for token in mem::take(&mut self.finished_reads) {
            inbox.read_finished(token, true);
        }
        Ok(())
    }

    fn holds_any_from(&self, _peer: Peer) -> bool {
        !self.lengths.is_empty()
    }

    fn expose(&mut self, _peer: Peer, memory: Region) -> Option<RemoteKey> {
        Some([memory.start().expose_provenance() as u64, memory.len() as u64, 0])
    }

    fn read(&mut self, _peer: Peer, [address, len, _]: RemoteKey, into: Region, token: u32) -> bool {
        let from = std::ptr::with_exposed_provenance::<u8>(address as usize);
        // SAFETY: the key came from `expose` in this process, and both regions are valid until this is reported.
        unsafe { from.copy_to(into.start(), into.len().min(len as usize)) };
        self.finished_reads.push(token);
        true
    }

    fn arm(&mut self) -> Wake<'_> {
        if self.has_work() { Wake::Now } else { Wake::Never }
    }
}
