//! The arrays of strings that the spawning calls take. A list of arguments ends at its first blank string.

use std::ffi::{c_char, c_int};
use std::ptr;

use crate::family::handles;
use crate::{Handle, sentinels, strings};

unsafe extern "C" {
    fn PMPI_Comm_rank(comm: Handle, rank: *mut c_int) -> c_int;
}

/// C's form of an array, which owns what its elements point to. An empty one is the null pointer.
pub struct Pointers<Owner, Pointee> {
    _owners: Vec<Owner>,
    pointers: Vec<*mut Pointee>,
}

type Words = Pointers<Vec<c_char>, c_char>;

impl<Owner, Pointee> Pointers<Owner, Pointee> {
    fn new(owners: impl Iterator<Item = Owner>, address: fn(&mut Owner) -> *mut Pointee) -> Self {
        let mut owners: Vec<_> = owners.collect();
        let pointers = owners.iter_mut().map(address).chain([ptr::null_mut()]).collect();
        Pointers { _owners: owners, pointers }
    }

    pub fn pointer(&mut self) -> *mut *mut Pointee {
        if self.pointers.len() == 1 { ptr::null_mut() } else { self.pointers.as_mut_ptr() }
    }
}

/// Returns how many commands this rank may read. Only the root's are significant.
pub fn significant(count: c_int, root: c_int, comm: c_int) -> usize {
    let mut rank = -1;
    // SAFETY: `rank` is a valid place for the result.
    unsafe { PMPI_Comm_rank(handles::to_c(comm), &mut rank) };
    usize::try_from(count).ok().filter(|_| rank == root).unwrap_or(0)
}

/// Converts every `step`th string from `first`.
unsafe fn every(first: *const c_char, length: usize, step: usize) -> impl Iterator<Item = Vec<c_char>> {
    // SAFETY: the caller takes no more than the array has.
    (0..).map(move |at| unsafe { strings::input(first.add(at * step * length), length, true) })
}

fn until_blank(words: impl Iterator<Item = Vec<c_char>>) -> Words {
    Words::new(words.take_while(|word| word.len() > 1), |word| word.as_mut_ptr())
}

pub unsafe fn commands(array: *const c_char, length: usize, count: usize) -> Words {
    // SAFETY: the array has `count` strings.
    Words::new(unsafe { every(array, length, 1) }.take(count), |word| word.as_mut_ptr())
}

pub unsafe fn argument_list(array: *const c_char, length: usize, count: usize) -> Words {
    let most = if count == 0 || sentinels::is_no_arguments(array) { 0 } else { usize::MAX };
    // SAFETY: the array has a blank string.
    until_blank(unsafe { every(array, length, 1) }.take(most))
}

/// Converts several commands' arguments. Each command's are a row, and Fortran stores by columns.
pub unsafe fn argument_lists(
    array: *const c_char,
    length: usize,
    count: usize,
) -> Pointers<Words, *mut c_char> {
    let rows = if sentinels::is_no_arguments(array) { 0 } else { count };
    // SAFETY: the array has `count` rows, each with a blank string.
    let row = |row: usize| until_blank(unsafe { every(array.add(row * length), length, count) });
    Pointers::new((0..rows).map(row), Words::pointer)
}
