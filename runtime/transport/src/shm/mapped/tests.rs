//! Arenas and views on one file. The heap is the process's own, so real jobs test that.

use rustix::param::page_size;

use super::arena::Block;
use super::views::{MOST_VIEWS, VIEW_BYTES};
use super::*;
use crate::shm::handover;

fn two_ranks() -> [MappedMemory; 2] {
    let memory = handover::create_memory(page_size()).unwrap();
    [0, 1].map(|position| MappedMemory::new(memory.try_clone().unwrap(), position))
}

fn write(block: &Block, at: usize, bytes: &[u8]) {
    // SAFETY: the block is the test's own.
    unsafe { block.mapping.region().after(at).first(bytes.len()).bytes_mut() }.copy_from_slice(bytes);
}

fn read(reader: &mut MappedMemory, offset: u64) -> [u8; 4] {
    let mut bytes = [1; 4];
    // SAFETY: `bytes` is not used otherwise until the read has returned.
    assert!(reader.read(offset, unsafe { Region::new(bytes.as_mut_ptr(), bytes.len()) }));
    bytes
}

#[test]
fn a_view_shows_the_block_that_is_there_now() {
    let [owner, mut reader] = two_ranks();
    let first = owner.arena.allocate(2 * VIEW_BYTES).unwrap();
    let across = first.offset_in(&owner.arena).unwrap() + VIEW_BYTES as u64 - 1;
    write(&first, VIEW_BYTES - 1, b"weft");
    assert_eq!(&read(&mut reader, across), b"weft");
    drop(first);
    let second = owner.arena.allocate(3 * VIEW_BYTES).unwrap();
    write(&second, VIEW_BYTES, b"ar");
    assert_eq!(&read(&mut reader, across), b"\0ar\0");
}

#[test]
fn a_rank_that_comes_late_cuts_off_no_block() {
    let [owner, mut reader] = two_ranks();
    let block = owner.arena.allocate(page_size()).unwrap();
    write(&block, 0, b"weft");
    handover::extend(&reader.arena.memory, page_size() as u64).unwrap();
    assert_eq!(&read(&mut reader, block.offset_in(&owner.arena).unwrap()), b"weft");
}

#[test]
fn views_stay_bounded() {
    let [owner, mut reader] = two_ranks();
    let block = owner.arena.allocate(page_size()).unwrap();
    let start = block.offset_in(&owner.arena).unwrap();
    write(&block, 0, b"weft");
    for view in (0..MOST_VIEWS + 50).rev().chain(0..MOST_VIEWS + 50) {
        read(&mut reader, start + (view * VIEW_BYTES) as u64);
    }
    assert_eq!(&read(&mut reader, start), b"weft");
    assert_eq!(reader.views.0.len(), MOST_VIEWS);
}

#[test]
fn blocks_never_overlap_and_gaps_are_used_again() {
    let ranks = two_ranks();
    let mut blocks = Vec::new();
    for step in 0..400 {
        let arena = &ranks[step % 2].arena;
        let block = arena.allocate((1 + step * 7 % 13) * page_size()).unwrap();
        let offset = block.offset_in(arena).unwrap();
        assert!(offset % (1 << 30) < 300 * page_size() as u64, "step {step}");
        let range = offset..offset + block.mapping.len as u64;
        let is_apart =
            |(other, _): &(std::ops::Range<u64>, _)| other.end < range.start || range.end < other.start;
        assert!(blocks.iter().all(is_apart), "step {step}");
        blocks.push((range, block));
        if blocks.len() > 16 {
            blocks.remove(step * 5 % 16);
        }
    }
}
