//! Fast paths for one-sided calls. On mapped memory those are a few loads and stores, far less than the decoding of
//! their arguments. These take the plainest such calls as they come. Each does nothing unless it returns `Some`, and
//! leaves every error to the full entry point.
//!
//! They are `unsafe` for one reason: the arguments must describe memory as MPI requires of the call.

use std::ffi::{c_int, c_void};

use weft_core::Span;
use weft_core::datatype::Datatype;
use weft_core::window::Window;

use crate::constants::*;
use crate::gpu;
use crate::handles::Object;

/// Returns a span over `len` bytes, unless the address is special or may be a GPU's.
#[inline(always)]
unsafe fn host_bytes(base: *mut c_void, len: usize) -> Option<Span> {
    let is_plain = !base.is_null() && base.addr() != MPI_IN_PLACE as usize && !gpu::is_worth_a_look(len);
    // SAFETY: the caller vouches for the memory.
    is_plain.then(|| unsafe { Span::of_user_bytes(base.cast(), len) })
}

/// Returns the origin's buffer, if it is one block and the target's is described alike.
#[inline(always)]
unsafe fn block(base: *mut c_void, origin: (i64, Handle), target: (i64, Handle)) -> Option<Span> {
    let count = usize::try_from(origin.0).ok().filter(|_| origin == target)?;
    let len = Datatype::peek(origin.1, |datatype| {
        (datatype.committed.get() && datatype.is_plain()).then(|| datatype.size().checked_mul(count))?
    })?;
    // SAFETY: the same condition.
    unsafe { host_bytes(base, len) }
}

macro_rules! transfer {
    ($name:ident, $near:ident) => {
        #[inline(always)]
        #[expect(clippy::too_many_arguments, reason = "they are MPI's")]
        pub unsafe fn $name(
            base: *mut c_void,
            count: impl Into<i64>,
            datatype: Handle,
            rank: c_int,
            displacement: i64,
            target_count: impl Into<i64>,
            target_datatype: Handle,
            window: Handle,
        ) -> Option<()> {
            let origin = (count.into(), datatype);
            let target = (target_count.into(), target_datatype);
            // SAFETY: the same condition.
            let local = unsafe { block(base, origin, target) }?;
            Window::peek(
                window,
                #[inline(always)]
                |window| window.$near(rank as u32, displacement as isize, &local),
            )
        }
    };
}

transfer!(put, put_near);
transfer!(get, get_near);

#[inline(always)]
pub unsafe fn fetch_and_op(
    amount: *mut c_void,
    result: *mut c_void,
    datatype: Handle,
    rank: c_int,
    displacement: i64,
    op: Handle,
    window: Handle,
) -> Option<()> {
    let len = Datatype::peek(datatype, |datatype| datatype.integer_size()).filter(|_| op == MPI_SUM)?;
    // SAFETY: the same condition.
    let (amount, result) = unsafe { (host_bytes(amount, len)?, host_bytes(result, len)?) };
    Window::peek(
        window,
        #[inline(always)]
        |window| window.add_near(rank as u32, displacement as isize, &amount, &result),
    )
}

#[inline(always)]
pub fn win_flush(rank: c_int, window: Handle) -> Option<()> {
    Window::peek(
        window,
        #[inline(always)]
        |window| window.flush_near(rank as u32),
    )
}
