//! `MPI_Register_datarep`. Fortran's callbacks take their arguments by reference and return through the last.

use std::ffi::{c_char, c_int, c_void};
use std::{mem, ptr};

use crate::constants::MPI_SUCCESS;
use crate::family::handles;
use crate::integers::with_ierror;
use crate::{Handle, c};

type Pointer = *mut c_void;
type Convert<Count> =
    unsafe extern "C" fn(Pointer, &mut c_int, &mut Count, Pointer, &mut i64, &mut i64, &mut c_int);
type Measure = unsafe extern "C" fn(&mut c_int, *mut i64, &mut i64, &mut c_int);
type Register = unsafe extern "C" fn(*mut c_char, Pointer, Pointer, Pointer, Pointer) -> c_int;

/// The subroutines and state of one representation. They live as long as the process, as it does.
struct Callbacks {
    /// The conversions for reading and for writing.
    convert: [Pointer; 2],
    measure: Pointer,
    state: i64,
}

/// Returns whether a subroutine is `MPI_CONVERSION_FN_NULL`. A program that is not position-independent has addresses
/// of its own for the library's procedures.
fn is_null_conversion(function: Pointer) -> bool {
    unsafe extern "C" {
        /// Only its address is used, which is that of all its spellings inside this library.
        fn pmpi_conversion_fn_null_();
    }
    // SAFETY: each name is a string.
    let named = |name: &std::ffi::CStr| unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) } == function;
    let plain = [c"mpi_conversion_fn_null", c"mpi_conversion_fn_null_", c"mpi_conversion_fn_null__"];
    let large = [c"mpi_conversion_fn_null_c", c"mpi_conversion_fn_null_c_", c"mpi_conversion_fn_null_c__"];
    let others = [
        c"MPI_CONVERSION_FN_NULL",
        c"__mpi_f08_callbacks_MOD_mpi_conversion_fn_null",
        c"__mpi_f08_callbacks_MOD_mpi_conversion_fn_null_c",
    ];
    [plain, large, others].into_iter().flatten().any(named) || function == pmpi_conversion_fn_null_ as Pointer
}

unsafe extern "C" fn on_convert<Count, const WHICH: usize>(
    buffer: Pointer,
    datatype: Handle,
    mut count: Count,
    stored: Pointer,
    mut position: i64,
    callbacks: &Callbacks,
) -> c_int {
    let mut state = callbacks.state;
    // SAFETY: it is the program's subroutine, which has these arguments.
    with_ierror(|ierror| unsafe {
        let user = mem::transmute::<Pointer, Convert<Count>>(callbacks.convert[WHICH]);
        user(buffer, &mut handles::from_c(datatype), &mut count, stored, &mut position, &mut state, ierror);
    })
}

unsafe extern "C" fn on_measure(datatype: Handle, extent: *mut i64, callbacks: &Callbacks) -> c_int {
    // SAFETY: it is the program's subroutine, which has these arguments.
    with_ierror(|ierror| unsafe {
        let user = mem::transmute::<Pointer, Measure>(callbacks.measure);
        user(&mut handles::from_c(datatype), extent, &mut { callbacks.state }, ierror);
    })
}

unsafe fn register<Count>(in_c: Register, name: *mut c_char, callbacks: Callbacks) -> c_int {
    let relays = [on_convert::<Count, 0> as Pointer, on_convert::<Count, 1> as Pointer];
    let [read, write] = [0, 1].map(|which| {
        if is_null_conversion(callbacks.convert[which]) { ptr::null_mut() } else { relays[which] }
    });
    let callbacks = Box::into_raw(Box::new(callbacks));
    // SAFETY: the relays have C's types and get the box, which is freed only if C does not keep it.
    unsafe {
        let code = in_c(name, read, write, on_measure as Pointer, callbacks.cast());
        if code != MPI_SUCCESS {
            drop(Box::from_raw(callbacks));
        }
        code
    }
}

macro_rules! forms {
    ($($name:ident: $count:ty, $in_c:ident;)*) => {$(
        pub unsafe fn $name(name: *mut c_char, read: Pointer, write: Pointer, measure: Pointer, state: *mut i64) -> c_int {
            // SAFETY: they are the caller's arguments.
            unsafe {
                let callbacks = Callbacks { convert: [read, write], measure, state: state.read_unaligned() };
                register::<$count>(c::$in_c, name, callbacks)
            }
        }
    )*};
}

forms! {
    register_datarep: c_int, MPI_Register_datarep;
}
#[cfg(not(feature = "open-mpi"))]
forms! {
    register_datarep_c: i64, MPI_Register_datarep_c;
}
