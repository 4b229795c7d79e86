//! The keep-alive target: a little memory that every connected peer may reach without this process taking part.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use super::device::{ANY_ACCESS, Device};
use super::memory::{Memory, Remote};
use super::packet::{Trailer, WORD};
use super::queues::Request;
use super::sys::{IBV_WR_RDMA_READ, IBV_WR_RDMA_WRITE};
use crate::Peer;

/// The word that probes read and are read into.
const PROBED: usize = 0;
/// The bytes 0 and 1, for writing to a peer.
const BOOLEANS: usize = 8;
const FIRST_PACKET: usize = 16;
/// A byte for each rank, which it sets while it is not watching our ring.
const ASLEEP: usize = 64;

pub struct KeepAliveTarget(Memory);

impl KeepAliveTarget {
    pub fn new(device: &Arc<Device>, ranks: u32) -> io::Result<KeepAliveTarget> {
        let memory = Memory::new(device, ASLEEP + ranks as usize, ANY_ACCESS)?;
        let first = Trailer { credits: device.options.first_window, ..Trailer::default() };
        // SAFETY: both places are in the new memory, which nobody else knows yet.
        unsafe {
            memory.at(BOOLEANS + 1).write(1);
            memory.at(FIRST_PACKET).cast::<[u8; WORD]>().write(first.encode());
        }
        Ok(KeepAliveTarget(memory))
    }

    pub fn remote(&self) -> Remote {
        self.0.remote()
    }

    /// Returns the empty packet with which a connector opens its connection. On iWARP the acceptor must not send
    /// first.
    pub fn first_packet(&self) -> Request {
        Request::send(self.0.segment(FIRST_PACKET, WORD), None)
    }

    /// Returns a read of the peer's target, which its device answers for as long as the peer lives, however busy it
    /// is.
    pub fn probe(&self, theirs: Remote) -> Request {
        Request {
            opcode: IBV_WR_RDMA_READ,
            local: self.0.segment(PROBED, WORD),
            remote: theirs.plus(PROBED),
            id: None,
        }
    }

    /// Returns the write that tells a peer whether this rank watches its ring.
    pub fn announce_sleep(&self, theirs: Remote, rank: Peer, asleep: bool) -> Request {
        let local = self.0.segment(BOOLEANS + usize::from(asleep), 1);
        let remote = theirs.plus(ASLEEP + rank as usize);
        Request { opcode: IBV_WR_RDMA_WRITE, local, remote, id: None }
    }

    #[inline]
    pub fn is_asleep(&self, peer: Peer) -> bool {
        // SAFETY: there is a byte for every rank, and it lives as long as `self`.
        unsafe { AtomicU8::from_ptr(self.0.at(ASLEEP + peer as usize)) }.load(Relaxed) != 0
    }
}
