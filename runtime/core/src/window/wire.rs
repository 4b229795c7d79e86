//! One-sided operations as active messages. Each request stands alone and gets one answer, in order.

use weft_datatype::listed;

use super::change::{Change, Verb};
use crate::datatype::{Number, Operand, Run};
use crate::op::Builtin;

const WORD: usize = size_of::<u64>();
const RUN: usize = 4 * WORD;

/// The kinds of active message. The header of a request or a doorbell has the window's name.
pub mod kind {
    /// The payload is a [`Request`](super::Request) with its operand.
    pub const REQUEST: u32 = 0;
    /// There may be a request in a bounce buffer. This message gets no answer.
    pub const DOORBELL: u32 = 1;
    /// As many requests as the header says are done, and fetched nothing.
    pub const DONE: u32 = 2;
    /// The memory of a request is not in the window.
    pub const REFUSED: u32 = 3;
    /// The payload is all or the next part of what a request fetches.
    pub const FETCHED: u32 = 4;
}

listed! {
    /// What a request works on, and what it must exclude.
    pub enum Scope {
        Plain,
        /// The request is atomic against other accumulates.
        Atomic,
        /// The request is on one word of the header.
        Header,
    }
}

/// An operation for its target to carry out. In a message its operand follows it.
pub struct Request {
    pub scope: Scope,
    pub change: Change,
    pub fetches: bool,
    pub runs: Vec<Run>,
}

fn write_element(element: Option<Operand>) -> [u8; 3] {
    match element {
        None => [0, 0, 0],
        Some(Operand::Byte) => [1, 0, 0],
        Some(Operand::Integer(it)) => [2, it as u8, 0],
        Some(Operand::Real(it)) => [3, it as u8, 0],
        Some(Operand::Complex(it)) => [4, it as u8, 0],
        Some(Operand::Logical(it)) => [5, it as u8, 0],
        Some(Operand::Pair(value, index)) => [6, value as u8, index as u8],
    }
}

fn read_element([family, first, second]: [u8; 3]) -> Option<Option<Operand>> {
    let (first, second) = (*Number::ALL.get(usize::from(first))?, *Number::ALL.get(usize::from(second))?);
    Some(match family {
        0 => None,
        1 => Some(Operand::Byte),
        2 => Some(Operand::Integer(first)),
        3 => Some(Operand::Real(first)),
        4 => Some(Operand::Complex(first)),
        5 => Some(Operand::Logical(first)),
        6 => Some(Operand::Pair(first, second)),
        _ => return None,
    })
}

impl Request {
    pub fn len(&self) -> usize {
        2 * WORD + self.runs.len() * RUN
    }

    /// Writes the request at the front of `room`, and returns the rest.
    pub fn write<'a>(&self, room: &'a mut [u8]) -> &'a mut [u8] {
        let (head, operand) = room.split_at_mut(self.len());
        let verb = match self.change.verb {
            Verb::Op(builtin) => builtin as u8,
            Verb::SwapIfEqual => u8::MAX,
        };
        let [family, first, second] = write_element(self.change.element);
        let what = [self.scope as u8, self.fetches.into(), verb, family, first, second, 0, 0];
        let runs =
            self.runs.iter().flat_map(|run| [run.offset as usize, run.len, run.count, run.stride as usize]);
        let numbers = [self.runs.len()].into_iter().chain(runs).map(|number| (number as u64).to_le_bytes());
        for (place, word) in head.as_chunks_mut().0.iter_mut().zip([what].into_iter().chain(numbers)) {
            *place = word;
        }
        operand
    }

    /// Counts the bytes of the target that it covers.
    pub fn bytes(&self) -> Option<usize> {
        self.runs.iter().try_fold(0usize, |sum, run| sum.checked_add(run.len.checked_mul(run.count)?))
    }

    /// Splits a message into its request and its operand. Returns `None` if it is malformed.
    pub fn read(message: &[u8]) -> Option<(Request, &[u8])> {
        let (what, mut rest) = message.split_first_chunk::<WORD>()?;
        let [scope, fetches, verb, family, first, second, ..] = *what;
        let scope = *Scope::ALL.get(usize::from(scope))?;
        let verb =
            Builtin::ALL.get(usize::from(verb)).map_or(Verb::SwapIfEqual, |builtin| Verb::Op(*builtin));
        let change = Change::new(verb, read_element([family, first, second])?)?;
        let mut word = || Some(u64::from_le_bytes(*rest.split_off(..WORD)?.first_chunk()?) as usize);
        let runs = (0..word()?).map(|_| {
            Some(Run { offset: word()? as isize, len: word()?, count: word()?, stride: word()? as isize })
        });
        let runs = runs.collect::<Option<_>>()?;
        Some((Request { scope, change, fetches: fetches != 0, runs }, rest))
    }
}
