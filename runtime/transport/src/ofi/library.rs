//! Loads libfabric.

use std::ffi::{CStr, c_char, c_int};

use weft_settings::library::{self, LoadError, Symbols};

use super::sys::*;
use crate::Fault;

const DEFAULT_UNIVERSE: u32 = 1024;

/// The variables that are set before the library is loaded, unless the user has set them.
const ENVIRONMENT: [(&str, &str); 3] = [
    // Weft has its own registration cache, and a mapping can have only one watcher.
    ("FI_MR_CACHE_MAX_COUNT", "0"),
    // Or the PSM libraries, which libfabric may link to, take over the program's signals.
    ("IPATH_NO_BACKTRACE", "1"),
    ("HFI_NO_BACKTRACE", "1"),
];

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
    pub fn load(ranks: u32) -> Result<Library, Fault> {
        // The verbs provider sizes a queue for this many peers, and its default is too much for some devices.
        let peers = ranks.min(DEFAULT_UNIVERSE).to_string();
        let environment = ENVIRONMENT.into_iter().chain([("FI_UNIVERSE_SIZE", &peers[..])]);
        for (name, value) in environment.filter(|(name, _)| std::env::var_os(name).is_none()) {
            // SAFETY: not against a thread of the program that reads the environment during `MPI_Init`, but
            // libfabric takes these in no other way.
            unsafe { std::env::set_var(name, value) };
        }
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
