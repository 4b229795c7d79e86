//! The part of one-sided communication that the progress engine runs: it carries out peers' requests, and finishes
//! this process's own.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use weft_protocol::{ActiveHeader, Handler, Outbox};
use weft_transport::Peer;

use super::change::Given;
use super::host::{COUNTERS, Host};
use super::place::{Block, Chunk, Chunks, blocks};
use super::wire::{Request, Scope, kind};
use crate::batch::Batch;
use crate::datatype::{Datatype, Run};
use crate::{HandlerNumber, Slab, Span};

/// The most bytes that one request may cover.
pub const LONGEST_REQUEST: usize = 1 << 20;

/// This process's memory in one window.
pub struct Exposed {
    pub chunks: RefCell<Chunks<Span>>,
    pub host: Host,
}

/// What is left to do when an access is complete.
pub enum Epilogue {
    /// Let go of this memory, which the device has been using.
    Release(#[allow(dead_code, reason = "it is only kept alive")] Span),
    /// Write an atomic's old value here. The span is empty if that is not wanted.
    Fetch(Span),
    Copy {
        from: Span,
        into: Span,
    },
}

/// A request that has no answer yet.
pub struct Outstanding {
    /// Where the rest of what it fetches goes.
    pub into: Span,
    /// The flag to set if the target refuses.
    pub refused: Rc<Cell<bool>>,
    pub _batch: Rc<Batch>,
}

/// What a target answers to a request.
#[derive(Debug, PartialEq, Eq)]
pub enum Answer {
    Done,
    Refused,
    Fetched(Vec<u8>),
}

/// The handler of all windows' messages.
#[derive(Default)]
pub struct Service {
    /// This process's memory in each window, by the window's name.
    pub exposed: FxHashMap<u64, Rc<Exposed>>,
    pub outstanding: FxHashMap<Peer, VecDeque<Outstanding>>,
    /// The device's accesses, by their tokens.
    pub started: Slab<(Epilogue, Rc<Batch>)>,
}

impl Handler for Service {
    fn number() -> u32 {
        HandlerNumber::Windows as u32
    }

    fn receive(
        &mut self,
        from: Peer,
        header: ActiveHeader,
        payload: &[u8],
        outbox: &mut Outbox,
    ) -> Option<()> {
        match header.kind {
            kind::REQUEST => send_answer(outbox, from, self.serve(header.word, payload)?),
            kind::DOORBELL => {
                self.exposed.get(&header.word).into_iter().for_each(|it| it.serve_bounce_buffers())
            }
            _ => self.take_answer(from, header, payload)?,
        }
        Some(())
    }

    fn access_finished(&mut self, token: u64, fetched: u64) {
        match self.started.remove(token as u32).0 {
            Epilogue::Release(_) => {}
            Epilogue::Fetch(into) => into.write(0, &fetched.to_le_bytes()[..into.len()]),
            Epilogue::Copy { from, into } => into.copy_from(&from),
        }
    }

    fn uses_device(&self) -> bool {
        !self.started.is_empty()
    }
}

fn send_answer(outbox: &mut Outbox, to: Peer, answer: Answer) {
    match (answer, outbox.last_queued(to)) {
        (Answer::Done, Some(ActiveHeader { kind: kind::DONE, word: count })) => *count += 1,
        (Answer::Done, _) => outbox.send(to, ActiveHeader { kind: kind::DONE, word: 1 }, Vec::new()),
        (Answer::Refused, _) => outbox.send(to, ActiveHeader { kind: kind::REFUSED, word: 0 }, Vec::new()),
        (Answer::Fetched(old), _) => outbox.send(to, ActiveHeader { kind: kind::FETCHED, word: 0 }, old),
    }
}

impl Service {
    /// Carries out a request to the window of this name. Returns `None` if the message is malformed.
    pub fn serve(&self, name: u64, message: &[u8]) -> Option<Answer> {
        let (request, operand) = Request::read(message)?;
        let len = request.bytes().filter(|len| *len <= LONGEST_REQUEST)?;
        if operand.len() != request.change.operand_len(len) {
            return None;
        }
        Some(match self.exposed.get(&name).and_then(|exposed| exposed.carry_out(&request, len, operand)) {
            Some(old) if request.fetches => Answer::Fetched(old),
            Some(_) => Answer::Done,
            None => Answer::Refused,
        })
    }

    /// Takes the answer to the oldest requests to `peer`. Returns `None` if it suits none.
    pub fn take_answer(&mut self, peer: Peer, header: ActiveHeader, data: &[u8]) -> Option<()> {
        let outstanding = self.outstanding.get_mut(&peer)?;
        match header.kind {
            kind::DONE => (0..header.word).try_for_each(|_| outstanding.pop_front().map(drop))?,
            kind::REFUSED => outstanding.pop_front()?.refused.set(true),
            kind::FETCHED => {
                let into = &mut outstanding.front_mut().filter(|it| data.len() <= it.into.len())?.into;
                into.write(0, data);
                *into = into.slice(data.len()..into.len());
                outstanding.pop_front_if(|it| it.into.is_empty());
            }
            _ => return None,
        }
        Some(())
    }
}

impl Exposed {
    fn serve_bounce_buffers(&self) {
        self.host.answer_doorbell(|message| {
            let (request, operand) = Request::read(message)?;
            self.carry_out(&request, request.bytes()?, operand)
        });
    }

    /// Returns the old bytes if they are wanted. With `None` the memory is not all in the window, and is untouched.
    fn carry_out(&self, request: &Request, len: usize, operand: &[u8]) -> Option<Vec<u8>> {
        let Request { scope, change, fetches, runs } = request;
        if *scope == Scope::Header {
            let header = self.host.header(self.host.me).slice(0..COUNTERS);
            let mut given = Given::default();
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

/// Makes one span of several blocks on a GPU, so that one kernel moves them all.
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
    use weft_simulator::seeded;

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
            let expected = if offset < COUNTERS { Answer::Done } else { Answer::Refused };
            assert_eq!(service.serve(7, &message).unwrap(), expected, "{offset}");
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
            let chunks = Chunks::from_iter([Chunk { start: 1000, len: 32, handle: memory.slice(32..64) }]).into();
            let host = Host::new(SharedMemory::alone(HEADER).unwrap(), 0, 1);
            let mut service = Service::default();
            service.exposed.insert(7, Rc::new(Exposed { chunks, host }));

            let runs = vec![Run { offset, len, count, stride }];
            let request = Request { scope, change: Change::REPLACE, fetches: false, runs };
            let mut message = vec![0xff; request.len() + len * count];
            request.write(&mut message);
            if let Some((position, byte)) = damage {
                message[position] = byte;
            }
            let answer = service.serve(7, &message);

            let bytes = memory.to_vec();
            prop_assert!(bytes[..32].iter().chain(&bytes[64..]).all(|byte| *byte == 0));
            if damage.is_none() {
                let is_done = answer == Some(Answer::Done);
                prop_assert_eq!(bytes.contains(&0xff), is_done && len * count > 0);
            }
        }
    }
}
