//! Datatypes as files need them.

use std::rc::Rc;

use super::plan::Plan;
use super::{Argument, Basic, Combiner, Datatype, Number, Order, Piece, Recipe, Run};
use crate::Result;

/// Gives the size of a predefined datatype in some representation.
pub type Measure = dyn Fn(&Rc<Datatype>) -> Result<usize>;

fn opaque(size: usize) -> Piece {
    Piece::basic(Basic { number: Number::U8, parts: size, external: 1 }, None)
}

fn nameless(piece: Option<Piece>) -> Result<Rc<Datatype>> {
    Datatype::new(piece, Recipe::new(Combiner::Named, false, vec![], &[]))
}

impl Datatype {
    /// Makes the datatype of the bytes that the runs name, in their order. The runs ascend from zero or above.
    pub fn of_runs(runs: &[Run]) -> Result<Rc<Datatype>> {
        let blocks = |run: &Run| Plan::block(run.len).repeat(run.count, run.stride).shifted(run.offset);
        let plan = Plan::sequence(runs.iter().map(blocks));
        let bounds = opaque(runs.iter().map(Run::end).max().unwrap_or(0)).bounds;
        let bytes = opaque(plan.size);
        nameless(Some(Piece { plan, bounds, ..bytes }))
    }

    /// Repeats the construction, with each predefined datatype as one unaligned element of its measured size.
    /// Displacements that were given in bytes stay as they are, and the others scale.
    pub fn stored(self: &Rc<Self>, measure: &Measure) -> Result<Rc<Datatype>> {
        let Recipe { combiner, large, arguments, types } = &self.recipe;
        if self.recipe.is_predefined() {
            return if self.size() == 0 { Ok(self.clone()) } else { nameless(Some(opaque(measure(self)?))) };
        }
        let types = types.iter().map(|old| old.stored(measure)).collect::<Result<Vec<_>>>()?;
        let places: Vec<_> = arguments.iter().map(|argument| argument.number()).collect();
        let counts: Vec<_> = places.iter().map(|number| *number as usize).collect();
        let order =
            if arguments.last() == Some(&Argument::Order(Order::C)) { Order::C } else { Order::Fortran };
        let (old, large, n) = (|| types[0].clone(), *large, counts.first().copied().unwrap_or(0));
        match *combiner {
            Combiner::Contiguous => old().contiguous(large, n),
            Combiner::Vector(unit) => old().vector(large, n, counts[1], places[2], unit),
            Combiner::Indexed(unit) => old().indexed(large, &counts[1..1 + n], &places[1 + n..], unit),
            Combiner::IndexedBlock(unit) => old().indexed_block(large, counts[1], &places[2..], unit),
            Combiner::Struct => Datatype::structure(large, &counts[1..1 + n], &places[1 + n..], &types),
            Combiner::Resized => old().resized(large, places[0], places[1]),
            Combiner::Subarray => {
                old().subarray(large, [0, 1, 2].map(|list| &counts[1 + list * n..][..n]), order)
            }
            Combiner::Darray => {
                let rank = counts[2];
                let dimension = |at: usize| match (arguments[at + rank], arguments[at + 2 * rank]) {
                    (Argument::Distribution(distribution), Argument::Block(block)) => {
                        Some((counts[at], distribution, block, counts[at + 3 * rank]))
                    }
                    _ => None,
                };
                let dimensions: Vec<_> = (3..3 + rank).filter_map(dimension).collect();
                old().darray(large, (counts[0], counts[1]), &dimensions, order)
            }
            _ => Ok(old()),
        }
    }
}

impl Argument {
    fn number(self) -> isize {
        match self {
            Argument::Int(Some(number)) => number as isize,
            Argument::Count(number) | Argument::Bytes(number) => number as isize,
            _ => 0,
        }
    }
}
