//! Two senders and one receiver, which has a queue and one ring.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use loom::thread::spawn;

use crate::bounce::{BounceBuffers, Stock};
use crate::inlet::{Delivery, Inlet, RECALLED, Receiver, Sizes};
use crate::lines::{Lines, Memory};
use crate::outlet::Outlet;
use crate::{SHAPE, until};

const STOCK: Stock = Stock { ranks: 3, each: 1, len: 64 };

/// The lengths of the messages that have come from each rank.
#[derive(Default)]
struct Lengths([Vec<usize>; 3]);

impl Delivery for Lengths {
    fn message(&mut self, sender: usize, bytes: &[u8]) -> bool {
        assert_eq!(bytes, vec![(bytes.len() + sender) as u8; bytes.len()]);
        self.0[sender].push(bytes.len());
        true
    }

    fn made_room_for(&mut self, _: usize) {}

    fn recalled_from(&mut self, _: usize) {}
}

struct Sender {
    rank: usize,
    outlet: Outlet,
    buffers: BounceBuffers,
}

impl Sender {
    fn send(&mut self, len: usize) -> bool {
        let room = self.outlet.reserve(len, &mut self.buffers);
        room.map(|room| room.fill((len + self.rank) as u8)).map(|()| self.outlet.producer.commit()).is_some()
    }
}

/// Runs `model` with so many rings, which a sender asks for at once.
fn explore(
    rings: usize,
    slots: u32,
    model: impl Fn(Receiver, BounceBuffers, [Sender; 2]) + Send + Sync + 'static,
) {
    loom::model(move || {
        let queue = crate::ring::Shape { slots, ..SHAPE };
        let sizes = Sizes { ranks: 3, queue, ring: SHAPE, rings, ring_stride: SHAPE.bytes(), epoch: 15 };
        let [queue, ring, stock] = [sizes.bytes_of_queue(), SHAPE.bytes(), STOCK.bytes()].map(Memory::new);
        // SAFETY: the memory is zero, and the model joins its threads.
        let inlet = unsafe { Inlet::new(Lines::of(&queue), Lines::of(&ring), sizes) };
        // SAFETY: the same holds, and each rank takes its own once.
        let buffers = |rank| unsafe { BounceBuffers::new(Lines::of(&stock), STOCK, rank) };
        let senders =
            [1, 2].map(|rank| Sender { rank, outlet: Outlet::new(inlet, rank), buffers: buffers(rank) });
        model(Receiver::new(inlet), buffers(0), senders);
    });
}

#[test]
fn two_senders_take_different_places_and_only_one_takes_the_ring() {
    for rings in [0, 1] {
        explore(rings, 4, |mut receiver, mut buffers, senders| {
            let threads = senders.map(|mut sender| {
                spawn(move || {
                    [100, 8].into_iter().for_each(|len| assert!(sender.send(len)));
                    sender.outlet.has_ring()
                })
            });
            let mut lengths = Lengths::default();
            receiver.poll(&mut buffers, &mut lengths);
            let holders = threads.map(|thread| usize::from(thread.join().unwrap()));
            receiver.poll(&mut buffers, &mut lengths);
            assert_eq!(lengths.0, [vec![], vec![100, 8], vec![100, 8]]);
            assert_eq!(holders[0] + holders[1], receiver.inlet.sizes.rings);
        });
    }
}

#[test]
fn a_queue_and_bounce_buffers_are_used_again_only_once_they_have_been_read() {
    const LENGTHS: [(usize, usize); 5] = [(1, 60), (0, 61), (1, 62), (0, 128), (1, 128)];
    explore(0, 2, |mut receiver, mut buffers, mut senders| {
        let thread =
            spawn(move || LENGTHS.into_iter().for_each(|(nth, len)| until(|| senders[nth].send(len))));
        let mut lengths = Lengths::default();
        while lengths.0[2].len() < 3 {
            until(|| receiver.poll(&mut buffers, &mut lengths));
        }
        thread.join().unwrap();
        assert_eq!(lengths.0, [vec![], vec![61, 128], vec![60, 62, 128]]);
    });
}

#[test]
fn messages_keep_their_order_while_a_ring_changes_hands() {
    static HANDOVERS: AtomicUsize = AtomicUsize::new(0);
    explore(1, 8, |mut receiver, mut buffers, [mut first, mut second]| {
        assert!(first.send(1) && first.outlet.has_ring());
        receiver.inlet.holder(0).fetch_or(RECALLED, Relaxed);
        let thread = spawn(move || {
            assert!(
                first.send(100) && first.outlet.obey_recall(&mut first.buffers) && !first.outlet.has_ring()
            );
            assert!(second.send(101) && first.send(3));
            HANDOVERS.fetch_add(second.outlet.has_ring().into(), SeqCst);
        });
        let mut lengths = Lengths::default();
        receiver.poll(&mut buffers, &mut lengths);
        thread.join().unwrap();
        receiver.poll(&mut buffers, &mut lengths);
        assert_eq!(lengths.0, [vec![], vec![1, 100, 3], vec![101]]);
    });
    assert!(HANDOVERS.load(SeqCst) > 0);
}
