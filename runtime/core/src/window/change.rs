//! What an operation does to its target's bytes.

use std::ops::Range;

use crate::Span;
use crate::datatype::{Number, Operand};
use crate::op::{Builtin, Kernel, find_kernel};
use weft_datatype::Atomic;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verb {
    Op(Builtin),
    /// Compare and swap. The operand is the new value followed by the expected one.
    SwapIfEqual,
}

/// An operation together with the elements that it works on.
#[derive(Clone, Copy)]
pub struct Change {
    pub verb: Verb,
    /// The kind of element, unless there are several kinds or one that has no arithmetic.
    pub element: Option<Operand>,
    /// The kernel, which takes the operand and the target.
    pub apply: Kernel,
}

/// The operand of a change to one word.
pub type Given = [u8; 16];

impl Change {
    pub const KEEP: Change = Change { verb: Verb::Op(Builtin::NoOp), element: None, apply: |_, _, _| () };
    pub const REPLACE: Change = Change {
        verb: Verb::Op(Builtin::Replace),
        element: None,
        apply: |operand, _, target| target.copy_from_slice(operand),
    };

    /// Returns `None` if the verb is not defined for such elements.
    #[inline(always)]
    pub fn new(verb: Verb, element: Option<Operand>) -> Option<Change> {
        let apply = match (verb, element) {
            (Verb::Op(Builtin::NoOp), _) => Change::KEEP.apply,
            (Verb::Op(Builtin::Replace), _) => Change::REPLACE.apply,
            (Verb::Op(builtin), _) => find_kernel(builtin, element?)?,
            (Verb::SwapIfEqual, Some(Operand::Integer(_) | Operand::Logical(_) | Operand::Byte)) => {
                swap_if_equal
            }
            (Verb::SwapIfEqual, _) => return None,
        };
        Some(Change { verb, element, apply })
    }

    pub fn count_up() -> Change {
        Change::new(Verb::Op(Builtin::Sum), Some(Operand::Integer(Number::U64)))
            .expect("integers can be added")
    }

    #[inline(always)]
    pub fn writes(&self) -> bool {
        self.verb != Change::KEEP.verb
    }

    /// Returns the bytes of operand that go with `len` bytes of target.
    #[inline(always)]
    pub fn operand_len(&self, len: usize) -> usize {
        match self.verb {
            Verb::SwapIfEqual => 2 * len,
            _ if self.writes() => len,
            _ => 0,
        }
    }

    /// Returns the part of `operand` that goes with these bytes of target.
    pub fn operand_of(&self, operand: &Span, bytes: &Range<usize>) -> Span {
        operand.slice(self.operand_len(bytes.start)..self.operand_len(bytes.end))
    }

    /// Returns the length at whose multiples data may be cut.
    pub fn unit(&self) -> usize {
        self.element.map_or(size_of::<u64>(), Operand::size)
    }

    /// Whether it adds to one integer of `len` bytes.
    #[inline(always)]
    pub fn adds(&self, len: usize) -> bool {
        self.verb == Verb::Op(Builtin::Sum)
            && matches!(self.element, Some(Operand::Integer(number)) if number.size() == len)
    }

    /// Returns what becomes of the low `len` bytes of a word.
    #[inline(always)]
    pub fn of_word(&self, given: &Given, old: u64, len: usize) -> u64 {
        let mut bytes = old.to_le_bytes();
        (self.apply)(&given[..self.operand_len(len)], None, &mut bytes[..len]);
        u64::from_le_bytes(bytes)
    }

    /// Applies the change atomically, and returns the old value.
    #[inline(always)]
    pub fn update(&self, given: &Given, target: Atomic, len: usize) -> u64 {
        if self.adds(len) {
            return target.fetch_add(words(given)[0]);
        }
        let mut old = target.load();
        loop {
            let new = self.of_word(given, old, len);
            let found = if new == old { old } else { target.swap_if(old, new) };
            if found == old {
                return old;
            }
            old = found;
        }
    }
}

#[inline(always)]
pub fn words(given: &Given) -> [u64; 2] {
    let (halves, _) = given.as_chunks();
    [u64::from_le_bytes(halves[0]), u64::from_le_bytes(halves[1])]
}

fn swap_if_equal(operand: &[u8], _: Option<&[u8]>, target: &mut [u8]) {
    let (new, expected) = operand.split_at(target.len());
    if target == expected {
        target.copy_from_slice(new);
    }
}
