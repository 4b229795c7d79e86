//! The memory through which messages enter one rank: a queue that all its neighbours share, and a few rings for the
//! busiest of them. So a host's memory is linear in its ranks, and a poll reads a bounded number of lines.
//!
//! A sender that has put enough through the queue claims a free ring. It says so with a mark in the queue, so the
//! receiver has taken its earlier messages before it looks at the ring. A receiver whose queue has a far busier sender
//! than one of its rings recalls that ring. Its holder leaves it with another mark, upon which the receiver empties the
//! ring and frees it.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::AtomicU64;
use super::bounce::BounceBuffers;
use super::lines::{LINE, Lines};
use super::ring::{Consumer, Ring, Shape};

pub const MOST_RINGS: usize = 8;
/// What a mark adds to a ring's number to say that the sender leaves it.
pub const LEAVES: u8 = MOST_RINGS as u8;
/// A ring's word is this or its holder plus one, with [`RECALLED`] if it is wanted back.
pub const FREE: u64 = 0;
pub const RECALLED: u64 = 1 << 32;
/// The offset of the word that tells the inlet's owner that a neighbour wants a ring back. The rings' words precede it.
const RECALLS: usize = MOST_RINGS * LINE;
const QUEUE: usize = RECALLS + 2 * LINE;
/// The most messages that one poll takes from one ring, so that no sender starves the others.
const BURST: usize = 64;

/// The sizes of an inlet.
#[derive(Debug, Clone, Copy)]
pub struct Sizes {
    pub ranks: usize,
    pub queue: Shape,
    pub ring: Shape,
    pub rings: usize,
    /// The distance from one ring to the next, in bytes.
    pub ring_stride: usize,
    /// How many messages the queue delivers between two comparisons of its senders with the rings'.
    pub epoch: u32,
}

impl Sizes {
    pub fn bytes_of_queue(self) -> usize {
        QUEUE + self.queue.bytes()
    }

    pub fn has_ring_for_all(self) -> bool {
        self.rings >= self.ranks - 1
    }
}

#[derive(Clone, Copy)]
pub struct Inlet {
    queue: Lines,
    rings: Lines,
    pub sizes: Sizes,
}

impl Inlet {
    /// # Safety
    /// `queue` has `sizes.bytes_of_queue()` bytes and `rings` a stride for each ring. Both are zero at first, and
    /// outlive whatever is made of this. The owner makes one [`Receiver`], and each neighbour at most one outlet.
    pub unsafe fn new(queue: Lines, rings: Lines, sizes: Sizes) -> Inlet {
        Inlet { queue, rings, sizes }
    }

    pub fn queue(&self) -> Ring {
        // SAFETY: it is in range, and outlets write to it only as shared producers.
        unsafe { Ring::new(self.queue.after(QUEUE), self.sizes.queue) }
    }

    /// # Safety
    /// The caller is the receiver, or holds the ring.
    pub unsafe fn ring(&self, number: usize) -> Ring {
        assert!(number < self.sizes.rings);
        // SAFETY: it is in range, and has one holder at a time.
        unsafe { Ring::new(self.rings.after(number * self.sizes.ring_stride), self.sizes.ring) }
    }

    pub fn holder(&self, ring: usize) -> &AtomicU64 {
        assert!(ring < MOST_RINGS);
        // SAFETY: the word is in range, and only used atomically.
        unsafe { self.queue.word(ring * LINE) }
    }

    #[inline(always)]
    fn recalls(&self) -> &AtomicU64 {
        // SAFETY: the word is in range, and only used atomically.
        unsafe { self.queue.word(RECALLS) }
    }

    /// Asks the owner to look for recalled rings among those that it holds.
    pub fn note_recall(&self) {
        self.recalls().swap(1, Release);
    }

    #[inline(always)]
    pub fn take_recalls(&self) -> bool {
        self.recalls().load(Relaxed) != 0 && self.recalls().swap(0, Acquire) != 0
    }
}

/// What a [`Receiver`] hands its findings to. Senders are counted within the host.
pub trait Delivery {
    /// Takes a message, and returns whether more may follow from its ring in this poll.
    fn message(&mut self, sender: usize, bytes: &[u8]) -> bool;
    fn made_room_for(&mut self, sender: usize);
    /// Has [`Inlet::note_recall`] called on the inlet of `sender`.
    fn recalled_from(&mut self, sender: usize);
}

struct Held {
    consumer: Consumer,
    sender: usize,
    ring: usize,
    /// The ring's count of messages when the epoch began. It is `None` in its first epoch, and once it is recalled.
    count_at_epoch: Option<u32>,
}

/// The owner's end of an inlet.
pub struct Receiver {
    pub inlet: Inlet,
    queue: Consumer,
    held: Vec<Held>,
    /// The sender of each message that the queue has delivered in this epoch.
    senders: Vec<u16>,
}

impl Receiver {
    pub fn new(inlet: Inlet) -> Receiver {
        Receiver { inlet, queue: Consumer::new(inlet.queue()), held: Vec::new(), senders: Vec::new() }
    }

    /// Delivers what has come, and returns whether anything had.
    #[inline(always)]
    pub fn poll(&mut self, buffers: &mut BounceBuffers, delivery: &mut impl Delivery) -> bool {
        let mut has_found = self.queue.arrival().is_some();
        if has_found {
            self.poll_queue(buffers, delivery);
        }
        for Held { consumer, sender, .. } in &mut self.held {
            let mut taken = 0;
            while taken < BURST
                && consumer.consume(
                    buffers,
                    #[inline(always)]
                    |bytes| taken += if delivery.message(*sender, bytes) { 1 } else { BURST },
                )
            {}
            if taken > 0 {
                has_found = true;
                delivery.made_room_for(*sender);
            }
        }
        has_found
    }

    #[inline(never)]
    fn poll_queue(&mut self, buffers: &mut BounceBuffers, delivery: &mut impl Delivery) {
        for _ in 0..BURST {
            let Some(arrival) = self.queue.arrival() else { return };
            let sender = arrival.sender();
            if let Some(mark) = arrival.mark() {
                self.queue.open(arrival, buffers, |_| ());
                self.follow(sender, mark, buffers, delivery);
                continue;
            }
            self.queue.open(arrival, buffers, |bytes| delivery.message(sender, bytes));
            self.senders.push(sender as u16);
            if self.senders.len() == self.inlet.sizes.epoch as usize {
                self.end_epoch(delivery);
            }
        }
    }

    #[cold]
    fn follow(&mut self, sender: usize, mark: u8, buffers: &mut BounceBuffers, delivery: &mut impl Delivery) {
        let ring = usize::from(mark % LEAVES);
        if mark < LEAVES {
            // SAFETY: this is the receiver.
            let consumer = Consumer::new(unsafe { self.inlet.ring(ring) });
            return self.held.push(Held { consumer, sender, ring, count_at_epoch: None });
        }
        for mut held in self.held.extract_if(.., |held| held.ring == ring) {
            while held.consumer.consume(buffers, |bytes| _ = delivery.message(sender, bytes)) {}
        }
        self.inlet.holder(ring).swap(FREE, Release);
    }

    /// Recalls the idlest ring, if the queue's busiest sender has sent more than twice as much.
    #[cold]
    fn end_epoch(&mut self, delivery: &mut impl Delivery) {
        self.senders.sort_unstable();
        let most = self.senders.chunk_by(u16::eq).map(<[u16]>::len).max().unwrap_or(0);
        self.senders.clear();
        let traffic = |held: &Held| Some(held.consumer.count().wrapping_sub(held.count_at_epoch?) as usize);
        let idlest = self.held.iter().filter_map(|held| Some((traffic(held)?, held.ring, held.sender))).min();
        // Many senders that each send little would only take turns.
        let margin = self.inlet.sizes.epoch as usize / 16;
        if let Some((least, ring, sender)) = idlest
            && self.held.len() == self.inlet.sizes.rings
            && most > 2 * least + margin
        {
            self.inlet.holder(ring).fetch_or(RECALLED, Relaxed);
            delivery.recalled_from(sender);
        }
        for held in &mut self.held {
            let is_recalled = self.inlet.holder(held.ring).load(Relaxed) & RECALLED != 0;
            held.count_at_epoch = (!is_recalled).then(|| held.consumer.count());
        }
    }

    /// Polls only the ring of the sender that `is_wanted`, and gives `take` its next message. Returns that sender too,
    /// or `None` if it has no ring or nothing comes in time.
    #[inline(always)]
    pub fn next_from<T>(
        &mut self,
        is_wanted: impl Fn(usize) -> bool,
        polls: u32,
        buffers: &mut BounceBuffers,
        take: impl FnOnce(&[u8]) -> T,
    ) -> Option<(usize, T)> {
        let Held { consumer, sender, .. } = self.held.iter_mut().find(|held| is_wanted(held.sender))?;
        let arrival = (0..polls).find_map(|_| consumer.arrival())?;
        Some((*sender, consumer.open(arrival, buffers, take)))
    }

    /// Whether anything that `sender` has committed is still to be delivered.
    pub fn has_any_from(&self, sender: usize) -> bool {
        self.queue.has_any_from(sender)
            || self.held.iter().any(|held| held.sender == sender && held.consumer.arrival().is_some())
    }

    pub fn rings_in_use(&self) -> usize {
        self.held.len()
    }
}
