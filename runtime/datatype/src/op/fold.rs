//! A reduction that is done while the other operand arrives, so that the work hides in the wait for its cache lines.

use std::cell::Cell;

use weft_transport::{FETCHING_AHEAD_PAYS, prefetch};

use super::{Kernel, Reducer};
use crate::Span;

/// The length of a block. It is short enough for the processor to work on one block while it fetches the next.
const BLOCK: usize = 1024;

/// Which side of the operation this rank's operand is on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Left,
    Right,
}

/// A reduction of this rank's operand with one that arrives in pieces.
pub struct Fold {
    kernel: Kernel,
    unit: usize,
    side: Side,
    own: Span,
    pub output: Span,
    /// The output holds results up to here, and after that the other operand as far as it has come.
    done: Cell<usize>,
}

impl Reducer {
    /// Makes a fold, if the operation is predefined and the spans are two separate blocks in the host's memory.
    #[inline(always)]
    pub fn fold(&self, own: &Span, side: Side, output: &Span) -> Option<Fold> {
        let kernel = self.kernel()?;
        (own.is_apart_from(output) && self.unit <= BLOCK).then(|| Fold {
            kernel,
            unit: self.unit,
            side,
            own: own.clone(),
            output: output.clone(),
            done: Cell::new(0),
        })
    }
}

impl Fold {
    fn block(&self) -> usize {
        BLOCK - BLOCK % self.unit
    }

    /// Takes the next `piece` of the other operand.
    pub fn absorb(&self, position: usize, piece: &[u8], is_past_cache: bool) {
        if !(position.is_multiple_of(self.unit) && piece.len().is_multiple_of(self.unit)) {
            return self.output.write(position, piece);
        }
        self.catch_up(position);
        let bytes = position..position + piece.len();
        let block = self.block();
        self.done.set(bytes.end);
        self.output.slice(bytes.clone()).combine(&self.own.slice(bytes), |own, output| {
            if !(is_past_cache || *FETCHING_AHEAD_PAYS) {
                return self.apply(own, piece, output);
            }
            let mut ahead = piece.chunks(block).skip(2);
            for ((own, theirs), output) in
                own.chunks(block).zip(piece.chunks(block)).zip(output.chunks_mut(block))
            {
                ahead.next().into_iter().for_each(prefetch);
                self.apply(own, theirs, output);
            }
        });
    }

    /// Takes a short message in place of [`Fold::absorb`] and [`Fold::finish`]. One of another length is an error
    /// of its call's, and is left out.
    #[inline(always)]
    pub fn absorb_whole(&self, theirs: &[u8]) {
        if theirs.len() == self.output.len() {
            self.output.combine(&self.own, |own, output| self.apply(own, theirs, output));
        }
    }

    #[inline(always)]
    fn apply(&self, own: &[u8], theirs: &[u8], output: &mut [u8]) {
        let (left, right) = if self.side == Side::Left { (own, theirs) } else { (theirs, own) };
        (self.kernel)(left, Some(right), output);
    }

    /// Reduces what is left, once all of the other operand has come by whatever means.
    #[inline(always)]
    pub fn finish(&self) {
        self.catch_up(self.output.len());
    }

    #[inline(always)]
    fn catch_up(&self, end: usize) {
        let bytes = self.done.replace(end)..end;
        self.output.slice(bytes.clone()).combine(&self.own.slice(bytes), |own, theirs| match self.side {
            Side::Left => (self.kernel)(own, None, theirs),
            Side::Right if own.len() <= 64 => self.apply_reversed::<64>(own, theirs, 64),
            Side::Right => self.apply_reversed::<BLOCK>(own, theirs, self.block()),
        });
    }

    /// Reduces into the left operand. Kernels leave their result in the right one, which here must not change.
    #[inline(always)]
    fn apply_reversed<const ROOM: usize>(&self, right: &[u8], left: &mut [u8], block: usize) {
        let mut room = [0; ROOM];
        for (right, left) in right.chunks(block).zip(left.chunks_mut(block)) {
            let result = &mut room[..right.len()];
            (self.kernel)(left, Some(right), result);
            left.copy_from_slice(result);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::test_support::seeded;

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn each_operand_keeps_its_side_however_the_pieces_are_cut(
            unit in prop::sample::select(vec![1, 8, 12]),
            pieces in prop::collection::vec((0..400usize, prop::sample::select(vec![0, 0, 0, 5]), any::<bool>()), 0..6),
            is_left: bool,
            is_past_cache: bool,
        ) {
            let len = pieces.iter().map(|(units, odd, _)| units * unit + odd).sum::<usize>() / unit * unit;
            let [own, theirs] = [7, 13].map(|step| Vec::from_iter((0..len).map(|at| (at * step / 3) as u8)));
            let kernel: Kernel = |left, right, out| {
                (0..out.len()).for_each(|at| out[at] = left[at].wrapping_sub(right.unwrap_or(out)[at]));
            };
            let (side, output) = (if is_left { Side::Left } else { Side::Right }, Span::zeroed(len));
            let fold = Fold { kernel, unit, side, own: Span::from_bytes(&own), output, done: Cell::new(0) };
            let mut position = 0;
            for (units, odd, is_seen) in pieces {
                let piece = &theirs[position..len.min(position + units * unit + odd)];
                if is_seen { fold.absorb(position, piece, is_past_cache) } else { fold.output.write(position, piece) }
                position += piece.len();
            }
            fold.finish();
            let (left, mut expected) = if is_left { (own, theirs) } else { (theirs, own) };
            kernel(&left, None, &mut expected);
            prop_assert_eq!(fold.output.to_vec(), expected);
        }
    }
}
