//! Converts Open MPI's handles, which are pointers. A predefined one is the address of an exported object, which the
//! loader may have copied into the program. Any other is twice the handle plus one, which no object's address is.
//!
//! An address is looked up and never read, since programs pass anything for an argument that has no effect.

use std::ptr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::{Kind, NO_HANDLE};
use crate::constants::*;

/// An exported object that stands for a predefined handle. It begins with that handle, which the Fortran library reads.
#[repr(C, align(8))]
pub struct Predefined<Padding>(pub Handle, pub Padding);

// Defines the objects, their list `OBJECTS`, and `object_of`.
include!(concat!(env!("OUT_DIR"), "/predefined_objects.rs"));

/// A hash table, with open addressing, of the objects that calls have named: each word has an address, a kind and a
/// handle.
/// There are far more places than objects, so a search always ends.
static SEEN: [AtomicUsize; 512] = [const { AtomicUsize::new(0) }; _];
const HANDLE_BITS: u32 = 8;

/// Hashes an address. No two objects begin within 256 bytes.
#[inline(always)]
fn first_place(address: usize) -> usize {
    (address >> 8) % SEEN.len()
}

impl Kind {
    #[inline(always)]
    fn key(self, address: usize) -> usize {
        address << 16 | (self as usize) << HANDLE_BITS
    }

    #[inline(always)]
    pub fn inward(self, raw: isize) -> Handle {
        if raw & 1 != 0 {
            return (raw >> 1) as Handle;
        }
        let address = raw as usize;
        let rest = SEEN[first_place(address)].load(Relaxed) ^ self.key(address);
        if rest >> HANDLE_BITS == 0 { rest as Handle } else { self.search(address) }
    }

    /// Probes further, and enters an object that is not yet in the table. Two threads may fill one place at once. The
    /// loser's object is then entered again by its next call.
    #[cold]
    #[inline(never)]
    fn search(self, address: usize) -> Handle {
        for place in SEEN[first_place(address)..].iter().chain(&SEEN) {
            let word = place.load(Relaxed);
            let rest = word ^ self.key(address);
            if rest >> HANDLE_BITS == 0 {
                return rest as Handle;
            }
            if word == 0 {
                let found =
                    OBJECTS.iter().find(|(kind, it)| *kind == self && ptr::from_ref(*it).addr() == address);
                let Some((_, handle)) = found else { break };
                place.store(self.key(address) | **handle as usize, Relaxed);
                return **handle;
            }
        }
        NO_HANDLE
    }

    #[inline(always)]
    pub fn outward(self, handle: Handle) -> isize {
        match object_of(self, handle) {
            Some(object) => ptr::from_ref(object).expose_provenance() as isize,
            None => (handle as isize) << 1 | 1,
        }
    }
}
