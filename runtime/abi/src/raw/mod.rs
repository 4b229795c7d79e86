//! Converts handles to and from the form in which C holds them. Inside the edge a handle is an `int` in every ABI, the
//! one that Fortran has too.

use crate::argument::Arg;
use crate::constants::Handle;

#[cfg(abi = "open-mpi")]
mod addresses;

/// A handle in C. `MPI_File` is an `isize` even where this type is not.
#[cfg(abi = "mpich")]
pub type RawHandle = Handle;
#[cfg(not(abi = "mpich"))]
pub type RawHandle = isize;

/// The handle that stands for a word which is no handle at all.
pub const NO_HANDLE: Handle = -1;

/// A kind of handle. Open MPI numbers each kind of predefined handle from zero, so a conversion must know which it has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Comm = 1,
    Datatype,
    Errhandler,
    File,
    Group,
    Info,
    Message,
    Op,
    Request,
    Session,
    Win,
}

#[cfg(not(abi = "open-mpi"))]
impl Kind {
    #[inline(always)]
    pub fn inward(self, raw: isize) -> Handle {
        if raw as Handle as isize == raw { raw as Handle } else { NO_HANDLE }
    }

    #[inline(always)]
    pub fn outward(self, handle: Handle) -> isize {
        handle as isize
    }
}

impl Kind {
    /// Returns C's form of a handle, for any kind but a file.
    #[inline(always)]
    pub fn raw(self, handle: Handle) -> RawHandle {
        self.outward(handle) as RawHandle
    }
}

/// A C type in which handles are passed.
pub trait Word {
    fn widen(self) -> isize;
}

impl Word for Handle {
    #[inline(always)]
    fn widen(self) -> isize {
        self as isize
    }
}

impl Word for isize {
    #[inline(always)]
    fn widen(self) -> isize {
        self
    }
}

impl<T: Word> Arg<T> {
    /// Converts an argument from C's form of a handle to the edge's.
    #[inline(always)]
    pub fn inward(self, kind: Kind) -> Arg<Handle> {
        Arg::new(self.name, kind.inward(self.raw.widen()))
    }
}
