//! Opens a library at run time, so that a host without it can still run the programs that do not need it.
#![allow(unsafe_code)]

use std::fmt;
use std::mem::ManuallyDrop;

use libloading::os::unix::{self, RTLD_GLOBAL, RTLD_LAZY, RTLD_LOCAL};

/// An open library. It is never closed: such libraries run threads and load plugins, and its functions stay valid.
pub struct Library {
    handle: ManuallyDrop<unix::Library>,
    file: String,
}

/// Who may bind to a library's symbols.
#[derive(Clone, Copy)]
pub enum Symbols {
    /// Only this handle, and the libraries that link to it.
    Local,
    /// Also any library that is loaded later.
    Global,
}

/// A library that cannot be opened, or that lacks a function. Whoever reports it adds how to get the library.
#[derive(Debug)]
pub struct LoadError {
    file: String,
    cause: libloading::Error,
}

impl Library {
    /// Opens `file`, a path or a name for the loader to search for. A failure leaves nothing for the program's
    /// `dlerror`.
    ///
    /// # Safety
    /// The library's initialisers run, so the site must vouch for it.
    pub unsafe fn open(file: &str, symbols: Symbols) -> Result<Library, LoadError> {
        let scope = match symbols {
            Symbols::Local => RTLD_LOCAL,
            Symbols::Global => RTLD_GLOBAL,
        };
        // SAFETY: the caller's promise.
        match unsafe { unix::Library::open(Some(file), RTLD_LAZY | scope) } {
            Ok(handle) => Ok(Library { handle: ManuallyDrop::new(handle), file: file.into() }),
            Err(cause) => Err(LoadError { file: file.into(), cause }),
        }
    }

    /// Looks up the function called `name`.
    ///
    /// # Safety
    /// `F` is the type of a pointer to that function.
    pub unsafe fn function<F: Copy>(&self, name: &str) -> Result<F, LoadError> {
        // SAFETY: the caller's promise, and the library stays open.
        match unsafe { self.handle.get::<F>(name.as_bytes()) } {
            Ok(function) => Ok(*function),
            Err(cause) => Err(LoadError { file: self.file.clone(), cause }),
        }
    }
}

impl fmt::Display for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let cause = self.cause.to_string();
        // The loader's message mostly starts with the same name.
        let cause = cause.strip_prefix(&format!("{}: ", self.file)).unwrap_or(&cause);
        write!(f, "cannot load {}: {cause}", self.file)
    }
}

impl std::error::Error for LoadError {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_outlives_its_library_and_a_failure_names_the_file() {
        // SAFETY: these are the C library's, with their types.
        unsafe {
            let open = |file| Library::open(file, Symbols::Local);
            let abs: extern "C" fn(i32) -> i32 = open("libc.so.6").unwrap().function("abs").unwrap();
            assert_eq!(abs(-3), 3);

            let lacking = open("libc.so.6").unwrap().function::<extern "C" fn()>("weft_absent");
            let lacking = lacking.unwrap_err().to_string();
            assert!(lacking.starts_with("cannot load libc.so.6: ") && lacking.contains("weft_absent"));

            let absent = open("libweft-absent.so").err().unwrap().to_string();
            assert!(absent.starts_with("cannot load libweft-absent.so: cannot open"), "{absent}");
            assert!(libc::dlerror().is_null());
        }
    }
}
