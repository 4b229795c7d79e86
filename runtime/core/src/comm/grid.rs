//! Cartesian grids. The last coordinate varies fastest.

use crate::{Rank, Result, ensure};

#[derive(Debug, Clone)]
pub struct Grid {
    pub sizes: Vec<usize>,
    pub periodic: Vec<bool>,
}

impl Grid {
    /// Returns the number of processes in the grid, which must be at most `available`.
    pub fn processes(&self, available: u32) -> Result<u32> {
        let needed = self.sizes.iter().fold(1usize, |product, size| product.saturating_mul(*size));
        ensure!(needed > 0, Dims, "a dimension has size 0");
        ensure!(
            needed <= available as usize,
            Arg,
            "the grid needs {needed} processes and the communicator has {available}"
        );
        Ok(needed as u32)
    }

    pub fn coordinates(&self, rank: u32) -> Vec<usize> {
        let mut rest = rank as usize;
        let mut coordinates = self.sizes.clone();
        for size in coordinates.iter_mut().rev() {
            (*size, rest) = (rest % *size, rest / *size);
        }
        coordinates
    }

    /// Returns the rank at these coordinates, or `None` beyond an edge that does not wrap.
    pub fn rank_at(&self, coordinates: impl IntoIterator<Item = i64>) -> Option<u32> {
        let mut along = coordinates.into_iter().zip(self.sizes.iter().zip(&self.periodic));
        along.try_fold(0, |rank, (coordinate, (&size, &periodic))| {
            let wrapped = coordinate.rem_euclid(size as i64);
            (periodic || wrapped == coordinate).then_some(rank * size as u32 + wrapped as u32)
        })
    }

    pub fn shifted(&self, rank: u32, dimension: usize, by: i64) -> Rank {
        let moved = |(along, at): (usize, usize)| at as i64 + if along == dimension { by } else { 0 };
        self.rank_at(self.coordinates(rank).into_iter().enumerate().map(moved)).map_or(Rank::Null, Rank::Of)
    }

    /// Returns the grid of the dimensions that are kept, and the ranks here of the one such grid that has `rank`.
    pub fn slice(&self, rank: u32, kept: &[bool]) -> (Grid, Vec<u32>) {
        let mut part = Grid { sizes: Vec::new(), periodic: Vec::new() };
        let mut ranks = vec![0];
        for (along, (own, &is_kept)) in self.coordinates(rank).into_iter().zip(kept).enumerate() {
            let size = self.sizes[along];
            if is_kept {
                part.sizes.push(size);
                part.periodic.push(self.periodic[along]);
            }
            let places = if is_kept { 0..size } else { own..own + 1 };
            let within = |outer: u32| places.clone().map(move |place| outer * size as u32 + place as u32);
            ranks = ranks.into_iter().flat_map(within).collect();
        }
        (part, ranks)
    }
}

/// Fills in the zeros of `sizes`, largest first and as nearly equal as can be, so that they multiply to `processes`.
pub fn balance_dimensions(processes: usize, mut sizes: Vec<usize>) -> Result<Vec<usize>> {
    let fixed =
        sizes.iter().filter(|size| **size > 0).fold(1usize, |product, size| product.saturating_mul(*size));
    let open = sizes.iter().filter(|size| **size == 0).count();
    let divides = processes > 0 && processes.is_multiple_of(fixed) && (open > 0 || processes == fixed);
    ensure!(divides, Dims, "{processes} processes cannot form a grid whose given sizes multiply to {fixed}");
    let rest = processes / fixed;
    let small = (1..=rest.isqrt()).filter(|divisor| rest.is_multiple_of(*divisor));
    let mut divisors: Vec<_> = small.flat_map(|divisor| [divisor, rest / divisor]).collect();
    divisors.sort_unstable();
    divisors.dedup();
    let mut best = None;
    search(rest, open, &divisors, &mut Vec::new(), &mut best);
    let mut factors = best.map(|(_, factors)| factors).unwrap_or_default().into_iter();
    sizes.iter_mut().filter(|size| **size == 0).for_each(|size| *size = factors.next().unwrap_or(1));
    Ok(sizes)
}

/// Tries each descending factorisation that could still match the best spread from largest to smallest factor.
/// Of those with equal spreads, the one whose smallest factors are larger wins.
fn search(
    rest: usize,
    open: usize,
    divisors: &[usize],
    chosen: &mut Vec<usize>,
    best: &mut Option<(usize, Vec<usize>)>,
) {
    let spread_down_to =
        |smallest: usize, chosen: &[usize]| chosen.first().map_or(0, |largest| largest - smallest);
    if rest == 1 {
        let spread = spread_down_to(if open > 0 { 1 } else { chosen.last().copied().unwrap_or(1) }, chosen);
        let wins_tie = |rival: &[usize]| {
            chosen.len().cmp(&rival.len()).then_with(|| chosen.iter().rev().cmp(rival.iter().rev())).is_gt()
        };
        if best.as_ref().is_none_or(|(known, rival)| spread < *known || (spread == *known && wins_tie(rival)))
        {
            *best = Some((spread, chosen.clone()));
        }
        return;
    }
    let suffices = |factor: usize| factor.saturating_pow(open as u32) >= rest;
    for (position, &factor) in
        divisors.iter().enumerate().filter(|(_, it)| rest.is_multiple_of(**it) && suffices(**it))
    {
        if best.as_ref().is_none_or(|(known, _)| spread_down_to(factor, chosen) <= *known) {
            chosen.push(factor);
            search(rest / factor, open - 1, &divisors[..=position], chosen, best);
            chosen.pop();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slice_has_the_ranks_that_differ_only_in_the_kept_dimensions() {
        let grid = Grid { sizes: vec![2, 3, 4], periodic: vec![false, false, true] };
        let (part, ranks) = grid.slice(17, &[true, false, true]);
        assert_eq!((part.sizes, part.periodic), (vec![2, 4], vec![false, true]));
        assert_eq!(ranks, [4, 5, 6, 7, 16, 17, 18, 19]);
        assert_eq!(grid.slice(17, &[false; 3]).1, [17]);
    }

    #[test]
    fn open_dimensions_are_balanced_around_the_given_ones() {
        for (processes, given, expected) in [
            (6, vec![0, 0], vec![3, 2]),
            (7, vec![0, 0], vec![7, 1]),
            (6, vec![0, 3, 0], vec![2, 3, 1]),
            (72, vec![0, 0], vec![9, 8]),
            (5040, vec![0; 3], vec![21, 16, 15]),
            (1, vec![], vec![]),
            (1 << 30, vec![0; 3], vec![1024; 3]),
        ] {
            assert_eq!(balance_dimensions(processes, given).unwrap(), expected);
        }
        assert!(balance_dimensions(7, vec![0, 3]).is_err());
    }
}
