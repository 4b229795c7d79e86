//! Collectives' posts, all of which fall on one slot, so that each needs the last to have been read.

use loom::thread::spawn;

use crate::board::{Boards, DESK_BYTES, Refusal, Sizes};
use crate::bounce::Stock;
use crate::key::Key;
use crate::lines::{LINE, Lines, Memory};
use crate::until;

fn sizes(ranks: usize) -> Sizes {
    let stride = Sizes::bytes_of_slots(ranks).next_multiple_of(LINE);
    Sizes { ranks, granule: LINE, stride, stock: Stock { ranks, each: 1, len: 3 * LINE } }
}

fn key(call: u64) -> Key {
    Key::new(16, call, 0, 64, true)
}

fn post(boards: &Boards, call: u64, len: usize, readers: &[usize]) {
    let mut draft = loop {
        match boards.draft(key(call), len, readers.len() == 1) {
            Ok(draft) => break draft,
            Err(Refusal::Wait(watch)) => until(|| boards.has_changed(watch)),
            Err(Refusal::Taken) => panic!("a call may wait for the last"),
        }
    };
    draft.get_mut(0..len).fill(call as u8);
    boards.post(draft, call as usize, readers.iter().copied());
}

fn read(boards: &Boards, writer: usize, call: u64, len: usize) {
    loop {
        match boards.read(writer, key(call)) {
            Ok(post) => {
                return assert_eq!(
                    (post.label as u64, post.get(0..post.len())),
                    (call, &vec![call as u8; len][..])
                );
            }
            Err(watch) => until(|| boards.has_changed(watch)),
        }
    }
}

/// Gives `model` each rank's boards. They are boxed, since loom's stacks are small.
fn explore(ranks: usize, model: impl Fn(Vec<Box<Boards>>) + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    // Each order must first make a thousand atomics, so there is time for fewer.
    builder.preemption_bound = Some(2);
    builder.check(move || {
        let sizes = sizes(ranks);
        let memory = Memory::new(sizes.bytes());
        let desks = Vec::from_iter((0..ranks).map(|_| Memory::new(DESK_BYTES)));
        // SAFETY: the memory is zero, and the model joins its threads.
        let boards =
            |rank: usize| unsafe { Boards::new(Lines::of(&memory), Lines::of(&desks[rank]), sizes, rank) };
        model((0..ranks).map(|rank| Box::new(boards(rank))).collect());
    });
}

/// Runs `program` on two ranks.
fn explore_pair(program: impl Fn(&Boards, usize) + Copy + Send + Sync + 'static) {
    explore(2, move |mut all| {
        let second = all.remove(1);
        let thread = spawn(move || program(&second, 1));
        program(&all[0], 0);
        thread.join().unwrap();
    });
}

#[test]
fn a_broadcasts_room_is_used_again_only_once_it_has_been_read() {
    explore_pair(|boards, rank| {
        for (call, len) in [(1, 8), (2, 200), (3, 201)] {
            if rank == 0 { post(boards, call, len, &[1]) } else { read(boards, 0, call, len) }
        }
    });
}

#[test]
fn ranks_that_both_post_and_then_read_swap_their_bounce_buffers() {
    explore_pair(|boards, rank| {
        for (call, len) in [(1, 130), (2, 131)] {
            post(boards, call, len, &[1 - rank]);
            read(boards, 1 - rank, call, len);
        }
    });
}

#[test]
fn a_post_stays_until_its_last_reader_has_finished() {
    explore(3, |mut all| {
        post(&all[0], 1, 200, &[1, 2]);
        let threads = Vec::from_iter(all.drain(1..).map(|reader| spawn(move || read(&reader, 0, 1, 200))));
        post(&all[0], 2, 200, &[]);
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    });
}
