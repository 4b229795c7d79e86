//! Accumulates. Those on the same element must all use one method, so the method depends on nothing but the area's
//! [`Arbiter`], the element's type and its address, and a mark in the target's header.
//!
//! Under a device, accumulates take a lock. But the first short one on a target's 64-bit integers marks that target,
//! under the lock and for good. From then on its aligned ones are changed one by one with the device's atomics.

use weft_transport::{Access, RemoteKey};

use super::transfer::{Direction, PIECE};
use super::{Arbiter, Area, Reach};
use crate::datatype::{Number, Operand};
use crate::window::change::{Change, Given, Verb, words};
use crate::window::host::{ACCUMULATE_LOCK, BY_WORDS};
use crate::window::place::{Block, Place, pieces};
use crate::window::service::Epilogue;
use crate::window::wire::Scope;
use crate::{Result, Span};
use weft_datatype::Atomic;

const WORD: usize = size_of::<u64>();
/// From this length on, the lock's round trips cost less than an atomic for each word.
const LONG: usize = 64 * WORD;
/// The kernel takes or refuses this many blocks together.
const BLOCKS_A_CALL: usize = 1024;

/// An accumulate's local buffers.
#[derive(Clone)]
struct Buffers {
    change: Change,
    operand: Span,
    result: Option<Span>,
}

impl Buffers {
    fn part(&self, bytes: std::ops::Range<usize>) -> Buffers {
        let change = self.change;
        Buffers {
            change,
            operand: change.operand_of(&self.operand, &bytes),
            result: self.result.as_ref().map(|result| result.slice(bytes)),
        }
    }

    fn apply_to(&self, target: &Span) {
        if let Some(result) = &self.result {
            result.copy_from(target);
        }
        match self.change.verb {
            Verb::SwapIfEqual => {
                let mut bytes = target.to_vec();
                (self.change.apply)(&self.operand.to_vec(), None, &mut bytes);
                target.write(0, &bytes);
            }
            verb if verb == Change::REPLACE.verb => target.copy_from(&self.operand),
            _ if target.is_on_device() && self.apply_on_gpu(target).is_some() => {}
            _ if self.change.writes() => {
                target.combine(&self.operand, |operand, target| (self.change.apply)(operand, None, target))
            }
            _ => {}
        }
    }

    fn apply_on_gpu(&self, target: &Span) -> Option<()> {
        let (Verb::Op(builtin), true) = (self.change.verb, self.change.writes()) else { return None };
        target.reduce_on_device(&self.operand, (builtin, self.change.element?))
    }

    /// Returns the operand of buffers that are for one word.
    fn given(&self) -> Given {
        given(&self.operand)
    }

    fn fetched(&self, old: u64) {
        if let Some(result) = &self.result {
            result.write(0, &old.to_le_bytes());
        }
    }
}

#[inline(always)]
fn given(operand: &Span) -> Given {
    let mut given = Given::default();
    operand.read(0, &mut given[..operand.len()]);
    given
}

impl Area {
    /// Adds with the processor's atomics. Returns `None`, with nothing changed, if the accumulate needs another method.
    #[inline(always)]
    pub fn add_by_processor(&self, rank: u32, target: Atomic, amount: u64) -> Option<u64> {
        let neighbour = self.member(rank).neighbour.filter(|_| self.arbiter == Arbiter::Processors)?;
        self.host().alongside_others(
            neighbour,
            #[inline(always)]
            || target.fetch_add(amount),
        )
    }

    /// Applies `change` to `place`. `operand` and `result` are as long as `place` needs.
    #[inline(always)]
    pub fn accumulate(
        &self,
        change: Change,
        place: Place,
        operand: &Span,
        result: Option<&Span>,
    ) -> Result<()> {
        let member = self.member(place.rank);
        if let (Arbiter::Processors, Reach::Mapped(window), Some(neighbour), None) =
            (self.arbiter, &member.reach, member.neighbour, place.scattered)
            && let Some(target) = window.atomic(place.offset as usize, place.len)
        {
            let given = given(operand);
            if let Some(old) =
                self.host().alongside_others(neighbour, || change.update(&given, target, place.len))
            {
                if let Some(result) = result {
                    result.write(0, &old.to_le_bytes()[..place.len]);
                }
                return Ok(());
            }
        }
        self.accumulate_in_pieces(
            place,
            Buffers { change, operand: operand.clone(), result: result.cloned() },
        )
    }

    #[inline(never)]
    fn accumulate_in_pieces(&self, place: Place, buffers: Buffers) -> Result<()> {
        let (rank, change) = (place.rank, buffers.change);
        let reach = &self.member(rank).reach;
        let has_device = matches!(self.arbiter, Arbiter::Device { .. });
        if !has_device && matches!(reach, Reach::Device | Reach::Messages) {
            self.request_accumulate(place, &buffers);
            return Ok(());
        }
        let is_of_words = matches!(change.element, Some(Operand::Integer(Number::I64 | Number::U64)));
        let is_long = place.len >= LONG;
        pieces(place.len, PIECE - PIECE % change.unit()).try_for_each(|mut bytes| {
            if self.arbiter == Arbiter::HostLock {
                let Buffers { operand, result, .. } = buffers.part(bytes.clone());
                let piece = place.part(bytes.clone());
                bytes.start += self.delegate(Scope::Atomic, change, piece, &operand, result.as_ref());
            }
            if bytes.is_empty() {
                return Ok(());
            }
            let (place, buffers) = (place.part(bytes.clone()), buffers.part(bytes));
            if !(has_device && is_of_words) {
                return self.under_lock(place, &buffers);
            }
            let work = |blocks: &[Block<RemoteKey>]| {
                let goes_by_words = &self.member(rank).goes_by_words;
                if !(goes_by_words.get() || self.has_only_short_accumulates) {
                    let combined = self.exclusively(rank, || {
                        let marks = self.fetch_and_add(rank, BY_WORDS, (!is_long).into());
                        (is_long && marks == 0).then(|| self.combine(place, blocks, &buffers))
                    });
                    match combined {
                        Some(result) => return result,
                        None => goes_by_words.set(true),
                    }
                }
                blocks.iter().try_for_each(|block| {
                    let buffers = buffers.part(block.bytes.clone());
                    if !(block.address() | block.bytes.start | block.bytes.end).is_multiple_of(WORD) {
                        return self.under_lock(place.part(block.bytes.clone()), &buffers);
                    }
                    self.word_by_word(rank, block, &buffers);
                    Ok(())
                })
            };
            self.reach_or_request(place, work, || self.request_accumulate(place, &buffers))
        })
    }

    fn request_accumulate(&self, place: Place, buffers: &Buffers) {
        self.request(Scope::Atomic, buffers.change, place, &buffers.operand, buffers.result.as_ref());
    }

    fn under_lock(&self, place: Place, buffers: &Buffers) -> Result<()> {
        let rank = place.rank;
        if matches!(self.member(rank).reach, Reach::Mapped(_)) {
            return self.exclusively(rank, || self.combine(place, &[], buffers));
        }
        let work =
            |blocks: &[Block<RemoteKey>]| self.exclusively(rank, || self.combine(place, blocks, buffers));
        self.reach_or_request(place, work, || self.request_accumulate(place, buffers))
    }

    /// Reads, changes and writes back, under a lock that the caller has. Mapped memory needs no blocks.
    fn combine(&self, place: Place, blocks: &[Block<RemoteKey>], buffers: &Buffers) -> Result<()> {
        let rank = place.rank;
        if let Reach::Mapped(window) = &self.member(rank).reach {
            buffers.apply_to(&place.within(window));
            return Ok(());
        }
        let copy = self.engine().scratch.take(place.len);
        let carry =
            |direction| self.move_blocks(direction, rank, blocks, &copy).map(|()| self.await_device(rank));
        carry(Direction::Read)?;
        buffers.apply_to(&copy);
        let written = if buffers.change.writes() { carry(Direction::Write) } else { Ok(()) };
        if written.is_err() && blocks.len() > BLOCKS_A_CALL {
            // Some blocks may have been written, so the accumulate fails and is not done again another way.
            self.member(rank).is_closed.set(false);
        }
        written
    }

    fn exclusively<T>(&self, rank: u32, work: impl FnOnce() -> T) -> T {
        if let (Arbiter::Processors | Arbiter::HostLock, Some(neighbour)) =
            (self.arbiter, self.member(rank).neighbour)
        {
            return self.host().exclusively(neighbour, work);
        }
        self.acquire(rank, ACCUMULATE_LOCK, true);
        let result = work();
        self.release(rank, ACCUMULATE_LOCK, true);
        self.settle(rank);
        result
    }

    fn word_by_word(&self, rank: u32, block: &Block<RemoteKey>, buffers: &Buffers) {
        let (change, key) = (buffers.change, block.chunk.handle);
        let each =
            pieces(block.bytes.len(), WORD).map(|bytes| (block.offset + bytes.start, buffers.part(bytes)));
        if let (Arbiter::Device { is_coherent: true }, Reach::Mapped(window)) =
            (self.arbiter, &self.member(rank).reach)
        {
            for (offset, word) in each {
                let target = window.atomic(offset, WORD).expect("the block is aligned and in the window");
                word.fetched(change.update(&word.given(), target, WORD));
            }
        } else if change.adds(WORD) || !change.writes() || change.verb == Verb::SwapIfEqual {
            for (offset, word) in each {
                let access = match words(&word.given()) {
                    [new, expected] if change.verb == Verb::SwapIfEqual => {
                        Access::CompareSwap { expected, new }
                    }
                    [amount, _] => Access::FetchAdd(amount),
                };
                self.start(rank, key, offset, access, Epilogue::Fetch(word.result.unwrap_or(Span::EMPTY)));
            }
        } else {
            self.swap_until_done(rank, key, each.collect());
        }
    }

    /// Does by compare-and-swap an operation that devices lack. A wrong guess of a word's value fetches the next guess.
    fn swap_until_done(&self, rank: u32, key: RemoteKey, words: Vec<(usize, Buffers)>) {
        let found = Span::zeroed(words.len() * WORD);
        let mut guesses: Vec<_> =
            (0..).step_by(WORD).zip(words).map(|(position, word)| (position, word, 0)).collect();
        while !guesses.is_empty() {
            for &(position, (offset, ref word), expected) in &guesses {
                let access =
                    Access::CompareSwap { expected, new: word.change.of_word(&word.given(), expected, WORD) };
                self.start(
                    rank,
                    key,
                    offset,
                    access,
                    Epilogue::Fetch(found.slice(position..position + WORD)),
                );
            }
            self.settle(rank);
            guesses.retain_mut(|(position, (_, word), expected)| {
                let old = found.atomic(*position, WORD).expect("it is aligned").load();
                word.fetched(old);
                std::mem::replace(expected, old) != old
            });
        }
    }
}
