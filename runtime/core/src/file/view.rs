//! Views. A *position* counts the bytes that a view shows, and an *offset* counts the file's.

use std::ops::Range;
use std::rc::Rc;

use super::Representation;
use crate::datatype::{Datatype, Run};
use crate::{Result, ensure, error};

/// The part of a file that one rank sees.
pub struct View {
    pub displacement: u64,
    /// The etype and the filetype as the user gave them; `None` in a file's first view, where both are `MPI_BYTE`.
    pub types: Option<[Rc<Datatype>; 2]>,
    pub representation: Representation,
    /// The bytes of one etype in the file.
    pub(super) unit: usize,
    /// The filetype as it lies in the file.
    tile: Rc<Datatype>,
    survey: Survey,
}

/// What one pass over a datatype's blocks finds.
#[derive(Default)]
struct Survey {
    blocks: usize,
    overlaps: bool,
}

impl Survey {
    fn of(name: &str, datatype: &Datatype, may_overlap: bool) -> Result<Survey> {
        let (mut survey, mut descends, mut last) = (Survey::default(), false, 0..0);
        if datatype.size() > 0 {
            datatype.walk(0..datatype.size(), |Run { offset, len, count, stride }| {
                descends |= offset < last.start || (count > 1 && stride < 0);
                survey.overlaps |= offset < last.end || (count > 1 && stride < len as isize);
                survey.blocks += count;
                let start = offset + stride * (count as isize - 1);
                last = start..last.end.max(start + len as isize);
            });
        }
        // The class is the one that MPICH gives.
        ensure!(
            !descends && datatype.extent() >= 0,
            Io,
            "the displacements in {name} must not be negative and must not decrease"
        );
        ensure!(may_overlap || !survey.overlaps, Io, "{name} overlaps itself, which needs MPI_MODE_RDONLY");
        Ok(survey)
    }
}

impl View {
    pub(super) fn of_bytes() -> Result<View> {
        let byte = Datatype::of_runs(&[Run { offset: 0, len: 1, count: 1, stride: 0 }])?;
        Ok(View { types: None, ..View::new([byte.clone(), byte], Representation::Native, false)? })
    }

    pub(super) fn new(
        types: [Rc<Datatype>; 2],
        representation: Representation,
        read_only: bool,
    ) -> Result<View> {
        for (name, datatype) in ["etype", "filetype"].iter().zip(&types) {
            ensure!(datatype.committed.get(), Type, "{name} is not committed; call MPI_Type_commit first");
        }
        let (etype, tile) = (representation.layout(&types[0])?, representation.layout(&types[1])?);
        Survey::of("etype", &etype, read_only)?;
        let (survey, unit) = (Survey::of("filetype", &tile, read_only)?, etype.size());
        ensure!(unit > 0, Type, "etype holds no data");
        ensure!(
            tile.size().is_multiple_of(unit),
            Type,
            "filetype has {} bytes, so it is not made of etypes of {unit}",
            tile.size()
        );
        Ok(View { displacement: 0, types: Some(types), representation, unit, tile, survey })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.tile.size() == 0
    }

    /// Returns the position of `len` bytes that begin `etypes` into the view, if a file can reach that far.
    pub(super) fn locate(&self, etypes: u64, len: usize) -> Result<usize> {
        let reachable = || {
            let start = (etypes as usize).checked_mul(self.unit)?;
            let tiles = start.checked_add(len)?.saturating_sub(1) / self.tile.size().max(1);
            let (first, reach) = self.tile.true_bounds();
            let end = (tiles as u128) * self.tile.extent() as u128 + (first + reach) as u128;
            (end + u128::from(self.displacement) <= i64::MAX as u128).then_some(start)
        };
        reachable().ok_or_else(|| error!(Arg, "{len} bytes at etype {etypes} lie beyond the largest offset"))
    }

    /// Visits the blocks at these positions, with their offsets in the file.
    pub(super) fn runs(&self, positions: Range<usize>, mut visit: impl FnMut(Run)) {
        if positions.is_empty() {
            return;
        }
        self.tile.walk(positions, |run| {
            let offset = run.offset + self.displacement as isize;
            visit(match run.stride == run.len as isize {
                true => Run { offset, len: run.len * run.count, count: 1, stride: 0 },
                false => Run { offset, ..run },
            });
        });
    }

    /// Visits each stretch of adjacent bytes, by its offset and its length.
    pub(super) fn pieces(&self, positions: Range<usize>, mut visit: impl FnMut(u64, usize)) {
        let (mut start, mut len) = (0, 0);
        self.runs(positions, |run| {
            for offset in (0..run.count).map(|block| (run.offset + block as isize * run.stride) as u64) {
                if len > 0 && offset != start + len as u64 {
                    visit(start, std::mem::take(&mut len));
                }
                (start, len) = (if len == 0 { offset } else { start }, len + run.len);
            }
        });
        if len > 0 {
            visit(start, len);
        }
    }

    pub(super) fn offset_of(&self, position: usize) -> u64 {
        let mut offset = self.displacement;
        if !self.is_empty() {
            self.runs(position..position + 1, |run| offset = run.offset as u64);
        }
        offset
    }

    /// Returns the first of the positions that lies at `offset` or beyond, or their end.
    pub(super) fn first_from(&self, offset: u64, mut positions: Range<usize>) -> usize {
        while !positions.is_empty() {
            let middle = positions.start + positions.len() / 2;
            if self.offset_of(middle) < offset {
                positions.start = middle + 1;
            } else {
                positions.end = middle;
            }
        }
        positions.start
    }

    /// Counts the etypes that begin within a file of `size` bytes.
    pub(super) fn etypes_within(&self, size: u64) -> u64 {
        let tiles = size.saturating_sub(self.displacement) as usize / self.tile.extent().max(1) as usize + 1;
        self.first_from(size, 0..tiles.saturating_mul(self.tile.size())).div_ceil(self.unit) as u64
    }

    /// Returns the offsets that enclose the positions, of which there are some, unless the view comes back to a byte.
    pub(super) fn reach(&self, positions: Range<usize>) -> Option<Range<u64>> {
        let last = positions.end - 1;
        let within_one = positions.start / self.tile.size() == last / self.tile.size();
        let ascends =
            !self.survey.overlaps && (within_one || self.tile.true_bounds().1 <= self.tile.extent());
        ascends.then(|| self.offset_of(positions.start)..self.offset_of(last) + 1)
    }

    /// Returns the mean length of the stretches of adjacent bytes.
    pub(super) fn grain(&self) -> usize {
        match self.tile.contiguous_offset(2) {
            Some(_) => usize::MAX,
            None => self.tile.size() / self.survey.blocks,
        }
    }
}
