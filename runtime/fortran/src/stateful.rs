//! The procedures that keep a word for Fortran. C sees an attribute that Fortran set as a pointer to an
//! integer, and callbacks get their words by reference, so the C library has private functions for these.

use std::ffi::{c_int, c_void};
use std::mem;

use crate::constants::MPI_SUCCESS;
use crate::sentinels::{self, RawStatus};
use crate::{Handle, entry_points};

/// What a key belongs to. The C library has the same list.
#[repr(C)]
enum Holder {
    Comm,
    Datatype,
}

unsafe extern "C" {
    fn weft_fortran_create_keyval(
        holder: Holder,
        word_size: usize,
        copy: *mut c_void,
        delete: *mut c_void,
        keyval: *mut c_int,
        state: i64,
    ) -> c_int;
    fn weft_fortran_set_attr(
        holder: Holder,
        word_size: usize,
        object: Handle,
        keyval: c_int,
        value: i64,
    ) -> c_int;
    fn weft_fortran_get_attr(
        holder: Holder,
        word_size: usize,
        object: Handle,
        keyval: c_int,
        value: *mut c_void,
        flag: *mut c_int,
    ) -> c_int;
}

/// `Word` is an address-sized integer, or a default one in the procedures of MPI 1.
macro_rules! attributes {
    ($holder:expr, $create_keyval:ident, $set_attr:ident, $get_attr:ident) => {
        pub unsafe fn $create_keyval<Word: Copy + Into<i64>>(
            copy: *mut c_void,
            delete: *mut c_void,
            keyval: *mut c_int,
            state: *mut Word,
        ) -> c_int {
            // SAFETY: they are the caller's arguments.
            unsafe {
                weft_fortran_create_keyval($holder, size_of::<Word>(), copy, delete, keyval, (*state).into())
            }
        }

        pub unsafe fn $set_attr<Word: Copy + Into<i64>>(
            object: Handle,
            keyval: c_int,
            value: *mut Word,
        ) -> c_int {
            // SAFETY: they are the caller's arguments.
            unsafe { weft_fortran_set_attr($holder, size_of::<Word>(), object, keyval, (*value).into()) }
        }

        pub unsafe fn $get_attr<Word>(
            object: Handle,
            keyval: c_int,
            value: *mut Word,
            flag: *mut c_int,
        ) -> c_int {
            // SAFETY: they are the caller's arguments.
            unsafe { weft_fortran_get_attr($holder, size_of::<Word>(), object, keyval, value.cast(), flag) }
        }
    };
}

attributes!(Holder::Comm, comm_create_keyval, comm_set_attr, comm_get_attr);
attributes!(Holder::Datatype, type_create_keyval, type_set_attr, type_get_attr);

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
        let (query, free, cancel) =
            (on_query as *mut c_void, on_free as *mut c_void, on_cancel as *mut c_void);
        let code = entry_points::MPI_Grequest_start(query, free, cancel, callbacks.cast(), request);
        if code != MPI_SUCCESS {
            drop(Box::from_raw(callbacks));
        }
        code
    }
}

/// Some callbacks never set `ierror`.
fn with_ierror(callback: impl FnOnce(&mut c_int)) -> c_int {
    let mut ierror = MPI_SUCCESS;
    callback(&mut ierror);
    ierror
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
