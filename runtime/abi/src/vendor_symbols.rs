// The symbols that both MPICH's ABI and Open MPI's export beside their procedures.

// Draws the Fortran library's private functions out of the archive with the rest.
#[used]
static FORTRAN_SUPPORT: extern "C" fn(crate::fortran::Family, c_int, c_int, i64) -> c_int =
    crate::fortran::weft_fortran_set_attr;

// The Fortran library sets these to its own sentinels when it is loaded.
#[unsafe(no_mangle)]
pub static mut MPI_F_STATUS_IGNORE: usize = 0;
#[unsafe(no_mangle)]
pub static mut MPI_F_STATUSES_IGNORE: usize = 0;
#[unsafe(no_mangle)]
pub static mut MPI_F08_STATUS_IGNORE: usize = 0;
#[unsafe(no_mangle)]
pub static mut MPI_F08_STATUSES_IGNORE: usize = 0;

// The predefined callbacks of attributes, which each ABI exports under its own names.
unsafe extern "C" fn copy_attribute(
    _holder: Handle,
    _keyval: c_int,
    _state: *mut c_void,
    value: *mut c_void,
    copy: *mut *mut c_void,
    flag: *mut c_int,
) -> c_int {
    // SAFETY: a copy callback is given a place for the value and one for the flag.
    unsafe { (*copy, *flag) = (value, 1) };
    MPI_SUCCESS
}

unsafe extern "C" fn omit_attribute(_: Handle, _: c_int, _: usize, _: usize, _: usize, flag: *mut c_int) -> c_int {
    // SAFETY: a copy callback is given a place for the flag.
    unsafe { *flag = 0 };
    MPI_SUCCESS
}

extern "C" fn forget_attribute(_: Handle, _: c_int, _: usize, _: usize) -> c_int {
    MPI_SUCCESS
}

/// Raises the error of an extension that is exported but not implemented.
#[inline(never)]
fn absent(name: &'static str, subject: Subject) -> c_int {
    call(Access::Anytime, name, subject, || {
        Err(weft_core::error!(
            UnsupportedOperation,
            "Weft does not have this extension; set WEFT_PROGRAM_MPI=own to run the program on the MPI that it was \
             built with"
        ))
    })
}
