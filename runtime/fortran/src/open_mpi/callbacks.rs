//! The procedures whose callbacks get a handle, which must be Fortran's. The C library has private functions for them.

use std::ffi::{c_int, c_void};

use crate::Handle;

/// The kind of object that an error handler is for. The C library has the same list.
#[repr(C)]
enum Handled {
    Comm,
    File,
    Session,
    Window,
}

unsafe extern "C" {
    #[link_name = "weft_fortran_create_op"]
    pub fn op_create(function: *mut c_void, commutes: c_int, op: *mut Handle) -> c_int;
    fn weft_fortran_create_errhandler(
        handled: Handled,
        function: *mut c_void,
        errhandler: *mut Handle,
    ) -> c_int;
}

macro_rules! errhandlers {
    ($($name:ident: $handled:ident),*) => {$(
        pub unsafe fn $name(function: *mut c_void, errhandler: *mut Handle) -> c_int {
            // SAFETY: they are the caller's arguments.
            unsafe { weft_fortran_create_errhandler(Handled::$handled, function, errhandler) }
        }
    )*};
}

errhandlers!(
    comm_create_errhandler: Comm,
    file_create_errhandler: File,
    session_create_errhandler: Session,
    win_create_errhandler: Window
);
