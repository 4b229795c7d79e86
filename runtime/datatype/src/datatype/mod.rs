//! Datatypes. Each constructor describes its type as repeated and joined [`Piece`]s, which carry the bounds, the
//! plan for copying and the sequence of basic elements.

mod arrays;
mod bounds;
mod construct;
pub mod external32;
mod piece;
mod plan;
mod predefined;
mod stored;
mod table;
#[cfg(test)]
mod tests;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use crate::attributes::Attributes;
use crate::{HandleIndex, Result, ensure};
pub use arrays::{Distribution, Order};
pub use construct::{Argument, Combiner, Recipe, Unit};
use piece::Piece;
pub use piece::{Basic, Number, Operand};
pub use plan::Run;
pub use predefined::TypeClass;
pub use stored::Measure;

/// An `MPI_Datatype`.
pub struct Datatype {
    pub handle: HandleIndex,
    pub name: RefCell<Vec<u8>>,
    pub attributes: Attributes,
    pub committed: Cell<bool>,
    pub recipe: Recipe,
    extent: isize,
    /// Whether any number of these is one contiguous block.
    dense: bool,
    piece: Piece,
}

/// The limit on nesting. Deeper types are refused, since walking and dropping them recurses.
pub const DEEPEST_NESTING: u32 = 1000;

impl Datatype {
    fn new(piece: Option<Piece>, recipe: Recipe) -> Result<Rc<Datatype>> {
        let Some((extent, mut piece)) = piece.and_then(|piece| Some((piece.bounds.extent()?, piece))) else {
            return Err(crate::error!(
                ValueTooLarge,
                "the datatype's size or extent does not fit in 63 bits"
            ));
        };
        piece.depth = piece.depth.max(recipe.types.iter().map(|old| old.piece.depth + 1).max().unwrap_or(0));
        ensure!(piece.depth <= DEEPEST_NESTING, Type, "datatypes nest at most {DEEPEST_NESTING} deep");
        Ok(Rc::new(Datatype {
            handle: HandleIndex::default(),
            name: RefCell::default(),
            attributes: Attributes::default(),
            committed: Cell::new(recipe.is_predefined()),
            recipe,
            extent,
            dense: piece.plan.is_contiguous() && extent == piece.plan.size as isize,
            piece,
        }))
    }

    #[inline(always)]
    pub fn size(&self) -> usize {
        self.piece.plan.size
    }

    #[inline(always)]
    pub fn extent(&self) -> isize {
        self.extent
    }

    pub fn lower_bound(&self) -> isize {
        self.piece.bounds.lower()
    }

    /// Returns the offset of the first byte of data, and the distance from there to past the last.
    pub fn true_bounds(&self) -> (isize, isize) {
        self.piece.bounds.data.map_or((0, 0), |(low, high)| (low, high - low))
    }

    /// Returns the offsets that the data of `count` of these spans, unless there is no data or they overflow.
    pub fn reach(&self, count: usize) -> Option<std::ops::Range<isize>> {
        let (low, high) = self.piece.bounds.repeat(0, count, self.extent)?.data?;
        Some(low..high)
    }

    /// Returns where `count` of these begin, if they are one block.
    #[inline(always)]
    pub fn contiguous_offset(&self, count: usize) -> Option<isize> {
        let plan = &self.piece.plan;
        (self.dense || plan.size == 0 || count == 0 || (count == 1 && plan.is_contiguous()))
            .then_some(plan.offset)
    }

    /// Whether any array of these is one block that begins at its base.
    #[inline(always)]
    pub fn is_plain(&self) -> bool {
        self.dense && self.piece.plan.offset == 0
    }

    /// Returns the size, if this is a predefined integer.
    #[inline(always)]
    pub fn integer_size(&self) -> Option<usize> {
        (matches!(self.operand(), Some(Operand::Integer(_))) && self.recipe.is_predefined())
            .then(|| self.size())
    }

    /// Visits the given bytes of an array of these.
    pub fn walk(&self, bytes: std::ops::Range<usize>, mut visit: impl FnMut(Run)) {
        self.piece.plan.walk_copies(0, self.extent, bytes, &mut visit);
    }

    /// Returns what predefined operations see, if all the elements are alike.
    #[inline(always)]
    pub fn operand(&self) -> Option<Operand> {
        self.piece.operand
    }

    /// Counts the basic elements in the first `bytes` of an array of these, unless one is cut.
    pub fn elements_in(&self, bytes: usize) -> Option<usize> {
        if self.size() == 0 { (bytes == 0).then_some(0) } else { self.piece.signature.elements_in(bytes) }
    }

    /// Does the reverse of [`Datatype::elements_in`].
    pub fn bytes_of(&self, elements: usize) -> Option<usize> {
        if self.size() == 0 { Some(0) } else { self.piece.signature.bytes_of(elements) }
    }
}
