//! The building block of datatypes. Arithmetic that overflows gives `None`.

use std::rc::Rc;

use super::bounds::Bounds;
use super::plan::Plan;
use crate::listed;

listed! {
    /// A machine representation.
    pub enum Number {
        I8,
        U8,
        I16,
        U16,
        I32,
        U32,
        I64,
        U64,
        I128,
        F16,
        Bf16,
        F32,
        F64,
        /// The x87's extended precision, padded to 16 bytes.
        F80,
        F128,
    }
}

impl Number {
    pub const fn size(self) -> usize {
        use Number::*;
        match self {
            I8 | U8 => 1,
            I16 | U16 | F16 | Bf16 => 2,
            I32 | U32 | F32 => 4,
            I64 | U64 | F64 => 8,
            I128 | F80 | F128 => 16,
        }
    }
}

/// A type as the predefined operations see it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operand {
    Integer(Number),
    Real(Number),
    Complex(Number),
    /// A truth value. C's is unsigned, and Fortran's are signed.
    Logical(Number),
    Byte,
    /// A value and its index.
    Pair(Number, Number),
}

impl Operand {
    /// Returns the packed size, which leaves gaps out.
    pub fn size(self) -> usize {
        match self {
            Operand::Integer(number) | Operand::Real(number) | Operand::Logical(number) => number.size(),
            Operand::Complex(number) => 2 * number.size(),
            Operand::Byte => 1,
            Operand::Pair(value, index) => value.size() + index.size(),
        }
    }
}

/// One basic element: a number, or two for a complex one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Basic {
    pub number: Number,
    pub parts: usize,
    /// The size of each part in the external32 representation.
    pub external: usize,
}

/// The basic elements of a type, in order.
#[derive(Debug)]
pub struct Signature {
    size: usize,
    elements: usize,
    pub external_size: usize,
    pub content: Content,
}

#[derive(Debug)]
pub enum Content {
    Basic(Basic),
    /// Parts that are not empty, each with the number of times that it repeats.
    Parts(Vec<(usize, Rc<Signature>)>),
}

impl Signature {
    fn of(runs: impl IntoIterator<Item = (usize, Rc<Signature>)>) -> Option<Rc<Signature>> {
        let (mut parts, mut size) = (Vec::<(usize, Rc<Signature>)>::new(), 0usize);
        for (count, part) in runs.into_iter().filter(|(count, part)| *count > 0 && part.size > 0) {
            size = size
                .checked_add(part.size.checked_mul(count)?)
                .filter(|size| *size <= isize::MAX as usize)?;
            let (count, part) = match &part.content {
                Content::Parts(inner) if inner.len() == 1 => (count * inner[0].0, inner[0].1.clone()),
                _ => (count, part),
            };
            match parts.last_mut() {
                Some((before, last)) if Rc::ptr_eq(last, &part) => *before += count,
                _ => parts.push((count, part)),
            }
        }
        let total = |of: fn(&Signature) -> usize| parts.iter().map(|(count, part)| count * of(part)).sum();
        let (elements, external_size) = (total(|part| part.elements), total(|part| part.external_size));
        Some(Rc::new(Signature { size, elements, external_size, content: Content::Parts(parts) }))
    }

    pub fn elements_in(&self, bytes: usize) -> Option<usize> {
        self.convert(bytes, |it| it.size, |it| it.elements)
    }

    pub fn bytes_of(&self, elements: usize) -> Option<usize> {
        self.convert(elements, |it| it.elements, |it| it.size)
    }

    /// Turns a prefix of endless copies from one measure into another.
    fn convert(
        &self,
        amount: usize,
        from: fn(&Signature) -> usize,
        to: fn(&Signature) -> usize,
    ) -> Option<usize> {
        let (mut converted, mut rest) = ((amount / from(self)).checked_mul(to(self))?, amount % from(self));
        let Content::Parts(parts) = &self.content else { return (rest == 0).then_some(converted) };
        for (count, part) in parts {
            let taken = rest.min(count * from(part));
            if taken == 0 {
                break;
            }
            converted = converted.checked_add(part.convert(taken, from, to)?)?;
            rest -= taken;
        }
        Some(converted)
    }
}

#[derive(Clone)]
pub struct Piece {
    pub plan: Plan,
    pub bounds: Bounds,
    pub signature: Rc<Signature>,
    pub operand: Option<Operand>,
    pub alignment: usize,
    pub depth: u32,
}

impl Piece {
    pub fn basic(basic: Basic, operand: Option<Operand>) -> Piece {
        let (size, external_size) = (basic.number.size() * basic.parts, basic.external * basic.parts);
        Piece {
            plan: Plan::block(size),
            bounds: Bounds::of_bytes(size),
            signature: Rc::new(Signature {
                size,
                elements: 1,
                external_size,
                content: Content::Basic(basic),
            }),
            operand,
            alignment: basic.number.size(),
            depth: 0,
        }
    }

    /// Makes `count` copies, the first at `start` and each `stride` after the last.
    pub fn repeat(&self, start: isize, count: usize, stride: isize) -> Option<Piece> {
        Some(Piece {
            signature: Signature::of([(count, self.signature.clone())])?,
            bounds: self.bounds.repeat(start, count, stride)?,
            plan: self.plan.repeat(count, stride).shifted(start),
            ..*self
        })
    }

    /// Joins runs of adjacent copies. Each is given by where it starts, how many it has, and of what.
    pub fn join<'a>(runs: impl Iterator<Item = (isize, usize, &'a Piece)> + Clone) -> Option<Piece> {
        let runs = runs.filter(|(_, count, _)| *count > 0);
        let signature =
            Signature::of(runs.clone().map(|(_, count, piece)| (count, piece.signature.clone())))?;
        let (mut bounds, mut plans) = (Bounds::default(), Vec::new());
        for (start, count, piece) in runs.clone() {
            let extent = piece.bounds.extent()?;
            bounds = bounds.union(&piece.bounds.repeat(start, count, extent)?);
            plans.push(piece.plan.repeat(count, extent).shifted(start));
        }
        let pieces = runs.map(|(_, _, piece)| piece);
        let with_data = pieces.clone().filter(|piece| piece.plan.size > 0);
        Some(Piece {
            plan: Plan::sequence(plans),
            bounds,
            signature,
            operand: with_data
                .clone()
                .map(|piece| piece.operand)
                .reduce(|a, b| a.filter(|_| a == b))
                .flatten(),
            alignment: with_data.map(|piece| piece.alignment).max().unwrap_or(1),
            depth: pieces.map(|piece| piece.depth + 1).max().unwrap_or(0),
        })
    }

    pub fn resized(self, lower: isize, extent: isize) -> Option<Piece> {
        let mut bounds = self.bounds;
        (bounds.lower_marker, bounds.upper_marker) = (Some(lower), Some(lower.checked_add(extent)?));
        Some(Piece { bounds, ..self })
    }

    pub fn padded(self) -> Option<Piece> {
        Some(Piece { bounds: self.bounds.padded_to(self.alignment)?, ..self })
    }
}
