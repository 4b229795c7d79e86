//! Passes buffers that come with descriptors. A contiguous one goes straight to C. For any other, C gets a packed copy,
//! which is how the standard defines the meaning of its count and datatype.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::{ptr, slice};

use super::compilers::oldest_gfortran;
use crate::Handle;
use crate::constants::{MPI_COMM_NULL, MPI_SUCCESS};
use crate::descriptor::{Descriptor, Section};

/// What a call does with a buffer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    Read,
    Written,
    /// Only the address of its first element matters.
    Address,
    /// MPI reads or writes it at times that a copy cannot follow.
    Lent,
}

/// A change in a watched request. The C library has the same list.
#[repr(C)]
#[allow(dead_code, reason = "the C library makes the values")]
enum Event {
    Starting,
    Complete,
    Freed,
}

unsafe extern "C" {
    fn weft_fortran_watch(
        request: Handle,
        watcher: unsafe extern "C" fn(*mut c_void, Event),
        state: *mut c_void,
    );
    fn weft_fortran_refuse_section(function: *const c_char, subject: Handle) -> c_int;
    fn weft_fortran_settle(subject: Handle);
}

/// Runs `body` with the addresses of the buffers' data. The copies of a call that makes a request follow it, and
/// any other operation on a window is completed at once. `subject` is the call's communicator or window.
#[inline(always)]
pub unsafe fn call<const N: usize>(
    function: &'static CStr,
    subject: Option<Handle>,
    buffers: [(*mut c_void, Use); N],
    request: Option<*mut Handle>,
    body: impl Fn([*mut c_void; N]) -> c_int,
) -> c_int {
    let mut addresses = [ptr::null_mut(); N];
    let mut has_gaps = false;
    for (address, (descriptor, usage)) in addresses.iter_mut().zip(buffers) {
        // SAFETY: the compiler passed descriptors.
        let descriptor = unsafe { Descriptor::read(descriptor, oldest_gfortran) };
        *address = descriptor.base.cast();
        has_gaps |= usage != Use::Address && !descriptor.is_contiguous();
    }
    if !has_gaps {
        return body(addresses);
    }
    // SAFETY: the compiler passed descriptors, and their arrays outlive the operation.
    unsafe {
        let Some(copies) = Copies::of(&buffers, &mut addresses, request.is_some()) else {
            return weft_fortran_refuse_section(function.as_ptr(), subject.unwrap_or(MPI_COMM_NULL));
        };
        let code = body(addresses);
        if let (Some(subject), None) = (subject, request) {
            weft_fortran_settle(subject);
        }
        copies.finish(request.filter(|_| code == MPI_SUCCESS).map(|request| *request));
        code
    }
}

/// The packed copies of one call's buffers.
struct Copies(Vec<Packed>);

struct Packed {
    section: Section,
    /// The packed elements, aligned for every type.
    bytes: Vec<u128>,
    is_written: bool,
    /// The first contents of `bytes`. While a request is active the program may change the elements that it leaves
    /// alone, so those must not be copied back.
    gathered: Option<Vec<u8>>,
}

impl Copies {
    /// Redirects `addresses` to copies of the arrays that the descriptors in `buffers` describe.
    /// Fails if a buffer needs a copy and cannot have one.
    #[cold]
    unsafe fn of(
        buffers: &[(*mut c_void, Use)],
        addresses: &mut [*mut c_void],
        outlive: bool,
    ) -> Option<Self> {
        let mut copies = Copies(Vec::new());
        for (&(descriptor, usage), address) in buffers.iter().zip(addresses) {
            // SAFETY: the caller's condition.
            let descriptor = unsafe { Descriptor::read(descriptor, oldest_gfortran) };
            let Some(section) = descriptor.section() else { continue };
            if usage == Use::Lent {
                return None;
            }
            let mut bytes = vec![0; section.size().div_ceil(size_of::<u128>())];
            *address = bytes.as_mut_ptr().cast();
            let is_written = usage == Use::Written;
            copies.0.push(Packed {
                section,
                bytes,
                is_written,
                gathered: (is_written && outlive).then(Vec::new),
            });
        }
        // SAFETY: the caller's arrays are alive.
        unsafe { copies.gather() };
        Some(copies)
    }

    #[cold]
    unsafe fn finish(mut self, request: Option<Handle>) {
        // SAFETY: the caller's arrays are alive, and `watch` takes the box back.
        unsafe {
            match request {
                Some(request) => weft_fortran_watch(request, watch, Box::into_raw(Box::new(self)).cast()),
                None => self.scatter(),
            }
        }
    }

    unsafe fn gather(&mut self) {
        for packed in &mut self.0 {
            // SAFETY: `bytes` has the section's size.
            unsafe { packed.section.gather(packed.bytes.as_mut_ptr().cast()) };
            packed.remember();
        }
    }

    unsafe fn scatter(&mut self) {
        for packed in self.0.iter_mut().filter(|packed| packed.is_written) {
            // SAFETY: `bytes` has the section's size.
            unsafe { packed.section.scatter(packed.bytes.as_ptr().cast(), packed.gathered.as_deref()) };
            packed.remember();
        }
    }
}

impl Packed {
    fn remember(&mut self) {
        if let Some(gathered) = &mut self.gathered {
            // SAFETY: `bytes` has the section's size.
            unsafe { slice::from_raw_parts(self.bytes.as_ptr().cast(), self.section.size()) }
                .clone_into(gathered);
        }
    }
}

unsafe extern "C" fn watch(state: *mut c_void, event: Event) {
    let copies = state.cast::<Copies>();
    // SAFETY: it is the box that `finish` gave away, and `Freed` comes once and last.
    unsafe {
        match event {
            Event::Starting => (*copies).gather(),
            Event::Complete => (*copies).scatter(),
            Event::Freed => drop(Box::from_raw(copies)),
        }
    }
}
