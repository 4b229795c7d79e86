//! One-sided operations as messages. Each request stands alone and gets one answer, in order.

use super::change::{Change, Verb};
use crate::datatype::{Number, Operand, Run};
use crate::listed::listed;
use crate::op::Builtin;

const WORD: usize = size_of::<u64>();
const RUN: usize = 4 * WORD;

/// A message's first byte. Lower ones are the scopes of requests.
const DONE: u8 = 3;
const REFUSED: u8 = 4;
const FETCHED: u8 = 5;
const RUNG: u8 = 6;

/// A whole message, which gets no answer: there may be a request in a tray.
pub const RING: [u8; WORD] = (RUNG as u64).to_le_bytes();

listed! {
    pub enum Scope {
        Plain,
        /// Atomic against other accumulates.
        Atomic,
        /// On one word of the header.
        Header,
    }
}

/// Its operand follows it.
pub struct Request {
    pub scope: Scope,
    pub change: Change,
    pub fetches: bool,
    pub runs: Vec<Run>,
}

/// An answer's data follows it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Answer {
    /// To this many requests that fetch nothing.
    Done(u32),
    /// The memory is not in the window.
    Refused,
    /// With all or the next part of what was there.
    Fetched,
}

pub enum Message {
    Request(Request),
    Answer(Answer),
    Ring,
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

    /// Returns the rest of `room`.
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

    /// The bytes of the target that it covers.
    pub fn bytes(&self) -> Option<usize> {
        self.runs.iter().try_fold(0usize, |sum, run| sum.checked_add(run.len.checked_mul(run.count)?))
    }
}

impl Answer {
    pub const LEN: usize = WORD;

    /// Returns the rest of `room`.
    pub fn write(self, room: &mut [u8]) -> &mut [u8] {
        let (head, data) = room.split_at_mut(Answer::LEN);
        let word = match self {
            Answer::Done(count) => u64::from(count) << 32 | u64::from(DONE),
            Answer::Refused => REFUSED.into(),
            Answer::Fetched => FETCHED.into(),
        };
        head.copy_from_slice(&word.to_le_bytes());
        data
    }
}

/// `None` if it makes no sense.
pub fn read(message: &[u8]) -> Option<(Message, &[u8])> {
    let (what, mut rest) = message.split_first_chunk::<WORD>()?;
    let [kind, fetches, verb, family, first, second, ..] = *what;
    let message = match kind {
        DONE => Message::Answer(Answer::Done((u64::from_le_bytes(*what) >> 32) as u32)),
        REFUSED => Message::Answer(Answer::Refused),
        FETCHED => Message::Answer(Answer::Fetched),
        RUNG => Message::Ring,
        scope => {
            let scope = *Scope::ALL.get(usize::from(scope))?;
            let verb =
                Builtin::ALL.get(usize::from(verb)).map_or(Verb::SwapIfEqual, |builtin| Verb::Op(*builtin));
            let change = Change::new(verb, read_element([family, first, second])?)?;
            let mut word = || Some(u64::from_le_bytes(*rest.split_off(..WORD)?.first_chunk()?) as usize);
            let runs = (0..word()?).map(|_| {
                Some(Run { offset: word()? as isize, len: word()?, count: word()?, stride: word()? as isize })
            });
            Message::Request(Request {
                scope,
                change,
                fetches: fetches != 0,
                runs: runs.collect::<Option<_>>()?,
            })
        }
    };
    Some((message, rest))
}
