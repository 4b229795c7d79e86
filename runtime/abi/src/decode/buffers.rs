//! Decodes the caller's buffers. A collective's are decoded only on demand, since on some ranks they mean nothing.
//!
//! Every function here is `unsafe` for one reason: the arguments must describe memory as MPI requires of the call.

use std::ffi::{c_int, c_void};
use std::rc::Rc;

use weft_core::collective::Blocks;
use weft_core::datatype::Datatype;
use weft_core::request::Attachment;
use weft_core::{Error, Result, Span, ensure, error};

use super::{count, datatype, large_count, length};
use crate::argument::{Arg, Array};
use crate::constants::*;
use crate::gpu;
use crate::raw::{Kind, RawHandle};

type Base = Arg<*mut c_void>;

#[inline(always)]
pub(super) fn committed(argument: Arg<Handle>) -> Result<Rc<Datatype>> {
    let datatype = datatype(argument)?;
    ensure!(datatype.committed.get(), Type, "{} is not committed; call MPI_Type_commit first", {
        argument.name
    });
    Ok(datatype)
}

/// Makes the span of `count` elements at an offset from `base`. With no elements the type has no effect, and programs
/// pass anything.
#[inline(always)]
unsafe fn span_at(
    base: Base,
    offset: impl FnOnce(&Datatype) -> isize,
    count: usize,
    of: Arg<Handle>,
) -> Result<Span> {
    if count == 0 {
        return Ok(Span::EMPTY);
    }
    let datatype = committed(of)?;
    let offset = offset(&datatype);
    if (base.is(MPI_BOTTOM) || base.is(MPI_IN_PLACE))
        && let Some(error) = misplaced(base.name, base.raw, offset, &datatype)
    {
        return Err(error);
    }
    let start = base.raw.cast::<u8>().wrapping_offset(offset);
    // SAFETY: the caller vouches for the memory.
    let span = unsafe { Span::of_user(start, count, &datatype) };
    let span =
        span.ok_or_else(|| error!(Count, "{} would be longer than 63 bits can count", { base.name }))?;
    if gpu::is_worth_a_look(span.len())
        && let Some(device) = gpu::find_array(base.name, start.addr(), count, &datatype)?
    {
        // SAFETY: that is where it was found.
        return Ok(unsafe { span.on(device) });
    }
    Ok(span)
}

/// Returns the error for `MPI_IN_PLACE` where it is not allowed, or for `MPI_BOTTOM` without absolute addresses.
#[cold]
fn misplaced(name: &str, base: *mut c_void, offset: isize, datatype: &Datatype) -> Option<Error> {
    const FIRST_PAGE: usize = 4096;
    if !base.is_null() {
        return Some(error!(Buffer, "{name} cannot be MPI_IN_PLACE here"));
    }
    let is_absolute =
        datatype.size() == 0 || offset.wrapping_add(datatype.true_bounds().0) as usize >= FIRST_PAGE;
    (!is_absolute).then(|| error!(Buffer, "{name} is a null pointer"))
}

#[inline(always)]
pub unsafe fn data(base: Base, elements: Arg<impl Into<i64>>, of: Arg<Handle>) -> Result<Span> {
    // SAFETY: the same condition.
    unsafe { span_at(base, |_| 0, count(elements)?, of) }
}

pub unsafe fn partitioned(
    base: Base,
    partitions: Arg<c_int>,
    each: Arg<i64>,
    of: Arg<Handle>,
) -> Result<Span> {
    // SAFETY: the same condition.
    unsafe { span_at(base, |_| 0, length(partitions)?.saturating_mul(large_count(each)?), of) }
}

pub unsafe fn bytes(base: Base, size: Arg<impl Into<i64>>) -> Result<Span> {
    let size = length(size)?;
    if size > 0 {
        base.require()?;
    }
    // SAFETY: the caller vouches for the memory.
    let span = unsafe { Span::of_user_bytes(base.raw.cast(), size) };
    if gpu::is_worth_a_look(size)
        && let Some(device) = gpu::find(base.name, base.raw.addr()..base.raw.addr().saturating_add(size))?
    {
        // SAFETY: that is where it was found.
        return Ok(unsafe { span.on(device) });
    }
    Ok(span)
}

/// An address that is not read or written.
pub struct Location(*mut c_void);

pub unsafe fn buffer(base: Base) -> Result<Location> {
    Ok(Location(base.raw))
}

impl Location {
    pub fn address(&self) -> isize {
        self.0.expose_provenance() as isize
    }

    /// Frees memory of the C library's. Only `MPI_Free_mem` may call this.
    pub fn free(self) {
        // SAFETY: that call is given memory from `MPI_Alloc_mem`.
        unsafe { libc::free(self.0) }
    }
}

pub unsafe fn attached(base: Base, size: Arg<impl Into<i64>>) -> Result<Attachment> {
    if base.is(MPI_BUFFER_AUTOMATIC) {
        return Ok(Attachment::Automatic);
    }
    Ok(Attachment::Fixed { address: base.raw.expose_provenance(), size: length(size)? })
}

/// A buffer with its count and datatype, none of which has been checked yet.
#[derive(Clone, Copy)]
pub struct Operand {
    base: Base,
    count: Arg<i64>,
    datatype: Arg<Handle>,
}

#[inline(always)]
pub unsafe fn operand(base: Base, count: Arg<impl Into<i64>>, datatype: Arg<Handle>) -> Result<Operand> {
    Ok(Operand { base, count: Arg::new(count.name, count.raw.into()), datatype })
}

impl Operand {
    #[inline(always)]
    pub fn is_in_place(&self) -> bool {
        self.base.is(MPI_IN_PLACE)
    }

    pub fn has_base_of(&self, other: &Operand) -> bool {
        self.base.raw == other.base.raw
    }

    #[inline(always)]
    pub fn count(&self) -> Result<usize> {
        count(self.count)
    }

    #[inline(always)]
    pub fn datatype(&self) -> Result<Rc<Datatype>> {
        datatype(self.datatype)
    }

    #[inline(always)]
    pub fn span(&self) -> Result<Span> {
        self.span_of(self.count()?)
    }

    /// Decodes the buffer with another count, for the calls whose buffers hold more than one count's worth.
    #[inline(always)]
    pub fn span_of(&self, count: usize) -> Result<Span> {
        // SAFETY: whoever made this vouched for the memory.
        unsafe { span_at(self.base, |_| 0, count, self.datatype) }
    }
}

/// Decodes a buffer whose blocks have their own counts and follow one another.
pub unsafe fn shares<C: Into<i64> + Copy + 'static>(
    base: Base,
    counts: Arg<*mut C>,
    datatype: Arg<Handle>,
) -> Result<(Operand, Array<usize>)> {
    // SAFETY: the same condition.
    unsafe { Ok((operand(base, Arg::new(counts.name, 0), datatype)?, Array::new(counts, count))) }
}

/// A collective's buffer with a block for each rank, not yet checked. The blocks are alike, or each has its own
/// arguments.
pub enum UserBlocks {
    Even(Operand),
    Listed(Base, Box<dyn Fn(usize) -> Result<Span>>),
}

pub unsafe fn blocks(base: Base, count: Arg<impl Into<i64>>, datatype: Arg<Handle>) -> Result<UserBlocks> {
    // SAFETY: the same condition.
    unsafe { operand(base, count, datatype) }.map(UserBlocks::Even)
}

pub unsafe fn blocks_v<C: Into<i64> + Copy + 'static, D: Into<i64> + Copy + 'static>(
    base: Base,
    counts: Arg<*mut C>,
    places: Arg<*mut D>,
    of: Arg<Handle>,
) -> Result<UserBlocks> {
    // SAFETY: the arrays have an entry for each block, and the caller vouches for the memory that they describe.
    let block = move |position| unsafe {
        let place = places.load_at(position)?.raw.into() as isize;
        span_at(base, |datatype| place.wrapping_mul(datatype.extent()), count(counts.load_at(position)?)?, of)
    };
    Ok(UserBlocks::Listed(base, Box::new(block)))
}

pub unsafe fn blocks_w<C: Into<i64> + Copy + 'static, D: Into<i64> + Copy + 'static>(
    base: Base,
    counts: Arg<*mut C>,
    places: Arg<*mut D>,
    types: Arg<*mut RawHandle>,
) -> Result<UserBlocks> {
    // SAFETY: the arrays have an entry for each block, and the caller vouches for the memory that they describe.
    let block = move |position| unsafe {
        let place = places.load_at(position)?.raw.into() as isize;
        span_at(
            base,
            |_| place,
            count(counts.load_at(position)?)?,
            types.load_at(position)?.inward(Kind::Datatype),
        )
    };
    Ok(UserBlocks::Listed(base, Box::new(block)))
}

#[inline(never)]
fn listed(block: &dyn Fn(usize) -> Result<Span>, blocks: usize) -> Result<Vec<Span>> {
    (0..blocks).map(block).collect()
}

impl UserBlocks {
    pub fn is_in_place(&self) -> bool {
        let (UserBlocks::Even(Operand { base, .. }) | UserBlocks::Listed(base, _)) = self;
        base.is(MPI_IN_PLACE)
    }

    /// Checks and decodes that many blocks.
    #[inline(always)]
    pub fn resolve(&self, blocks: usize) -> Result<Blocks> {
        match self {
            UserBlocks::Even(operand) => {
                let all = operand.span_of(operand.count()?.saturating_mul(blocks))?;
                let len = all.len().checked_div(blocks).unwrap_or(0);
                Ok(Blocks::Even(all, len))
            }
            UserBlocks::Listed(_, block) => listed(block, blocks).map(Blocks::Listed),
        }
    }

    /// As [`Self::resolve`], but reads nothing on a rank where the buffer is not `used`.
    #[inline(always)]
    pub fn resolve_if(&self, used: bool, blocks: u32) -> Result<Blocks> {
        if used {
            self.resolve(blocks as usize)
        } else {
            Ok(Blocks::unused(matches!(self, UserBlocks::Even(_))))
        }
    }
}

/// Decodes the `int` that an agreement reads and writes.
#[cfg(not(abi = "standard"))]
pub unsafe fn vote(flag: Base) -> Result<Span> {
    // SAFETY: the caller vouches for it.
    unsafe { data(flag, Arg::new(flag.name, 1), Arg::new(flag.name, MPI_INT)) }
}
