//! Safe views of the caller's statuses, requests and weights, which bodies read and write in place.

use std::ffi::c_int;

use weft_core::{Rank, Result, Status, ensure};

use crate::argument::Arg;
use crate::constants::*;
use crate::encode;
use crate::raw::{Kind, RawHandle};

/// The layout of `MPI_Status`, and of both of Fortran's.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct RawStatus {
    #[cfg(abi = "mpich")]
    private: [u32; 2],
    pub source: c_int,
    pub tag: c_int,
    pub error: c_int,
    #[cfg(abi = "standard")]
    private: [u32; 5],
    #[cfg(abi = "open-mpi")]
    cancelled: c_int,
    /// The length in bytes. It is a `size_t` in C, but Fortran aligns it as an `int`.
    #[cfg(abi = "open-mpi")]
    bytes: [u8; 8],
}

impl RawStatus {
    #[inline(always)]
    pub fn set(&mut self, status: Status) {
        self.source = encode::rank_number(status.source);
        self.tag = status.tag.unwrap_or(MPI_ANY_TAG);
        self.set_private(status.bytes, status.cancelled);
    }

    pub fn get(&self) -> Status {
        let (bytes, cancelled) = self.private();
        Status { source: Rank::Of(self.source as u32), tag: Some(self.tag), bytes, cancelled }
    }
}

/// In these ABIs the private words hold 63 bits of length, around the flag, as MPICH's do.
#[cfg(not(abi = "open-mpi"))]
impl RawStatus {
    #[inline(always)]
    fn set_private(&mut self, bytes: usize, cancelled: bool) {
        self.private[0] = bytes as u32;
        self.private[1] = ((bytes >> 32) as u32) << 1 | u32::from(cancelled);
    }

    fn private(&self) -> (usize, bool) {
        ((self.private[1] as usize >> 1) << 32 | self.private[0] as usize, self.private[1] & 1 != 0)
    }
}

#[cfg(abi = "open-mpi")]
impl RawStatus {
    #[inline(always)]
    fn set_private(&mut self, bytes: usize, cancelled: bool) {
        (self.bytes, self.cancelled) = (bytes.to_ne_bytes(), cancelled.into());
    }

    fn private(&self) -> (usize, bool) {
        (usize::from_ne_bytes(self.bytes), self.cancelled != 0)
    }
}

/// An array of the caller's that may be absent.
#[derive(Clone, Copy)]
pub struct View<T> {
    array: Arg<*mut T>,
    len: usize,
}

impl<T: Copy> View<T> {
    /// # Safety
    /// Unless it is null, the pointer has `len` elements for the length of the call.
    #[inline(always)]
    pub unsafe fn new(array: Arg<*mut T>, len: usize) -> View<T> {
        View { array, len }
    }

    /// Fails if the array is absent.
    #[inline(always)]
    pub fn required(self, name: &str) -> Result<View<T>> {
        ensure!(!self.array.raw.is_null(), Arg, "{name} cannot be ignored in this call");
        Ok(self)
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn at(self, position: usize) -> Result<Arg<T>> {
        assert!(position < self.len);
        // SAFETY: the position is within the array.
        unsafe { self.array.load_at(position) }
    }

    /// Changes one element in place. It does nothing if the array is absent.
    #[inline(always)]
    pub fn update(self, position: usize, change: impl FnOnce(&mut T)) {
        assert!(position < self.len);
        if !self.array.raw.is_null() {
            // SAFETY: the position is within the array, and nothing else refers to it during `change`.
            change(unsafe { &mut *self.array.raw.add(position) });
        }
    }
}

pub type Statuses = View<RawStatus>;

impl Statuses {
    /// Fills in a status, but for its error field, as the standard asks.
    #[inline(always)]
    pub fn set(self, position: usize, status: Status) {
        self.update(position, |raw| raw.set(status));
    }

    pub fn get(self) -> Result<RawStatus> {
        Ok(self.at(0)?.raw)
    }
}

pub type Requests = View<RawHandle>;

impl Requests {
    #[inline(always)]
    pub fn handle(self, position: usize) -> Result<Arg<Handle>> {
        Ok(self.at(position)?.inward(Kind::Request))
    }

    #[inline(always)]
    pub fn clear(self, position: usize) {
        self.update(position, |raw| *raw = Kind::Request.raw(MPI_REQUEST_NULL));
    }
}

/// The integers at which `MPI_UNWEIGHTED` and `MPI_WEIGHTS_EMPTY` point in the MPICH ABI.
#[cfg(abi = "mpich")]
pub static WEIGHT_SENTINELS: [c_int; 2] = [0; 2];

/// The weights of a graph's edges, or `MPI_UNWEIGHTED`.
pub enum Weights {
    Unweighted,
    Given(View<c_int>),
}

impl Weights {
    pub fn write(&self, weights: &[i32]) {
        if let Weights::Given(view) = self {
            for (position, weight) in (0..view.len()).zip(weights) {
                view.update(position, |it| *it = *weight);
            }
        }
    }
}
