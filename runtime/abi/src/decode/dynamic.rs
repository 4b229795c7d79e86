//! Decodes the arguments that only the root may look at, since on other ranks they can be anything.

use std::ffi::{c_char, c_int};
use std::rc::Rc;

use weft_core::{Info, Result};

use super::{info_or_null, string};
use crate::argument::{Arg, Array};
use crate::constants::Handle;
use crate::views::View;

/// An argument that is read only when this closure is called.
pub type AtRoot<T> = Box<dyn FnOnce() -> Result<T>>;
pub type Words = Vec<Vec<u8>>;

pub fn roots_info(argument: Arg<Handle>) -> Result<AtRoot<Option<Rc<Info>>>> {
    Ok(Box::new(move || info_or_null(argument)))
}

/// # Safety
/// As for [`string`], if the result is called.
pub unsafe fn roots_string(argument: Arg<*mut c_char>) -> Result<AtRoot<Vec<u8>>> {
    // SAFETY: the same condition.
    Ok(Box::new(move || unsafe { string(argument) }.map(Vec::from)))
}

/// # Safety
/// The pointer is null, or to strings and then a null pointer.
unsafe fn words(list: Arg<*mut *mut c_char>) -> Result<Words> {
    // SAFETY: reading stops at the null pointer.
    let items =
        (0..).map_while(|position| unsafe { list.load_at(position) }.ok().filter(|it| !it.raw.is_null()));
    // SAFETY: each is a string.
    items.map(|item| unsafe { string(item) }.map(Vec::from)).collect()
}

/// # Safety
/// As for [`words`], if the result is called.
pub unsafe fn argument_list(list: Arg<*mut *mut c_char>, _: usize) -> Result<AtRoot<Words>> {
    // SAFETY: the same condition.
    Ok(Box::new(move || unsafe { words(list) }))
}

/// # Safety
/// As for [`Array::new`], with each element as for [`words`].
pub unsafe fn argument_lists(lists: Arg<*mut *mut *mut c_char>, _: usize) -> Result<Option<Array<Words>>> {
    // SAFETY: the same conditions.
    Ok((!lists.raw.is_null()).then(|| unsafe { Array::new(lists, |list| words(list)) }))
}

/// # Safety
/// As for [`Array::new`], with each element as for [`string`].
pub unsafe fn commands(list: Arg<*mut *mut c_char>, _: usize) -> Result<Array<Vec<u8>>> {
    // SAFETY: the same conditions.
    Ok(unsafe { Array::new(list, |command| string(command).map(Vec::from)) })
}

/// # Safety
/// The pointer is null, or has an element for each process that is asked for.
pub unsafe fn error_codes(codes: Arg<*mut c_int>, len: usize) -> Result<View<c_int>> {
    // SAFETY: bodies write no more than that.
    Ok(unsafe { View::new(codes, len) })
}
