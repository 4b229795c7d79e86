//! A sender's end of one neighbour's inlet. `inlet.rs` explains how it moves between the queue and a ring.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::bounce::BounceBuffers;
use super::inlet::{FREE, Inlet, LEAVES, RECALLED};
use super::ring::Producer;

/// How many bytes count as much as one more message.
const BYTES_A_MESSAGE: usize = 4 << 10;

pub struct Outlet {
    /// The producer of the ring that is held, or else of the queue.
    pub producer: Producer,
    ring: Option<usize>,
    inlet: Inlet,
    sender: usize,
    /// The messages that have gone through the queue since the last look for a free ring.
    traffic: usize,
}

impl Outlet {
    pub fn new(inlet: Inlet, sender: usize) -> Outlet {
        Outlet { producer: Producer::new(inlet.queue()), ring: None, inlet, sender, traffic: 0 }
    }

    #[inline(always)]
    pub fn has_ring(&self) -> bool {
        self.ring.is_some()
    }

    #[inline(always)]
    pub fn reserve(&mut self, len: usize, buffers: &mut BounceBuffers) -> Option<&mut [u8]> {
        if self.has_ring() || self.claims_ring(len, buffers) {
            self.producer.reserve(len, buffers)
        } else {
            self.producer.reserve_shared(self.sender, len, buffers)
        }
    }

    /// Counts a message, and now and then looks for a free ring. Returns whether it has moved to one.
    #[inline(never)]
    fn claims_ring(&mut self, len: usize, buffers: &mut BounceBuffers) -> bool {
        let Outlet { inlet, sender, .. } = *self;
        self.traffic += 1 + len / BYTES_A_MESSAGE;
        if self.traffic <= inlet.sizes.epoch as usize / 16 && !inlet.sizes.has_ring_for_all() {
            return false;
        }
        self.traffic = 0;
        let claims = |ring: &usize| {
            let holder = inlet.holder(*ring);
            holder.load(Relaxed) == FREE
                && holder.compare_exchange(FREE, sender as u64 + 1, Acquire, Relaxed).is_ok()
        };
        let Some(ring) = (0..inlet.sizes.rings).find(claims) else { return false };
        if !self.producer.mark(sender, ring as u8, buffers) {
            inlet.holder(ring).swap(FREE, Release);
            return false;
        }
        // SAFETY: the ring has just been claimed.
        self.producer = Producer::new(unsafe { inlet.ring(ring) });
        self.ring = Some(ring);
        true
    }

    /// Leaves its ring if that has been recalled. Returns `false` if it must try again.
    pub fn obey_recall(&mut self, buffers: &mut BounceBuffers) -> bool {
        let is_recalled = |ring: &usize| self.inlet.holder(*ring).load(Relaxed) & RECALLED != 0;
        let Some(ring) = self.ring.filter(is_recalled) else { return true };
        let mut queue = Producer::new(self.inlet.queue());
        let has_left = queue.mark(self.sender, LEAVES + ring as u8, buffers);
        if has_left {
            (self.producer, self.ring) = (queue, None);
        }
        has_left
    }
}
