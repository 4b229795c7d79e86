//! Turns a connection's bytes, however they are cut up, into frames.

use std::collections::VecDeque;
use std::mem;

use super::frame::{HEADER, Header, Kind, Request};
use crate::Region;

const BUFFER: usize = 256 << 10;
const MOST_SPARES: usize = 8;
/// How much is read ahead while requested data may come next. It is little, since that much of the data is copied
/// twice.
const SHORT_LOOK: usize = 4 << 10;

#[derive(Debug, PartialEq, Eq)]
pub enum Event<'a> {
    Message(&'a [u8]),
    Request(Request),
    ReadFinished(u32),
    Goodbye,
    Part,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Malformed;

/// The buffers that are not in use. A connection keeps one only while it holds part of a frame.
#[derive(Default)]
pub struct Spares(Vec<Vec<u8>>);

struct Read {
    unfilled: Region,
    token: u32,
}

/// The receiving half of a connection.
#[derive(Default)]
pub struct Incoming {
    buffer: Vec<u8>,
    /// How much of an unfinished frame the buffer starts with.
    held: usize,
    /// The whole length of that frame, once its header is known.
    needed: usize,
    reads: VecDeque<Read>,
    /// What is still to come of the current piece, which belongs to the first of `reads`.
    piece: usize,
    owes_ack: bool,
}

impl Incoming {
    /// Opens a read into `into`. Pieces fill the regions in the order of these calls.
    pub fn expect(&mut self, into: Region, token: u32) {
        self.reads.push_back(Read { unfilled: into, token });
    }

    pub fn has_open_reads(&self) -> bool {
        !self.reads.is_empty()
    }

    /// Gives up the open reads, and returns their tokens.
    pub fn abandon_reads(&mut self) -> impl Iterator<Item = u32> {
        self.piece = 0;
        self.reads.drain(..).map(|read| read.token)
    }

    /// Returns where the next bytes go: first into a user's buffer, if a piece is under way, and then into ours.
    pub fn room(&mut self, spares: &mut Spares) -> (&mut [u8], &mut [u8]) {
        if self.buffer.is_empty() {
            self.buffer = spares.0.pop().unwrap_or_else(|| vec![0; BUFFER]);
        }
        if self.buffer.len() < self.needed {
            self.buffer.resize(self.needed, 0);
        }
        let Some(read) = self.reads.front() else { return (&mut [], &mut self.buffer[self.held..]) };
        // SAFETY: the piece lies within the region, which is ours alone until its read is reported.
        let direct = unsafe { read.unfilled.first(self.piece).bytes_mut() };
        (direct, &mut self.buffer[self.held..self.needed.max(SHORT_LOOK)])
    }

    /// Takes the `count` bytes that were just put into [`Incoming::room`].
    pub fn advance(&mut self, count: usize, mut sink: impl FnMut(Event)) -> Result<(), Malformed> {
        let direct = count.min(self.piece);
        if direct > 0 {
            self.filled(direct, &mut sink);
        }
        let mut start = 0;
        let end = self.held + count - direct;
        self.needed = 0;
        while let Some((header, rest)) = self.buffer[start..end].split_first_chunk() {
            let header = Header::decode(*header).ok_or(Malformed)?;
            let body = &rest[..header.len.min(rest.len())];
            if header.kind != Kind::Piece && body.len() < header.len {
                self.needed = HEADER + header.len;
                break;
            }
            start += HEADER + body.len();
            self.owes_ack |= header.wants_ack;
            match header.kind {
                Kind::Message => sink(Event::Message(body)),
                Kind::Request => sink(Event::Request(Request::decode(*body.first_chunk().ok_or(Malformed)?))),
                Kind::Goodbye => sink(Event::Goodbye),
                Kind::Part => sink(Event::Part),
                Kind::Piece => {
                    let read = self.reads.front().filter(|read| header.len <= read.unfilled.len());
                    // SAFETY: as in `room`.
                    unsafe { read.ok_or(Malformed)?.unfilled.first(body.len()).bytes_mut() }
                        .copy_from_slice(body);
                    self.piece = header.len;
                    self.filled(body.len(), &mut sink);
                }
            }
        }
        if start > 0 {
            self.buffer.copy_within(start..end, 0);
        }
        self.held = end - start;
        Ok(())
    }

    fn filled(&mut self, count: usize, sink: &mut impl FnMut(Event)) {
        self.piece -= count;
        let Some(read) = self.reads.front_mut() else { return };
        read.unfilled = read.unfilled.after(count);
        if read.unfilled.is_empty() {
            sink(Event::ReadFinished(read.token));
            self.reads.pop_front();
        }
    }

    pub fn release(&mut self, spares: &mut Spares) {
        if self.held == 0 {
            let buffer = mem::take(&mut self.buffer);
            if spares.0.len() < MOST_SPARES {
                spares.0.push(buffer);
            }
        }
    }

    pub fn take_owed_ack(&mut self) -> bool {
        mem::take(&mut self.owes_ack)
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::super::frame::{LONGEST_MESSAGE, LONGEST_PIECE};
    use super::*;
    use crate::rig::{pattern, region};

    const GUARD: u8 = 0xa5;

    /// Feeds `stream` in portions of the sizes in `cuts`, with reads open into `targets`.
    fn parse(mut stream: &[u8], cuts: &[usize], targets: Vec<&mut [u8]>) -> Result<Vec<String>, Malformed> {
        let (mut incoming, mut spares, mut events) = (Incoming::default(), Spares::default(), Vec::new());
        for (token, target) in (0..).zip(targets) {
            incoming.expect(region(target), token);
        }
        for &cut in cuts.iter().cycle() {
            let (direct, buffered) = incoming.room(&mut spares);
            let mut portion = &stream[..cut.min(stream.len())];
            let count = [direct, buffered].map(|room| std::io::Read::read(&mut portion, room).unwrap());
            let count = count[0] + count[1];
            stream = &stream[count..];
            incoming.advance(count, |event| events.push(describe(&event)))?;
            incoming.release(&mut spares);
            if stream.is_empty() {
                break;
            }
            assert!(count > 0, "the parser offered no room");
        }
        Ok(events)
    }

    fn describe(event: &Event) -> String {
        match event {
            Event::Message(bytes) => format!("{} {}", bytes.len(), sum(bytes)),
            other => format!("{other:?}"),
        }
    }

    fn sum(bytes: &[u8]) -> u64 {
        let mut hasher = std::hash::DefaultHasher::new();
        std::hash::Hasher::write(&mut hasher, bytes);
        std::hash::Hasher::finish(&hasher)
    }

    fn frame(kind: Kind, body: &[u8]) -> Vec<u8> {
        [&Header::new(kind, body.len()).encode(), body].concat()
    }

    fn length() -> impl Strategy<Value = usize> {
        prop_oneof![4 => 0..40usize, 2 => SHORT_LOOK - 20..SHORT_LOOK + 20, 1 => 0..20_000usize]
    }

    fn cuts() -> impl Strategy<Value = Vec<usize>> {
        vec(prop_oneof![1..20usize, 1..9000usize], 1..8)
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn frames_come_out_whole_however_the_stream_is_cut(
            steps in vec((0..4u8, length(), 1..6000usize), 1..12),
            cuts in cuts(),
        ) {
            let (mut stream, mut expected, mut sources) = (Vec::new(), Vec::new(), Vec::new());
            for (salt, &(choice, len, piece)) in steps.iter().enumerate() {
                let (data, request) = (pattern(len, salt), Request { key: !(piece as u64), len });
                let (kind, body, event) = match choice {
                    0 => (Kind::Message, &data[..], Event::Message(&data)),
                    1 => (Kind::Request, &request.encode()[..], Event::Request(request)),
                    2 => (Kind::Goodbye, &[][..], Event::Goodbye),
                    _ => {
                        let (first, last) = data.split_at(len.saturating_sub(piece));
                        for part in first.chunks(piece.max(500)) {
                            stream.extend([frame(Kind::Piece, part), frame(Kind::Message, b"between")].concat());
                            expected.push(describe(&Event::Message(b"between")));
                        }
                        sources.push(data.clone());
                        (Kind::Piece, last, Event::ReadFinished(sources.len() as u32 - 1))
                    }
                };
                stream.extend(frame(kind, body));
                expected.push(describe(&event));
            }
            let mut targets: Vec<_> = sources.iter().map(|source| vec![0; source.len()]).collect();
            prop_assert_eq!(parse(&stream, &cuts, targets.iter_mut().map(|it| &mut it[..]).collect()), Ok(expected));
            prop_assert!(targets == sources);
        }

        #[test]
        fn damaged_frames_write_nothing_outside_a_read_and_parse_alike_however_cut(
            frames in vec((0..6u64, 0..70u64, vec(any::<u8>(), 0..3)), 1..10),
            cuts in cuts(),
        ) {
            let mut stream = Vec::new();
            for (kind, len, noise) in frames {
                stream.extend((len | kind << 32).to_le_bytes());
                stream.extend(pattern(len as usize, 0).into_iter().chain(noise.into_iter().skip(1)));
            }
            let mut memory = [GUARD; 150];
            let outcome = parse(&stream, &cuts, vec![&mut memory[50..100]]);
            prop_assert!(memory[..50].iter().chain(&memory[100..]).all(|byte| *byte == GUARD));
            prop_assert_eq!(outcome, parse(&stream, &[usize::MAX], vec![&mut [0; 50]]));
        }

        #[test]
        fn a_header_that_is_accepted_has_one_spelling(len: u32, shift in 0..32u32, kind in 0..6u64, flags in 0..3u64) {
            let bytes = (u64::from(len >> shift) | kind << 32 | flags << 48).to_le_bytes();
            prop_assert!(Header::decode(bytes).is_none_or(|header| header.encode() == bytes));
        }
    }

    #[test]
    fn the_longest_message_is_taken_and_a_longer_one_refused_at_its_header() {
        let longest = pattern(LONGEST_MESSAGE, 0);
        let expected = vec![describe(&Event::Message(&longest))];
        assert_eq!(parse(&frame(Kind::Message, &longest), &[70_000], vec![]), Ok(expected));
        for (kind, len) in [(Kind::Message, LONGEST_MESSAGE + 1), (Kind::Piece, LONGEST_PIECE + 1)] {
            let mut target = vec![0; 2 * LONGEST_PIECE];
            assert_eq!(parse(&Header::new(kind, len).encode(), &[8], vec![&mut target]), Err(Malformed));
        }
    }

    #[test]
    fn data_that_nobody_asked_for_is_refused() {
        assert_eq!(parse(&frame(Kind::Piece, b"abc"), &[99], vec![]), Err(Malformed));
        assert_eq!(parse(&frame(Kind::Piece, b"abc"), &[99], vec![&mut [0; 2]]), Err(Malformed));
    }
}
