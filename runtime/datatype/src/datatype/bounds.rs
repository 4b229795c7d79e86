//! How far a datatype reaches. Arithmetic that overflows gives `None`.

use std::cmp::{max, min};

#[derive(Debug, Clone, Copy, Default)]
pub struct Bounds {
    /// The lowest and one past the highest byte of data.
    pub data: Option<(isize, isize)>,
    /// The bounds of the data together with the padding of each part.
    padded: Option<(isize, isize)>,
    /// Bounds that were set by hand. They override the data, in every type built from this one.
    pub lower_marker: Option<isize>,
    pub upper_marker: Option<isize>,
}

fn either<T: Copy>(a: Option<T>, b: Option<T>, both: impl FnOnce(T, T) -> T) -> Option<T> {
    a.zip(b).map(|(a, b)| both(a, b)).or(a).or(b)
}

impl Bounds {
    pub fn of_bytes(size: usize) -> Bounds {
        let reach = (size > 0).then_some((0, size as isize));
        Bounds { data: reach, padded: reach, ..Bounds::default() }
    }

    pub fn lower(&self) -> isize {
        self.lower_marker.or(self.padded.map(|(low, _)| low)).or(self.upper_marker).unwrap_or(0)
    }

    pub fn upper(&self) -> isize {
        self.upper_marker.or(self.padded.map(|(_, high)| high)).or(self.lower_marker).unwrap_or(0)
    }

    pub fn extent(&self) -> Option<isize> {
        self.data.map_or(Some(0), |(low, high)| high.checked_sub(low))?;
        self.upper().checked_sub(self.lower())
    }

    /// Returns the bounds of `count` copies, the first at `start` and each `stride` after the last.
    pub fn repeat(&self, start: isize, count: usize, stride: isize) -> Option<Bounds> {
        let Some(steps) = count.checked_sub(1) else { return Some(Bounds::default()) };
        let end = start.checked_add(stride.checked_mul(steps.try_into().ok()?)?)?;
        let (down, up) = (min(start, end), max(start, end));
        let moved =
            |bound: Option<isize>, by| bound.map_or(Some(None), |bound| bound.checked_add(by).map(Some));
        let widened = |reach: Option<(isize, isize)>| {
            let (low, high) = reach.unzip();
            Some(moved(low, down)?.zip(moved(high, up)?))
        };
        Some(Bounds {
            data: widened(self.data)?,
            padded: widened(self.padded)?,
            lower_marker: moved(self.lower_marker, down)?,
            upper_marker: moved(self.upper_marker, up)?,
        })
    }

    pub fn union(&self, other: &Bounds) -> Bounds {
        let cover = |a: (isize, isize), b: (isize, isize)| (min(a.0, b.0), max(a.1, b.1));
        Bounds {
            data: either(self.data, other.data, cover),
            padded: either(self.padded, other.padded, cover),
            lower_marker: either(self.lower_marker, other.lower_marker, min),
            upper_marker: either(self.upper_marker, other.upper_marker, max),
        }
    }

    /// Rounds the extent up, as a C compiler does a structure's size.
    pub fn padded_to(self, alignment: usize) -> Option<Bounds> {
        let Some((low, high)) = self.padded.filter(|_| self.upper_marker.is_none()) else {
            return Some(self);
        };
        let padding = self.extent()?.wrapping_neg().rem_euclid(alignment as isize);
        Some(Bounds { padded: Some((low, high.checked_add(padding)?)), ..self })
    }
}
