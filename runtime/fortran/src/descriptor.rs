//! Finds where the elements of a `TYPE(*), DIMENSION(..)` argument are.

use std::ffi::{c_int, c_void};
use std::{ptr, slice};

/// gfortran's descriptor, since version 8. Dimensions follow: stride in spans, lower and upper bound.
#[repr(C)]
struct Gfortran {
    base: *mut u8,
    offset: isize,
    element_size: usize,
    version: u32,
    rank: u8,
    type_code: u8,
    attribute: u16,
    /// The bytes in one step of a stride. It exceeds the element's size in a pointer such as `p => a%x`.
    span: isize,
}

/// gfortran's codes for `INTEGER`, `LOGICAL`, `REAL`, `COMPLEX` and `CHARACTER`.
const INTRINSIC_TYPES: [u8; 5] = [1, 2, 3, 4, 6];

/// A span from this value up is taken for garbage. What is left on a stack is mostly addresses, and Linux puts no
/// program lower.
const LOWEST_ADDRESS: isize = 4 << 20;

/// flang's descriptor, which is also its `CFI_cdesc_t`. Dimensions follow: lower bound, extent and stride in bytes.
#[repr(C)]
struct Flang {
    base: *mut u8,
    element_size: usize,
    version: u32,
    rank: u8,
    type_code: u8,
    flags: [u8; 2],
}

#[derive(Debug, Clone, Copy)]
struct Dimension {
    extent: isize,
    stride: isize,
}

/// An array's descriptor, from either compiler.
#[derive(Clone, Copy)]
pub struct Descriptor<'a> {
    pub base: *mut u8,
    element_size: usize,
    /// The bytes in one step of gfortran's strides.
    span: isize,
    dimensions: &'a [[isize; 3]],
    is_flang: bool,
}

/// Elements that are not adjacent, as runs of bytes in Fortran's order.
pub struct Section {
    base: *mut u8,
    run: usize,
    dimensions: Vec<Dimension>,
}

impl Descriptor<'_> {
    /// Reads a descriptor. `gfortran_release` gives the oldest major version that the caller's compiler may have, if
    /// that is gfortran.
    #[inline(always)]
    pub unsafe fn read(raw: *const c_void, gfortran_release: impl FnOnce() -> c_int) -> Self {
        // SAFETY: it is one of the two descriptors, followed by `rank` dimensions. flang's type code, never
        // zero, lies where gfortran's elements would have to be a terabyte long to set a bit.
        unsafe {
            let flang = raw.cast::<Flang>();
            let gfortran = raw.cast::<Gfortran>();
            let is_flang = (*flang).type_code != 0;
            let (base, element_size, rank, dimensions) = match is_flang {
                true => ((*flang).base, (*flang).element_size, (*flang).rank, flang.add(1).cast()),
                false => {
                    ((*gfortran).base, (*gfortran).element_size, (*gfortran).rank, gfortran.add(1).cast())
                }
            };
            // An array that is not allocated has no shape; programs pass one where MPI ignores it.
            let rank = if base.is_null() { 0 } else { rank.into() };
            let dimensions = slice::from_raw_parts(dimensions, rank);
            let plain = Descriptor { base, element_size, span: element_size as isize, dimensions, is_flang };
            if is_flang || rank == 0 || (*gfortran).span == plain.span {
                return plain;
            }
            plain.with_span(&*gfortran, gfortran_release())
        }
    }

    /// Applies gfortran's span, where that can be trusted. Out of line, this would force every descriptor into memory,
    /// which costs each call ten nanoseconds.
    #[inline(always)]
    fn with_span(self, Gfortran { span, type_code, .. }: &Gfortran, release: c_int) -> Self {
        // Release 11 leaves it unset in a whole array that an intrinsic function allocated.
        // From release 13 its sections have that leftover too, which can be told only if it is no element's size.
        let is_set = (release >= 12 || (release == 11 && !self.is_contiguous())) && *span < LOWEST_ADDRESS;
        match INTRINSIC_TYPES.contains(type_code) {
            true if is_set && *span > self.span => Descriptor { span: *span, ..self },
            // A polymorphic array has the size of its declared type, and the span of its dynamic one.
            false if is_set && *span > 0 => Descriptor { span: *span, element_size: *span as usize, ..self },
            _ => self,
        }
    }

    #[inline(always)]
    fn dimensions(self) -> impl Iterator<Item = Dimension> + Clone {
        self.dimensions.iter().map(move |&[first, second, third]| match self.is_flang {
            true => Dimension { extent: second, stride: third },
            false => Dimension { extent: third - second + 1, stride: first * self.span },
        })
    }

    /// Returns the bytes that are adjacent from the first on, and the dimensions that repeat them.
    fn split(self) -> (usize, impl Iterator<Item = Dimension>) {
        let mut rest = self.dimensions().filter(|dimension| dimension.extent != 1).peekable();
        let mut run = self.element_size as isize;
        while let Some(dimension) = rest.next_if(|dimension| dimension.stride == run) {
            run *= dimension.extent;
        }
        (run as usize, rest)
    }

    /// Returns whether the elements are adjacent. An extent below one marks an empty array or one of assumed size, and
    /// neither has gaps.
    #[inline(always)]
    pub fn is_contiguous(self) -> bool {
        let mut run = self.element_size as isize;
        let mut has_gaps = false;
        for Dimension { extent, stride } in self.dimensions() {
            if extent < 1 {
                return true;
            }
            has_gaps |= extent > 1 && stride != run;
            run *= extent;
        }
        !has_gaps
    }

    pub fn section(self) -> Option<Section> {
        let (run, dimensions) = self.split();
        (!self.is_contiguous()).then(|| Section { base: self.base, run, dimensions: dimensions.collect() })
    }
}

impl Section {
    pub fn size(&self) -> usize {
        self.dimensions.iter().fold(self.run, |size, dimension| size * dimension.extent as usize)
    }

    /// Copies the elements to `size()` adjacent bytes.
    pub unsafe fn gather(&self, packed: *mut u8) {
        // SAFETY: the runs are the array's own, and add up to `size()`.
        self.each_run(|run, at| unsafe { ptr::copy_nonoverlapping(run, packed.add(at), self.run) });
    }

    /// Copies the packed bytes back to the elements. Given what was gathered, it writes only the bytes that have
    /// changed since.
    pub unsafe fn scatter(&self, packed: *const u8, gathered: Option<&[u8]>) {
        // SAFETY: as in `gather`.
        self.each_run(|run, at| unsafe {
            let Some(gathered) = gathered else {
                return ptr::copy_nonoverlapping(packed.add(at), run, self.run);
            };
            for (offset, before) in gathered[at..][..self.run].iter().enumerate() {
                if *packed.add(at + offset) != *before {
                    *run.add(offset) = *packed.add(at + offset);
                }
            }
        });
    }

    /// Visits each run with its offset in the packed bytes.
    fn each_run(&self, mut visit: impl FnMut(*mut u8, usize)) {
        fn walk(first: *mut u8, dimensions: &[Dimension], visit: &mut impl FnMut(*mut u8)) {
            let Some((outer, inner)) = dimensions.split_last() else { return visit(first) };
            let starts = (0..outer.extent).map(|index| first.wrapping_offset(index * outer.stride));
            match inner {
                [] => starts.for_each(visit),
                _ => starts.for_each(|start| walk(start, inner, visit)),
            }
        }
        let mut at = 0;
        walk(self.base, &self.dimensions, &mut |run| {
            visit(run, at);
            at += self.run;
        });
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const SIDE: isize = 5;

    /// One dimension's triplet in an array of `SIDE` elements a side: first index, step and count.
    fn triplet() -> impl Strategy<Value = (isize, isize, isize)> {
        let any = (0..SIDE, prop::sample::select(vec![-2, -1, 1, 2, 3]), 0..=SIDE).prop_map(
            |(first, step, count)| {
                let fits = (0..count).take_while(|index| (0..SIDE).contains(&(first + index * step))).count();
                (first, step, fits as isize)
            },
        );
        prop_oneof![Just((0, 1, SIDE)), any]
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn sections_are_gathered_in_array_element_order(
            triplets in prop::collection::vec(triplet(), 0..=3),
            is_flang: bool,
        ) {
            let array: Vec<u16> = (0..SIDE.pow(3) as u16).collect();
            let (mut expected, mut first, mut dimensions) = (vec![0], 0, Vec::new());
            for (axis, &(start, step, count)) in triplets.iter().enumerate() {
                let pitch = SIDE.pow(axis as u32);
                let offsets = (0..count).map(|index| ((start + index * step) * pitch) as u16);
                expected = offsets.flat_map(|offset| expected.iter().map(move |it| it + offset)).collect();
                first += start * pitch;
                dimensions.extend(if is_flang { [1, count, 2 * step * pitch] } else { [step * pitch, 1, count] });
            }
            let (base, rank) = (array[first as usize..].as_ptr() as isize, (triplets.len() as isize) << 32);
            let head = if is_flang { vec![base, 2, 20180515 | rank | 8 << 40] } else { vec![base, 0, 2, rank, 2] };
            let raw = [head, dimensions].concat();

            // SAFETY: the descriptor describes part of `array`, and `found` has room for that part.
            let found = unsafe {
                let descriptor = Descriptor::read(raw.as_ptr().cast(), || 12);
                let mut found = Vec::<u16>::new();
                match descriptor.section() {
                    None => found.extend(slice::from_raw_parts(descriptor.base.cast::<u16>(), expected.len())),
                    Some(section) => {
                        found.resize(section.size() / 2, 0);
                        section.gather(found.as_mut_ptr().cast());
                    }
                }
                found
            };
            prop_assert_eq!(found, expected);
        }
    }
}
