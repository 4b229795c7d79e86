//! Loads libfabric.

use std::ffi::{CStr, c_char, c_int};

use weft_job::Job;
use weft_settings::library::{self, LoadError, Symbols};

use super::environment;
use super::sys::*;
use crate::Fault;

/// Returns libfabric's number for one of its releases.
pub const fn release(major: u32, minor: u32) -> u32 {
    major << 16 | minor
}

#[derive(Clone, Copy)]
pub struct Library {
    pub version: extern "C" fn() -> u32,
    pub getinfo: unsafe extern "C" fn(
        u32,
        *const c_char,
        *const c_char,
        u64,
        *const fi_info,
        *mut *mut fi_info,
    ) -> c_int,
    pub dupinfo: unsafe extern "C" fn(*const fi_info) -> *mut fi_info,
    pub freeinfo: unsafe extern "C" fn(*mut fi_info),
    strerror: extern "C" fn(c_int) -> *const c_char,
    pub fabric: unsafe extern "C" fn(*mut fi_fabric_attr, *mut *mut fid_fabric, Context) -> c_int,
}

impl Library {
    pub fn load(job: &Job) -> Result<Library, Fault> {
        environment::prepare(job)?;
        // SAFETY: the site vouches for its library, and these are the signatures in its headers.
        let load = || unsafe {
            let loaded = library::Library::open("libfabric.so.1", Symbols::Local)?;
            Ok::<_, LoadError>(Library {
                version: loaded.function("fi_version")?,
                getinfo: loaded.function("fi_getinfo")?,
                dupinfo: loaded.function("fi_dupinfo")?,
                freeinfo: loaded.function("fi_freeinfo")?,
                strerror: loaded.function("fi_strerror")?,
                fabric: loaded.function("fi_fabric")?,
            })
        };
        load().map_err(|error| {
            Fault::new(format!("{error}; install libfabric, or put its folder on LD_LIBRARY_PATH"))
        })
    }

    pub fn explain(&self, code: isize) -> String {
        // Below 256 its numbers are the system's.
        if matches!(code.unsigned_abs() as c_int, libc::EMFILE | libc::ENFILE) {
            return weft_settings::limits::explain(&std::io::Error::from_raw_os_error(code.abs() as c_int));
        }
        // SAFETY: it returns a static string.
        unsafe { text((self.strerror)(code.unsigned_abs() as c_int)) }
    }
}

/// # Safety
/// `string` is null or ends with a zero.
pub unsafe fn text(string: *const c_char) -> String {
    // SAFETY: the caller's promise.
    if string.is_null() { String::new() } else { unsafe { CStr::from_ptr(string) }.to_string_lossy().into() }
}
