//! Converts handles. C accepts twice Fortran's integer plus one for any object. It returns that too, unless the object
//! is predefined: then it returns the address of a variable that begins with the integer.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::ptr;

use crate::Handle;
use crate::constants::LAST_PREDEFINED_DATATYPE;

#[inline(always)]
pub fn to_c(handle: c_int) -> Handle {
    (handle as Handle) << 1 | 1
}

/// Converts a handle to Fortran's. It must have come from C or from `to_c`.
#[inline(always)]
pub unsafe fn from_c(handle: Handle) -> c_int {
    // SAFETY: an even handle is a predefined object's address.
    if handle & 1 == 1 { (handle >> 1) as c_int } else { unsafe { *(handle as *const c_int) } }
}

#[inline(always)]
pub fn is_predefined(datatype: c_int) -> bool {
    datatype <= LAST_PREDEFINED_DATATYPE
}

/// The number of handles that need no allocation. It is enough for an exchange with the 26 neighbours in a grid.
const INLINE: usize = 64;

/// C's form of an array of handles. It must not move between `load` and `store`.
pub struct Array {
    inline: [MaybeUninit<Handle>; INLINE],
    spilled: Vec<Handle>,
    first: *mut Handle,
    count: usize,
}

impl Array {
    #[inline(always)]
    pub fn new() -> Array {
        Array {
            inline: [MaybeUninit::uninit(); INLINE],
            spilled: Vec::new(),
            first: ptr::null_mut(),
            count: 0,
        }
    }

    /// Converts Fortran's handles, and returns C's array. A negative count is left for C to report.
    #[inline]
    pub unsafe fn load(&mut self, handles: *const c_int, count: c_int) -> *mut Handle {
        self.count = usize::try_from(count).unwrap_or(0);
        self.first = self.inline.as_mut_ptr().cast();
        if self.count > INLINE {
            self.spilled.reserve_exact(self.count);
            self.first = self.spilled.as_mut_ptr();
        }
        for at in 0..self.count {
            // SAFETY: both arrays have room for `count` elements.
            unsafe { self.first.add(at).write(to_c(*handles.add(at))) };
        }
        self.first
    }

    #[inline]
    pub unsafe fn store(&self, handles: *mut c_int) {
        for at in 0..self.count {
            // SAFETY: it is the array that was loaded, and C has left or written a handle in each element.
            unsafe { *handles.add(at) = from_c(*self.first.add(at)) };
        }
    }
}
