//! Where a datatype's bytes lie, in the order in which they are sent.
//!
//! A plan's size follows the description of the type, not the amount of data, and neighbouring blocks are merged as
//! it is built. A walk can start at any byte, so a transfer keeps no state but its position.

use std::ops::Range;
use std::rc::Rc;

#[derive(Debug, Clone)]
pub struct Plan {
    pub offset: isize,
    pub size: usize,
    /// The layout of the bytes. Without one, they are contiguous.
    pub(super) shape: Option<Rc<Shape>>,
}

#[derive(Debug)]
pub(super) enum Shape {
    Repeat {
        stride: isize,
        item: Plan,
    },
    /// Several parts, each with the number of bytes before it.
    Sequence(Vec<(usize, Plan)>),
}

/// `count` blocks of `len` bytes, the first at `offset` and each `stride` after the last.
#[derive(Debug, Clone, Copy)]
pub struct Run {
    pub offset: isize,
    pub len: usize,
    pub count: usize,
    pub stride: isize,
}

impl Run {
    /// Returns where the last block ends, if the run ascends from zero or above.
    pub fn end(&self) -> usize {
        self.offset as usize + (self.count - 1) * self.stride as usize + self.len
    }
}

impl Plan {
    pub const fn block(size: usize) -> Plan {
        Plan { offset: 0, size, shape: None }
    }

    #[inline(always)]
    pub fn is_contiguous(&self) -> bool {
        self.shape.is_none()
    }

    pub fn shifted(self, by: isize) -> Plan {
        Plan { offset: self.offset.wrapping_add(by), ..self }
    }

    /// Repeats the plan. The caller has checked that the total size fits.
    pub fn repeat(&self, count: usize, stride: isize) -> Plan {
        let size = self.size * count;
        match self.shape.as_deref() {
            _ if size == 0 => Plan::block(0),
            _ if count == 1 => self.clone(),
            None if stride == self.size as isize => Plan { size, ..self.clone() },
            Some(Shape::Repeat { stride: inner, item })
                if inner.checked_mul((self.size / item.size) as isize) == Some(stride) =>
            {
                Plan { size, ..self.clone() }
            }
            _ => Plan { offset: 0, size, shape: Some(Rc::new(Shape::Repeat { stride, item: self.clone() })) },
        }
    }

    pub fn sequence(plans: impl IntoIterator<Item = Plan>) -> Plan {
        let (mut parts, mut size) = (Vec::<(usize, Plan)>::new(), 0);
        for plan in plans.into_iter().filter(|plan| plan.size > 0) {
            let added = plan.size;
            match parts.last_mut() {
                Some((_, last)) if last.is_continued_by(&plan) => last.size += added,
                _ => parts.push((size, plan)),
            }
            size += added;
        }
        match &parts[..] {
            [] => Plan::block(0),
            [(_, only)] => only.clone(),
            _ => Plan { offset: 0, size, shape: Some(Rc::new(Shape::Sequence(parts))) },
        }
    }

    fn is_continued_by(&self, next: &Plan) -> bool {
        self.is_contiguous()
            && next.is_contiguous()
            && self.offset.wrapping_add_unsigned(self.size) == next.offset
    }

    /// Visits the given bytes of endless copies of this plan, `stride` apart.
    pub fn walk_copies(
        &self,
        origin: isize,
        stride: isize,
        bytes: Range<usize>,
        visit: &mut impl FnMut(Run),
    ) {
        let mut position = bytes.start;
        let (mut copy, mut within) = (position / self.size, position % self.size);
        while position < bytes.end {
            let (origin, left) =
                (origin.wrapping_add(stride.wrapping_mul(copy as isize)), bytes.end - position);
            if self.is_contiguous() && within == 0 && left >= self.size {
                let count = left / self.size;
                visit(Run { offset: origin.wrapping_add(self.offset), len: self.size, count, stride });
                position += count * self.size;
                copy += count;
            } else {
                let len = left.min(self.size - within);
                self.walk(origin, within..within + len, visit);
                (position, copy, within) = (position + len, copy + 1, 0);
            }
        }
    }

    #[inline(always)]
    fn walk(&self, origin: isize, bytes: Range<usize>, visit: &mut impl FnMut(Run)) {
        let origin = origin.wrapping_add(self.offset);
        match self.shape.as_deref() {
            None => visit(Run {
                offset: origin.wrapping_add_unsigned(bytes.start),
                len: bytes.len(),
                count: 1,
                stride: 0,
            }),
            Some(Shape::Repeat { stride, item }) => item.walk_copies(origin, *stride, bytes, visit),
            Some(Shape::Sequence(parts)) => walk_parts(parts, origin, bytes, visit),
        }
    }
}

fn walk_parts(parts: &[(usize, Plan)], origin: isize, bytes: Range<usize>, visit: &mut impl FnMut(Run)) {
    let first =
        if bytes.start == 0 { 0 } else { parts.partition_point(|(before, _)| *before <= bytes.start) - 1 };
    for (before, part) in parts[first..].iter().take_while(|(before, _)| *before < bytes.end) {
        part.walk(origin, bytes.start.saturating_sub(*before)..part.size.min(bytes.end - before), visit);
    }
}
