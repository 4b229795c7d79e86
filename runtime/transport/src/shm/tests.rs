//! An inlet between real threads, at sizes and counts that the model checker cannot reach.

use std::os::fd::AsFd;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{scope, yield_now};

use super::bounce::{BounceBuffers, Stock};
use super::handover::create_memory;
use super::inlet::{Delivery, Inlet, Receiver, Sizes};
use super::mapping::Mapping;
use super::outlet::Outlet;
use super::ring::Shape;

const RANKS: usize = 5;
const SHAPE: Shape = Shape { slots: 8, data_bytes: 2048 };
const SIZES: Sizes =
    Sizes { ranks: RANKS, queue: SHAPE, ring: SHAPE, rings: 2, ring_stride: 4096, epoch: 32 };
const STOCK: Stock = Stock { ranks: RANKS, each: 2, len: 512 };
const BYTES: usize = 1 << 16;

/// Returns rank 0's inlet, and this rank's bounce buffers.
fn ends(mapping: &Mapping, rank: usize) -> (Inlet, BounceBuffers) {
    let lines = mapping.lines;
    // SAFETY: the parts are apart and within the mapping, which each test keeps for as long as they are used.
    unsafe {
        (Inlet::new(lines, lines.after(4096), SIZES), BounceBuffers::new(lines.after(4 * 4096), STOCK, rank))
    }
}

fn message(sender: usize, number: usize) -> Vec<u8> {
    vec![(number + sender) as u8; number * 37 % (SHAPE.longest_message() + 1)]
}

#[derive(Default)]
struct Checker {
    counts: [usize; RANKS],
    recalls: usize,
}

impl Delivery for Checker {
    fn message(&mut self, sender: usize, bytes: &[u8]) -> bool {
        assert_eq!(bytes, message(sender, self.counts[sender]));
        self.counts[sender] += 1;
        true
    }

    fn made_room_for(&mut self, _: usize) {}

    fn recalled_from(&mut self, _: usize) {
        self.recalls += 1;
    }
}

fn send(outlet: &mut Outlet, buffers: &mut BounceBuffers, bytes: &[u8]) -> bool {
    let room = outlet.reserve(bytes.len(), buffers).map(|room| room.copy_from_slice(bytes));
    room.map(|()| outlet.producer.commit()).is_some()
}

#[test]
fn messages_of_every_length_arrive_whole_and_in_order_from_more_senders_than_rings() {
    // It is enough for a stamp's number to wrap in the queue.
    const MESSAGES: usize = 40_000;
    let memory = create_memory(BYTES).unwrap();
    let map = || Mapping::of(memory.as_fd(), 0..BYTES).unwrap();
    let finished = AtomicUsize::new(0);
    scope(|scope| {
        for sender in 1..RANKS {
            let (map, finished) = (&map, &finished);
            scope.spawn(move || {
                let mapping = map();
                let (inlet, mut buffers) = ends(&mapping, sender);
                let mut outlet = Outlet::new(inlet, sender);
                for bytes in (0..MESSAGES).map(|number| message(sender, number)) {
                    while !(outlet.obey_recall(&mut buffers) && send(&mut outlet, &mut buffers, &bytes)) {
                        yield_now();
                    }
                }
                finished.fetch_add(1, Relaxed);
            });
        }
        let mapping = map();
        let (inlet, mut buffers) = ends(&mapping, 0);
        let (mut receiver, mut checker) = (Receiver::new(inlet), Checker::default());
        while checker.counts[1..] != [MESSAGES; RANKS - 1] {
            if !receiver.poll(&mut buffers, &mut checker) {
                yield_now();
            }
        }
        assert!((1..RANKS).all(|sender| !receiver.has_any_from(sender)));
    });
    assert_eq!(finished.into_inner(), RANKS - 1);
}

#[test]
fn the_rings_pass_to_whoever_is_busiest_and_stay_among_equals() {
    let memory = create_memory(BYTES).unwrap();
    let mapping = Mapping::of(memory.as_fd(), 0..BYTES).unwrap();
    let (inlet, mut buffers) = ends(&mapping, 0);
    let (mut receiver, mut checker) = (Receiver::new(inlet), Checker::default());
    let mut senders =
        Vec::from_iter((1..RANKS).map(|rank| (Outlet::new(inlet, rank), ends(&mapping, rank).1)));
    let mut phase = |busy: &[usize]| {
        for sender in busy.repeat(500) {
            let (outlet, own) = &mut senders[sender - 1];
            assert!(
                send(outlet, own, &message(sender, checker.counts[sender])) && receiver.has_any_from(sender)
            );
            senders.iter_mut().for_each(|(outlet, own)| assert!(outlet.obey_recall(own)));
            receiver.poll(&mut buffers, &mut checker);
        }
        (Vec::from_iter((1..RANKS).filter(|sender| senders[sender - 1].0.has_ring())), checker.recalls)
    };
    assert_eq!(phase(&[1, 2]), (vec![1, 2], 0));
    assert_eq!(phase(&[3, 4]), (vec![3, 4], 2));
    assert_eq!(phase(&[1, 2, 3, 4]), (vec![3, 4], 2));
    assert_eq!(phase(&[1, 4]), (vec![1, 4], 3));
}
