//! The constructors that list blocks, and the record of how a type was made.

use std::rc::Rc;

use super::{Datatype, Distribution, Order, Piece};
use crate::Result;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Combiner {
    Named,
    Dup,
    Contiguous,
    Vector(Unit),
    Indexed(Unit),
    IndexedBlock(Unit),
    Struct,
    Subarray,
    Darray,
    Resized,
    FortranInteger,
    FortranReal,
    FortranComplex,
}

/// What a constructor counts its strides and displacements in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    Extents,
    Bytes,
}

/// One number that a constructor was given.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Argument {
    /// An `int` in both forms. `None` is "undefined".
    Int(Option<i32>),
    /// An `int`, or a large count in the large form.
    Count(i64),
    /// An address, or a large count in the large form.
    Bytes(i64),
    Order(Order),
    Distribution(Distribution),
    /// A distributed array's block. `None` is the default one.
    Block(Option<usize>),
}

/// What decoding a type gives back.
pub struct Recipe {
    pub combiner: Combiner,
    /// Whether the large-count form made it.
    pub large: bool,
    pub arguments: Vec<Argument>,
    pub types: Vec<Rc<Datatype>>,
}

impl Recipe {
    pub(super) fn new(
        combiner: Combiner,
        large: bool,
        arguments: Vec<Argument>,
        old: &[Rc<Datatype>],
    ) -> Recipe {
        Recipe { combiner, large, arguments, types: old.into() }
    }

    /// Whether the type is predefined. Such a type is born committed and cannot be freed.
    pub fn is_predefined(&self) -> bool {
        use Combiner::*;
        matches!(self.combiner, Named | FortranInteger | FortranReal | FortranComplex)
    }
}

pub(super) fn counted(count: usize) -> Argument {
    Argument::Count(count as i64)
}

impl Unit {
    fn argument(self, value: isize) -> Argument {
        if self == Unit::Bytes { Argument::Bytes(value as i64) } else { Argument::Count(value as i64) }
    }

    fn bytes(self, value: isize, old: &Datatype) -> Option<isize> {
        if self == Unit::Bytes { Some(value) } else { value.checked_mul(old.extent) }
    }
}

impl Datatype {
    fn derive(
        self: Rc<Self>,
        piece: Option<Piece>,
        combiner: Combiner,
        large: bool,
        arguments: Vec<Argument>,
    ) -> Result<Rc<Datatype>> {
        Datatype::new(piece, Recipe::new(combiner, large, arguments, &[self]))
    }

    /// Makes a copy that has no attributes.
    pub fn duplicate(self: Rc<Self>) -> Result<Rc<Datatype>> {
        let (piece, committed) = (self.piece.clone(), self.committed.get());
        self.derive(Some(piece), Combiner::Dup, false, vec![]).inspect(|copy| copy.committed.set(committed))
    }

    pub fn contiguous(self: Rc<Self>, large: bool, count: usize) -> Result<Rc<Datatype>> {
        let piece = self.piece.repeat(0, count, self.extent);
        self.derive(piece, Combiner::Contiguous, large, vec![counted(count)])
    }

    pub fn vector(
        self: Rc<Self>,
        large: bool,
        count: usize,
        block: usize,
        stride: isize,
        unit: Unit,
    ) -> Result<Rc<Datatype>> {
        let piece = self
            .piece
            .repeat(0, block, self.extent)
            .and_then(|it| it.repeat(0, count, unit.bytes(stride, &self)?));
        self.derive(
            piece,
            Combiner::Vector(unit),
            large,
            vec![counted(count), counted(block), unit.argument(stride)],
        )
    }

    pub fn indexed(
        self: Rc<Self>,
        large: bool,
        blocks: &[usize],
        places: &[isize],
        unit: Unit,
    ) -> Result<Rc<Datatype>> {
        let piece = self.scattered(blocks.iter().copied(), places, unit);
        self.derive(piece, Combiner::Indexed(unit), large, listing(blocks, places, unit))
    }

    pub fn indexed_block(
        self: Rc<Self>,
        large: bool,
        block: usize,
        places: &[isize],
        unit: Unit,
    ) -> Result<Rc<Datatype>> {
        let piece = self.scattered(std::iter::repeat(block), places, unit);
        self.derive(piece, Combiner::IndexedBlock(unit), large, listing(&[block], places, unit))
    }

    fn scattered(
        &self,
        blocks: impl Iterator<Item = usize> + Clone,
        places: &[isize],
        unit: Unit,
    ) -> Option<Piece> {
        let starts = places.iter().map(|place| unit.bytes(*place, self)).collect::<Option<Vec<_>>>()?;
        Piece::join(starts.iter().zip(blocks).map(|(start, count)| (*start, count, &self.piece)))
    }

    pub fn structure(
        large: bool,
        blocks: &[usize],
        places: &[isize],
        types: &[Rc<Datatype>],
    ) -> Result<Rc<Datatype>> {
        let runs =
            places.iter().zip(blocks).zip(types).map(|((start, count), old)| (*start, *count, &old.piece));
        let recipe = Recipe::new(Combiner::Struct, large, listing(blocks, places, Unit::Bytes), types);
        Datatype::new(Piece::join(runs).and_then(Piece::padded), recipe)
    }

    pub fn resized(self: Rc<Self>, large: bool, lower: isize, extent: isize) -> Result<Rc<Datatype>> {
        let piece = self.piece.clone().resized(lower, extent);
        self.derive(
            piece,
            Combiner::Resized,
            large,
            [lower, extent].map(|it| Unit::Bytes.argument(it)).into(),
        )
    }
}

fn listing(blocks: &[usize], places: &[isize], unit: Unit) -> Vec<Argument> {
    let counts = [places.len()].into_iter().chain(blocks.iter().copied()).map(counted);
    counts.chain(places.iter().map(|place| unit.argument(*place))).collect()
}
