//! The lock-free parts of shared memory under loom, which tries the orders of threads and the stale loads that a
//! weakly ordered processor allows. The real sources are compiled here on loom's atomics.

#[path = "../../src/shm/board.rs"]
#[expect(dead_code, reason = "prefetches and lengths are not modelled")]
mod board;
#[path = "../../src/shm/bounce.rs"]
mod bounce;
#[path = "../../src/shm/inlet.rs"]
#[expect(dead_code, reason = "one ring alone is polled as all are")]
mod inlet;
#[path = "../../src/shm/key.rs"]
#[expect(dead_code, reason = "each call here has one post")]
mod key;
#[path = "../../src/shm/outlet.rs"]
mod outlet;
#[path = "../../src/shm/post.rs"]
#[expect(dead_code, reason = "only the boards' own room is modelled")]
mod post;
#[path = "../../src/shm/ring.rs"]
#[expect(dead_code, reason = "warming only prefetches")]
mod ring;
#[path = "../../src/shm/sleep_state.rs"]
mod sleep_state;
#[path = "../../src/shm/split_read.rs"]
#[expect(dead_code, reason = "its limit is not reached here")]
mod split_read;

mod boards;
mod inlets;
mod lines;

use std::cell::Cell;
use std::rc::Rc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use loom::cell::UnsafeCell;
use loom::sync::Arc;
use loom::sync::atomic::{AtomicU32, AtomicU64, fence};
use loom::sync::mpsc::{Receiver, Sender, channel};
use loom::thread::{spawn, yield_now};
use weft_transport::HEADER;

use bounce::{BounceBuffers, Stock};
use lines::{Lines, Memory};
use ring::{Consumer, Producer, Ring, Shape};
use sleep_state::SleepState;
use split_read::{Read, SplitRead};

const SHAPE: Shape = Shape { slots: 2, data_bytes: 256 };
const STOCK: Stock = Stock { ranks: 2, each: 1, len: 64 };

/// One rank's ends of a pair's two rings.
struct Ends {
    producer: Producer,
    consumer: Consumer,
    bounce_buffers: BounceBuffers,
}

impl Ends {
    fn send(&mut self, len: usize) -> bool {
        let room = self.producer.reserve(len, &mut self.bounce_buffers);
        room.map(|room| room.fill(len as u8)).map(|()| self.producer.commit()).is_some()
    }

    fn receive(&mut self, len: usize) -> bool {
        self.consumer.consume(&mut self.bounce_buffers, |bytes| assert_eq!(bytes, vec![len as u8; len]))
    }
}

/// Runs the two ranks in every order that loom tries.
fn explore<Own: 'static>(
    own: fn() -> (Own, Own),
    first: impl Fn(Ends, Own) + Copy + Send + Sync + 'static,
    second: impl Fn(Ends, &Own) + Send + Sync + 'static,
) {
    loom::model(move || {
        let [there, back, stock] = [SHAPE.bytes(), SHAPE.bytes(), STOCK.bytes()].map(Memory::new);
        // SAFETY: the memory is zero, and outlives both ranks.
        let ends = |outgoing, incoming, rank| unsafe {
            Ends {
                producer: Producer::new(Ring::new(Lines::of(outgoing), SHAPE)),
                consumer: Consumer::new(Ring::new(Lines::of(incoming), SHAPE)),
                bounce_buffers: BounceBuffers::new(Lines::of(&stock), STOCK, rank),
            }
        };
        let ((ours, theirs), their_ends, our_ends) = (own(), ends(&there, &back, 0), ends(&back, &there, 1));
        let other = spawn(move || first(their_ends, theirs));
        second(our_ends, &ours);
        other.join().unwrap();
    });
}

fn until(mut attempt: impl FnMut() -> bool) {
    while !attempt() {
        yield_now();
    }
}

#[test]
fn messages_arrive_whole_while_slots_and_lines_are_used_again() {
    for lengths in [[8, 0, 56, 9], [65, 128, 128, 57], [128, 8, 128, 100]] {
        explore(
            Default::default,
            move |mut ends, ()| lengths.into_iter().for_each(|len| until(|| ends.send(len))),
            move |mut ends, ()| lengths.into_iter().for_each(|len| until(|| ends.receive(len))),
        );
    }
}

#[test]
fn a_bounce_buffer_has_one_user_while_it_goes_to_and_fro() {
    let exchange = |mut ends: Ends| {
        for len in [60, 64] {
            until(|| ends.send(len));
            until(|| ends.receive(len));
        }
    };
    explore(Default::default, move |ends, ()| exchange(ends), move |ends, ()| exchange(ends));
}

/// What ends a sleep.
#[derive(Clone, Copy)]
enum Waking {
    Ring,
    Limit,
}

/// How often each has been needed, in all the orders.
static WAKINGS: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];

struct Sleeper {
    sleep_state: SleepState,
    bell: (Sender<Waking>, Receiver<Waking>),
    /// Only the model knows this, and never late: whether the rank is armed, and whether it waits for room.
    truth: Cell<Option<bool>>,
}

/// One rank's means to sleep and to wake the other.
struct Rank {
    own: Rc<Sleeper>,
    other: Rc<Sleeper>,
}

impl Rank {
    fn pair() -> (Rank, Rank) {
        let [one, two] = [(); 2].map(|()| {
            Rc::new(Sleeper { sleep_state: SleepState::default(), bell: channel(), truth: None.into() })
        });
        (Rank { own: one.clone(), other: two.clone() }, Rank { own: two, other: one })
    }

    fn wait(&self, waits_for_room: bool, mut poll: impl FnMut() -> bool) {
        let (sleeper, bell) = (&self.own, &self.own.bell.1);
        while !poll() {
            sleeper.sleep_state.arm(waits_for_room);
            sleeper.truth.set(Some(waits_for_room));
            // The moment of polling. After a yield, loom shows a store that was made before it.
            let is_done = poll() || {
                yield_now();
                poll()
            };
            if !is_done {
                WAKINGS[bell.recv().unwrap() as usize].fetch_add(1, SeqCst);
            }
            sleeper.sleep_state.disarm();
            sleeper.truth.set(None);
            while bell.try_recv().is_ok() {}
            if is_done {
                return;
            }
        }
    }

    /// As in the product, no fence comes between the work and the look. A sleep's limit is allowed to make up for a
    /// look that overtook the work, and for nothing else: any other lost wake-up is a deadlock here.
    fn wake(&self, has_made_room: bool) {
        let (sleeper, button) = (&self.other, &self.other.bell.0);
        let look = || {
            if has_made_room { sleeper.sleep_state.waits_for_room() } else { sleeper.sleep_state.is_armed() }
        };
        let is_owed = || sleeper.truth.get().is_some_and(|for_room| for_room || !has_made_room);
        let waking = if look() {
            sleeper.sleep_state.end().then_some(Waking::Ring)
        } else if is_owed() {
            fence(SeqCst);
            look().then_some(Waking::Limit)
        } else {
            None
        };
        waking.inspect(|waking| button.send(*waking).unwrap());
    }
}

#[test]
fn neither_a_sleeping_receiver_nor_a_sleeping_sender_is_forgotten() {
    let lengths = &[1, 2, 3];
    let producer = move |mut ends: Ends, rank: Rank| {
        for len in lengths {
            rank.wait(true, || ends.send(*len));
            rank.wake(false);
        }
    };
    explore(Rank::pair, producer, move |mut ends, rank| {
        for len in lengths {
            rank.wait(false, || ends.receive(*len));
            rank.wake(true);
        }
    });
    let [rings, limits] = WAKINGS.each_ref().map(|count| count.load(SeqCst));
    assert!(rings > 0 && limits > 0, "{rings} rings, {limits} limits");
}

#[test]
fn the_reader_and_the_owner_copy_each_part_once_before_the_read_ends() {
    const PART: usize = 1 << 20;
    const READS: [Read; 2] =
        [Read { from: 0, into: 7, len: 3 * PART }, Read { from: 3, into: 9, len: 2 * PART }];
    for owner_succeeds in [true, false] {
        loom::model(move || {
            // For each part of each read: who has copied it.
            let shared = Arc::new((SplitRead::default(), [(); 5].map(|()| UnsafeCell::new(Vec::new()))));
            let copy = |parts: &[UnsafeCell<Vec<bool>>], read: Read, start: usize, is_owner| {
                // SAFETY: loom has ended the test if another thread may be using it.
                parts[read.from + start / PART].with_mut(|copiers| unsafe { (*copiers).push(is_owner) });
            };
            let theirs = shared.clone();
            let owner = spawn(move || {
                let (split_read, parts) = &*theirs;
                assert!(split_read.take_last(2).is_none(), "another rank's read");
                for (read, part) in (0..2).filter_map(|_| split_read.take_last(1)) {
                    assert!(READS.contains(&read));
                    copy(parts, read, part.start, true);
                    split_read.report(owner_succeeds);
                }
            });
            let (split_read, parts) = &*shared;
            for read in READS {
                let first = std::iter::once(split_read.post(1, read));
                first
                    .chain(std::iter::from_fn(|| split_read.take_first()))
                    .for_each(|it| copy(parts, read, it.start, false));
                let succeeded =
                    std::iter::repeat_with(|| split_read.outcome().ok_or_else(yield_now)).flatten().next();
                let parts = parts[read.from..][..read.len / PART].iter();
                // SAFETY: as above.
                let copiers =
                    Vec::from_iter(parts.map(|part| part.with(|copiers| unsafe { (*copiers).clone() })));
                assert!(copiers.iter().all(|copiers| copiers.len() == 1));
                assert_eq!(succeeded, Some(owner_succeeds || !copiers.contains(&vec![true])));
            }
            owner.join().unwrap();
        });
    }
}
