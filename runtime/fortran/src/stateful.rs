//! The procedures that keep a word for Fortran. C sees an attribute that Fortran set as a pointer to an
//! integer, and callbacks get their words by reference, so the C library has private functions for these.

use std::ffi::{c_int, c_void};
use std::mem;

use crate::constants::MPI_SUCCESS;
pub use crate::conversions::*;
use crate::family::handles;
use crate::integers::with_ierror;
use crate::{Handle, RawStatus, c, sentinels};

/// A family of attribute procedures. The C library has the same list.
#[repr(C)]
enum Family {
    Comm,
    Datatype,
    Deprecated,
    Window,
}

unsafe extern "C" {
    fn weft_fortran_create_keyval(
        family: Family,
        copy: *mut c_void,
        delete: *mut c_void,
        keyval: *mut c_int,
        state: i64,
    ) -> c_int;
    fn weft_fortran_set_attr(family: Family, holder: c_int, keyval: c_int, value: i64) -> c_int;
    fn weft_fortran_get_attr(
        family: Family,
        holder: c_int,
        keyval: c_int,
        value: &mut i64,
        flag: *mut c_int,
    ) -> c_int;
}

/// Defines one family's procedures. A word is an address-sized integer, or a default one in the procedures of MPI 1.
macro_rules! attributes {
    ($family:expr, $word:ty, $create:ident, $set:ident, $get:ident) => {
        pub unsafe fn $create(
            copy: *mut c_void,
            delete: *mut c_void,
            keyval: *mut c_int,
            state: *mut $word,
        ) -> c_int {
            // SAFETY: they are the caller's arguments. Old programs pass a default 0 for an address-sized state.
            unsafe {
                weft_fortran_create_keyval($family, copy, delete, keyval, state.read_unaligned().into())
            }
        }

        pub unsafe fn $set(holder: Handle, keyval: c_int, value: *mut $word) -> c_int {
            // SAFETY: they are the caller's arguments.
            unsafe {
                weft_fortran_set_attr($family, handles::from_c(holder), keyval, value.read_unaligned().into())
            }
        }

        pub unsafe fn $get(holder: Handle, keyval: c_int, value: *mut $word, flag: *mut c_int) -> c_int {
            let mut word = 0;
            // SAFETY: they are the caller's arguments.
            unsafe {
                let code = weft_fortran_get_attr($family, handles::from_c(holder), keyval, &mut word, flag);
                if code == MPI_SUCCESS && *flag != 0 {
                    value.write_unaligned(word as $word);
                }
                code
            }
        }
    };
}

attributes!(Family::Comm, i64, comm_create_keyval, comm_set_attr, comm_get_attr);
attributes!(Family::Datatype, i64, type_create_keyval, type_set_attr, type_get_attr);
attributes!(Family::Window, i64, win_create_keyval, win_set_attr, win_get_attr);
attributes!(Family::Deprecated, c_int, keyval_create, attr_put, attr_get);

/// The subroutines and state of a generalized request.
#[derive(Clone, Copy)]
struct Generalized {
    query: unsafe extern "C" fn(*mut i64, *mut RawStatus, &mut c_int),
    free: unsafe extern "C" fn(*mut i64, &mut c_int),
    cancel: unsafe extern "C" fn(*mut i64, &mut c_int, &mut c_int),
    /// The caller's own variable, as in MPICH and Open MPI: programs watch what the callbacks do to it.
    state: *mut i64,
}

pub unsafe fn grequest_start(
    query: *mut c_void,
    free: *mut c_void,
    cancel: *mut c_void,
    state: *mut i64,
    request: *mut Handle,
) -> c_int {
    // SAFETY: the three are subroutines with those arguments, and the box is freed once, here or by `on_free`.
    unsafe {
        #[allow(clippy::missing_transmute_annotations, reason = "the fields name the types")]
        let callbacks = Generalized {
            query: mem::transmute(query),
            free: mem::transmute(free),
            cancel: mem::transmute(cancel),
            state,
        };
        let callbacks = Box::into_raw(Box::new(callbacks));
        let query = on_query as *mut c_void;
        let free = on_free as *mut c_void;
        let cancel = on_cancel as *mut c_void;
        let code = c::MPI_Grequest_start(query, free, cancel, callbacks.cast(), request);
        if code != MPI_SUCCESS {
            drop(Box::from_raw(callbacks));
        }
        code
    }
}

unsafe extern "C" fn on_query(callbacks: *mut Generalized, status: *mut RawStatus) -> c_int {
    let status = sentinels::status_for_fortran(status);
    // SAFETY: it is the box that `grequest_start` made.
    with_ierror(|ierror| unsafe { ((*callbacks).query)((*callbacks).state, status, ierror) })
}

unsafe extern "C" fn on_cancel(callbacks: *mut Generalized, complete: c_int) -> c_int {
    let mut complete = c_int::from(complete != 0);
    // SAFETY: it is the box that `grequest_start` made.
    with_ierror(|ierror| unsafe { ((*callbacks).cancel)((*callbacks).state, &mut complete, ierror) })
}

unsafe extern "C" fn on_free(callbacks: Box<Generalized>) -> c_int {
    // SAFETY: it is the program's subroutine, with the program's variable.
    with_ierror(|ierror| unsafe { (callbacks.free)(callbacks.state, ierror) })
}
