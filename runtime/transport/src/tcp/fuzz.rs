//! The check that fuzz/ runs on TCP's frames.

use std::io::Read;

use super::frame::Header;
use super::incoming::{Incoming, Spares};
use crate::Region;

/// The places of the open reads, with gaps around them.
const READS: [std::ops::Range<usize>; 3] = [8..9, 16..56, 64..5064];
const UNTOUCHED: u8 = 0xa5;

/// Checks that a stream means the same however it is cut, and writes only into the reads that are open.
pub fn tcp_frames(bytes: &[u8]) {
    let Some((&cut, stream)) = bytes.split_first() else { return };
    if let Some(&header) = stream.first_chunk() {
        assert!(Header::decode(header).is_none_or(|it| it.encode() == header));
    }
    let (events, mut memory) = receive(stream, usize::MAX);
    assert_eq!(receive(stream, usize::from(cut) + 1), (events, memory.clone()));
    READS.into_iter().for_each(|read| memory[read].fill(UNTOUCHED));
    assert!(memory == vec![UNTOUCHED; memory.len()]);
}

fn receive(stream: &[u8], cut: usize) -> (Vec<String>, Vec<u8>) {
    let (mut incoming, mut spares, mut events) = (Incoming::default(), Spares::default(), Vec::new());
    let mut memory = vec![UNTOUCHED; READS[2].end + 8];
    let start = memory.as_mut_ptr();
    for (token, read) in (0..).zip(READS) {
        // SAFETY: the read lies within `memory`, which nothing else uses until the stream has ended.
        incoming.expect(unsafe { Region::new(start.wrapping_add(read.start), read.len()) }, token);
    }
    for mut portion in stream.chunks(cut) {
        while !portion.is_empty() {
            let (direct, buffered) = incoming.room(&mut spares);
            let count = portion.read(direct).unwrap() + portion.read(buffered).unwrap();
            assert!(count > 0, "the parser offered no room");
            if incoming.advance(count, |event| events.push(format!("{event:?}"))).is_err() {
                events.push("malformed".into());
                return (events, memory);
            }
            incoming.release(&mut spares);
        }
    }
    (events, memory)
}
