//! The constructors that cut a part out of an array of several dimensions.

use std::rc::Rc;

use super::construct::counted;
use super::{Argument, Combiner, DEEPEST_NESTING, Datatype, Piece, Recipe};
use crate::{Result, ensure};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Order {
    C,
    Fortran,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Distribution {
    Block,
    Cyclic,
    None,
}

/// The elements taken along one dimension of `size`: `block` of every `period`, from `start` on.
struct Selection {
    size: usize,
    start: usize,
    block: usize,
    period: usize,
}

impl Selection {
    fn apply(&self, item: &Piece) -> Option<Piece> {
        let extent = item.bounds.extent()?;
        let bytes = |elements: usize| extent.checked_mul(elements.try_into().ok()?);
        let available = self.size.saturating_sub(self.start);
        let (whole, rest) = (available / self.period, (available % self.period).min(self.block));
        let blocks = match whole {
            0 => Piece::join(std::iter::empty())?,
            _ => {
                item.repeat(0, self.block, extent)?.repeat(bytes(self.start)?, whole, bytes(self.period)?)?
            }
        };
        let rest_start = if rest > 0 { bytes(self.start + whole * self.period)? } else { 0 };
        Piece::join([(0, 1, &blocks), (rest_start, rest, item)].into_iter())?.resized(0, bytes(self.size)?)
    }
}

fn int(value: usize) -> Argument {
    Argument::Int(Some(value as i32))
}

impl Datatype {
    fn cut(&self, mut selections: Vec<Selection>, order: Order) -> Result<Option<Piece>> {
        ensure!(!selections.is_empty(), Arg, "ndims is 0; an array has at least one dimension");
        ensure!(
            selections.len() <= DEEPEST_NESTING as usize,
            Arg,
            "arrays have at most {DEEPEST_NESTING} dimensions"
        );
        if order == Order::C {
            selections.reverse();
        }
        Ok(selections.iter().try_fold(self.piece.clone(), |item, selection| selection.apply(&item)))
    }

    pub fn subarray(
        self: Rc<Self>,
        large: bool,
        [sizes, subsizes, starts]: [&[usize]; 3],
        order: Order,
    ) -> Result<Rc<Datatype>> {
        let selections = sizes.iter().zip(subsizes).zip(starts).map(|((&size, &block), &start)| {
            let fits = size > 0 && start <= size && block <= size - start;
            ensure!(fits, Arg, "{block} elements from element {start} do not fit a dimension of size {size}");
            Ok(Selection { size, start, block, period: size })
        });
        let piece = self.cut(selections.collect::<Result<_>>()?, order)?;
        let mut arguments = vec![int(sizes.len())];
        arguments.extend([sizes, subsizes, starts].concat().into_iter().map(counted));
        arguments.push(Argument::Order(order));
        Datatype::new(piece, Recipe::new(Combiner::Subarray, large, arguments, &[self]))
    }

    /// Makes the share of process `rank` of `processes`. Each dimension has a size, a distribution, a block and a number
    /// of processes.
    pub fn darray(
        self: Rc<Self>,
        large: bool,
        (processes, rank): (usize, usize),
        dimensions: &[(usize, Distribution, Option<usize>, usize)],
        order: Order,
    ) -> Result<Rc<Datatype>> {
        ensure!(rank < processes, Rank, "rank is {rank}, but the grid has {processes} processes");
        let grid = dimensions.iter().try_fold(1usize, |product, dimension| product.checked_mul(dimension.3));
        ensure!(
            grid == Some(processes),
            Arg,
            "array_of_psizes does not multiply to size, which is {processes}"
        );
        let mut inner = processes;
        let selections = dimensions.iter().map(|&(size, distribution, block, across)| {
            inner /= across;
            let block = match distribution {
                Distribution::Block => block.unwrap_or(size.div_ceil(across)),
                Distribution::Cyclic => block.unwrap_or(1),
                Distribution::None => size,
            };
            let period = block.saturating_mul(across);
            ensure!(size > 0 && block > 0, Arg, "a dimension or its block is empty");
            ensure!(
                distribution != Distribution::None || across == 1,
                Arg,
                "{across} processes share an undistributed dimension"
            );
            ensure!(
                distribution != Distribution::Block || period >= size,
                Arg,
                "{across} blocks of {block} do not cover {size} elements"
            );
            Ok(Selection { size, start: block.saturating_mul(rank / inner % across), block, period })
        });
        let piece = self.cut(selections.collect::<Result<_>>()?, order)?;
        let mut arguments = vec![int(processes), int(rank), int(dimensions.len())];
        arguments.extend(dimensions.iter().map(|dimension| counted(dimension.0)));
        arguments.extend(dimensions.iter().map(|dimension| Argument::Distribution(dimension.1)));
        arguments.extend(dimensions.iter().map(|dimension| Argument::Block(dimension.2)));
        arguments.extend(dimensions.iter().map(|dimension| int(dimension.3)));
        arguments.push(Argument::Order(order));
        Datatype::new(piece, Recipe::new(Combiner::Darray, large, arguments, &[self]))
    }
}
