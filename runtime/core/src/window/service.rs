//! The part of one-sided communication that the progress engine runs: it carries out peers' requests, and finishes
//! this process's own.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use weft_transport::Peer;

use super::batch::Batch;
use super::change::Given;
use super::host::{COUNTERS, Host};
use super::place::{Block, Chunk, blocks};
use super::wire::{self, Answer, Message, Request, Scope};
use crate::datatype::{Datatype, Run};
use crate::{Slab, Span};

/// The most bytes that one request may cover.
pub const LONGEST_REQUEST: usize = 1 << 20;

/// This process's memory in one window.
pub struct Exposed {
    pub chunks: RefCell<Vec<Chunk<Span>>>,
    pub host: Host,
}

/// What is left to do when an access is complete.
pub enum Landing {
    /// The device has been using this memory.
    Release(#[allow(dead_code, reason = "it is only kept alive")] Span),
    /// It is for what was fetched, and is empty if that is not wanted.
    Fetch(Span),
    Copy {
        from: Span,
        into: Span,
    },
}

/// A request that has no answer yet.
pub struct Asked {
    pub into: Span,
    /// Set if the target refuses.
    pub refused: Rc<Cell<bool>>,
    pub _batch: Rc<Batch>,
}

#[derive(Default)]
pub struct Service {
    pub(super) exposed: FxHashMap<u64, Rc<Exposed>>,
    pub(super) asked: FxHashMap<Peer, VecDeque<Asked>>,
    /// The device's accesses, by their tokens.
    pub(super) started: Slab<(Landing, Rc<Batch>)>,
}

impl Service {
    /// Gives the answer, if one is due, with its data. The outer `None` is for a message that makes no sense.
    pub fn arrive(&mut self, peer: Peer, name: u64, message: &[u8]) -> Option<Option<(Answer, Vec<u8>)>> {
        let (request, operand) = match wire::read(message)? {
            (Message::Answer(answer), data) => return self.answered(peer, answer, data).map(|()| None),
            (Message::Request(request), operand) => (request, operand),
            (Message::Ring, _) => {
                self.exposed.get(&name).inspect(|exposed| exposed.take_offers());
                return Some(None);
            }
        };
        let len = request.bytes().filter(|len| *len <= LONGEST_REQUEST)?;
        if operand.len() != request.change.operand_len(len) {
            return None;
        }
        Some(Some(
            match self.exposed.get(&name).and_then(|exposed| exposed.carry_out(&request, len, operand)) {
                Some(old) if request.fetches => (Answer::Fetched, old),
                Some(_) => (Answer::Done(1), Vec::new()),
                None => (Answer::Refused, Vec::new()),
            },
        ))
    }

    fn answered(&mut self, peer: Peer, answer: Answer, data: &[u8]) -> Option<()> {
        let asked = self.asked.get_mut(&peer)?;
        match answer {
            Answer::Done(count) => (0..count).try_for_each(|_| asked.pop_front().map(drop))?,
            Answer::Refused => asked.pop_front()?.refused.set(true),
            Answer::Fetched => {
                let into = &mut asked.front_mut().filter(|it| data.len() <= it.into.len())?.into;
                into.write(0, data);
                *into = into.slice(data.len()..into.len());
                asked.pop_front_if(|it| it.into.is_empty());
            }
        }
        Some(())
    }

    pub fn uses_device(&self) -> bool {
        !self.started.is_empty()
    }

    pub fn access_finished(&mut self, token: u64, fetched: u64) {
        match self.started.remove(token as u32).0 {
            Landing::Release(_) => {}
            Landing::Fetch(into) => into.write(0, &fetched.to_le_bytes()[..into.len()]),
            Landing::Copy { from, into } => into.copy_from(&from),
        }
    }
}

impl Exposed {
    fn take_offers(&self) {
        self.host.answer_bell(|message| match wire::read(message)? {
            (Message::Request(request), operand) => self.carry_out(&request, request.bytes()?, operand),
            _ => None,
        });
    }

    /// Returns the old bytes if they are wanted. With `None` the memory is not all in the window, and is untouched.
    fn carry_out(&self, request: &Request, len: usize, operand: &[u8]) -> Option<Vec<u8>> {
        let Request { scope, change, fetches, runs } = request;
        if *scope == Scope::Header {
            let (header, mut given) = (self.host.header(self.host.me).slice(0..COUNTERS), Given::default());
            let word = header.atomic(runs.first()?.offset as usize, len)?;
            given[..operand.len()].copy_from_slice(operand);
            return Some(change.update(&given, word, len).to_le_bytes()[..len].into());
        }
        let chunks = self.chunks.borrow();
        let whole;
        let mut blocks = blocks(&chunks, runs)?;
        if let Some(handle) = joined_on_gpu(&blocks, runs) {
            whole = Chunk { start: 0, len, handle };
            blocks = vec![Block { chunk: &whole, offset: 0, bytes: 0..len }];
        }
        Some(match scope {
            Scope::Plain if *fetches => gather(&blocks, len),
            Scope::Plain if operand.len() == len => {
                scatter(&blocks, operand);
                Vec::new()
            }
            _ => self.host.exclusively(self.host.me, || {
                let mut bytes = gather(&blocks, len);
                let old = if *fetches { bytes.clone() } else { Vec::new() };
                if change.writes() {
                    (change.apply)(operand, None, &mut bytes);
                    scatter(&blocks, &bytes);
                }
                old
            }),
        })
    }
}

/// Several blocks on a GPU as one span, so that one kernel moves them all.
fn joined_on_gpu(blocks: &[Block<Span>], runs: &[Run]) -> Option<Span> {
    let chunk = blocks.get(1).map(|block| block.chunk).filter(|chunk| chunk.handle.is_on_device())?;
    let within = |run: &Run| {
        let offset = run.offset.wrapping_sub_unsigned(chunk.start);
        (offset >= 0 && run.stride >= 0 && run.len * run.count > 0).then_some(Run { offset, ..*run })
    };
    let runs = runs.iter().map(within).collect::<Option<Vec<_>>>()?;
    chunk.handle.array_at(0, 1, &Datatype::of_runs(&runs).ok()?)
}

fn gather(blocks: &[Block<Span>], len: usize) -> Vec<u8> {
    let mut data = vec![0; len];
    blocks.iter().for_each(|block| block.chunk.handle.read(block.offset, &mut data[block.bytes.clone()]));
    data
}

fn scatter(blocks: &[Block<Span>], data: &[u8]) {
    blocks.iter().for_each(|block| block.chunk.handle.write(block.offset, &data[block.bytes.clone()]));
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use weft_transport::SharedMemory;

    use super::super::change::Change;
    use super::super::host::HEADER;
    use super::*;
    use crate::simulator::seeded;

    #[test]
    fn no_request_reaches_the_words_that_only_neighbours_use() {
        let host = Host::new(SharedMemory::alone(HEADER).unwrap(), 0, 1);
        let mut service = Service::default();
        service.exposed.insert(7, Rc::new(Exposed { chunks: RefCell::default(), host }));
        for offset in (0..HEADER).step_by(8) {
            let runs = vec![Run { offset: offset as isize, len: 8, count: 1, stride: 0 }];
            let request = Request { scope: Scope::Header, change: Change::count_up(), fetches: false, runs };
            let mut message = vec![1; request.len() + 8];
            request.write(&mut message);
            let expected = if offset < COUNTERS { Answer::Done(1) } else { Answer::Refused };
            assert_eq!(service.arrive(0, 7, &message).flatten().unwrap().0, expected, "{offset}");
        }
    }

    proptest! {
        #![proptest_config(seeded(3000))]

        #[test]
        fn no_request_writes_outside_the_window(
            scope in prop::sample::select(vec![Scope::Plain, Scope::Atomic, Scope::Header]),
            (offset, len, count, stride) in (990isize..1040, 0usize..20, 0usize..3, -20isize..20),
            damage in prop::option::of((0usize..48, any::<u8>())),
        ) {
            let memory = Span::zeroed(96);
            let chunks = vec![Chunk { start: 1000, len: 32, handle: memory.slice(32..64) }].into();
            let host = Host::new(SharedMemory::alone(HEADER).unwrap(), 0, 1);
            let mut service = Service::default();
            service.exposed.insert(7, Rc::new(Exposed { chunks, host }));

            let runs = vec![Run { offset, len, count, stride }];
            let request = Request { scope, change: Change::REPLACE, fetches: false, runs };
            let mut message = vec![0xff; request.len() + len * count];
            request.write(&mut message);
            damage.inspect(|(position, byte)| message[*position] = *byte);
            let answer = service.arrive(0, 7, &message).flatten().map(|(answer, _)| answer);

            let bytes = memory.to_vec();
            prop_assert!(bytes[..32].iter().chain(&bytes[64..]).all(|byte| *byte == 0));
            if damage.is_none() {
                let is_done = answer == Some(Answer::Done(1));
                prop_assert_eq!(bytes.contains(&0xff), is_done && len * count > 0);
            }
        }
    }
}
