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

/// Runs `program` on each rank.
fn explore(ranks: usize, program: impl Fn(&Boards, usize) + Copy + Send + Sync + 'static) {
    loom::model(move || {
        let sizes = sizes(ranks);
        let memory = Memory::new(sizes.bytes());
        let desks = Vec::from_iter((0..sizes.ranks).map(|_| Memory::new(DESK_BYTES)));
        // SAFETY: the memory is zero, and outlives the threads.
        let boards =
            |rank: usize| unsafe { Boards::new(Lines::of(&memory), Lines::of(&desks[rank]), sizes, rank) };
        let threads = Vec::from_iter(
            (1..ranks).map(|rank| (boards(rank), rank)).map(|(it, rank)| spawn(move || program(&it, rank))),
        );
        program(&boards(0), 0);
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    });
}

#[test]
fn a_broadcasts_room_is_used_again_only_once_it_has_been_read() {
    explore(2, |boards, rank| {
        for (call, len) in [(1, 8), (2, 200), (3, 130)] {
            if rank == 0 { post(boards, call, len, &[1]) } else { read(boards, 0, call, len) }
        }
    });
}

#[test]
fn ranks_that_all_post_and_then_read_get_each_calls_data() {
    explore(2, |boards, rank| {
        for (call, len) in [(1, 200), (2, 130), (3, 131)] {
            post(boards, call, len, &[1 - rank]);
            read(boards, 1 - rank, call, len);
        }
    });
}

#[test]
fn a_post_stays_until_its_last_reader_has_finished() {
    loom::model(|| {
        let sizes = sizes(3);
        let memory = Memory::new(sizes.bytes());
        let desks = Vec::from_iter((0..sizes.ranks).map(|_| Memory::new(DESK_BYTES)));
        // SAFETY: the memory is zero, and outlives the threads.
        let [writer, first, second] = [0, 1, 2].map(|rank: usize| unsafe {
            Boards::new(Lines::of(&memory), Lines::of(&desks[rank]), sizes, rank)
        });
        post(&writer, 1, 200, &[1, 2]);
        let threads = [first, second].map(|reader| spawn(move || read(&reader, 0, 1, 200)));
        post(&writer, 2, 200, &[]);
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    });
}
