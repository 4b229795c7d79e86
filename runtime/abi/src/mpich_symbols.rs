// What the MPICH ABI exports beside its procedures. Each variable holds a pointer.

#[unsafe(no_mangle)]
pub static MPI_UNWEIGHTED: &c_int = &crate::views::WEIGHT_SENTINELS[0];
#[unsafe(no_mangle)]
pub static MPI_WEIGHTS_EMPTY: &c_int = &crate::views::WEIGHT_SENTINELS[1];
#[unsafe(no_mangle)]
pub static MPI_T_PVAR_ALL_HANDLES: usize = crate::tools::ALL_HANDLES;

// Draws the Fortran library's private functions out of the archive with the rest.
#[used]
static FORTRAN_SUPPORT: extern "C" fn(crate::fortran::Family, Handle, c_int, i64) -> c_int =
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

#[unsafe(no_mangle)]
pub unsafe extern "C" fn MPIR_Dup_fn(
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
