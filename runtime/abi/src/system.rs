//! Access to the C library, and to the variant's C file.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{fmt, ptr};

use weft_transport::Driver;

unsafe extern "C" {
    static weft_variant_name: c_char;
    /// The value of `.TRUE.` in the variant's Fortran compiler.
    pub safe static weft_variant_fortran_true: i8;
    static weft_variant_transports: *const c_void;
}

pub fn variant_name() -> String {
    // SAFETY: the variant's C file defines it as a string.
    unsafe { CStr::from_ptr(&raw const weft_variant_name) }.to_string_lossy().into()
}

pub fn variant_transports() -> Vec<&'static Driver> {
    // SAFETY: the variant's C file defines it as an array of drivers' addresses that ends with a null one.
    (0..)
        .map_while(|position| unsafe {
            (&raw const weft_variant_transports).add(position).read().cast::<Driver>().as_ref()
        })
        .collect()
}

/// Prints a message and ends this process with `code`, or with 1 if the status would be zero.
pub fn exit_saying(code: c_int, message: fmt::Arguments) -> ! {
    let _ = std::io::Write::write_all(&mut std::io::stderr(), format!("weft: {message}\n").as_bytes());
    std::process::exit(if code as u8 == 0 { 1 } else { code })
}

/// Has `work` run at exit. It is always the same function, and may be asked for again by a later exit handler. It does
/// not run in a forked child, which is no part of the job.
pub fn at_exit(work: fn()) {
    static WORK: OnceLock<(fn(), u32)> = OnceLock::new();
    static IS_DUE: AtomicBool = AtomicBool::new(false);
    extern "C" fn run() {
        if let Some((work, pid)) = WORK.get()
            && *pid == std::process::id()
        {
            work();
        }
        IS_DUE.store(false, Relaxed);
    }
    WORK.get_or_init(|| (work, std::process::id()));
    if !IS_DUE.swap(true, Relaxed) {
        // SAFETY: `run` takes no arguments and lives as long as the library.
        unsafe { libc::atexit(run) };
    }
}

/// Changes the process's exit status, from inside an exit handler.
pub fn change_exit_status(status: u8) -> ! {
    // SAFETY: glibc lets a handler call it, and goes on with the handlers that are left.
    unsafe { libc::exit(status.into()) }
}

/// Returns the monotonic clock's time. It is rounded in integers, so that it raises no floating-point flag.
pub fn seconds() -> f64 {
    const TICKS_A_SECOND: i64 = 1 << 30;
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` is a valid place for the result.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };
    let ticks = now.tv_sec * TICKS_A_SECOND + now.tv_nsec * TICKS_A_SECOND / 1_000_000_000;
    let excess = (i64::BITS - ticks.leading_zeros()).saturating_sub(f64::MANTISSA_DIGITS);
    (ticks >> excess << excess) as f64 / TICKS_A_SECOND as f64
}

/// Whether valgrind or a sanitizer watches this process's allocations.
pub fn has_memory_checker() -> bool {
    static ANSWER: OnceLock<bool> = OnceLock::new();
    *ANSWER.get_or_init(|| {
        // SAFETY: the name is a string, and what is found is not used.
        let sanitizer =
            unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"__sanitizer_get_allocated_size".as_ptr()) };
        !sanitizer.is_null() || weft_transport::valgrind::is_watching()
    })
}

/// Allocates memory that `free` releases, aligned to a cache line at least.
pub fn allocate(size: usize, alignment: usize) -> Option<usize> {
    let mut memory = ptr::null_mut();
    // SAFETY: `memory` is a valid place for the result.
    (unsafe { libc::posix_memalign(&mut memory, alignment.max(64), size.max(1)) } == 0)
        .then(|| memory.expose_provenance())
}
