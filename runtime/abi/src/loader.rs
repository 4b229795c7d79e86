//! Asks the dynamic loader where this library is, and whether the process has a second MPI.

use std::ffi::{CStr, c_int, c_void};
use std::path::PathBuf;
use std::{mem, ptr};

use weft_settings::SECOND_MPI;
use weft_transport::Fault;

use crate::system::exit_saying;

/// Returns the file that holds `address`, and where it is loaded.
fn object_at(address: *const c_void) -> Option<(String, usize)> {
    // SAFETY: `Dl_info` is plain data, `dladdr` takes any address, and on success the name is a string.
    unsafe {
        let mut found: libc::Dl_info = mem::zeroed();
        (libc::dladdr(address, &mut found) != 0 && !found.dli_fname.is_null())
            .then(|| (CStr::from_ptr(found.dli_fname).to_string_lossy().into(), found.dli_fbase.addr()))
    }
}

/// Returns the path of this library, or `None` when the runtime is part of the program.
pub fn own_library() -> Option<PathBuf> {
    let (path, _) = object_at(own_library as *const c_void)?;
    std::path::absolute(path).ok().filter(|path| path.to_string_lossy().contains(".so"))
}

/// Returns the launcher of the variant that this library belongs to.
pub fn own_mpiexec() -> Result<PathBuf, Fault> {
    let (library, _) = object_at(own_mpiexec as *const c_void).unwrap_or_default();
    let prefix =
        std::fs::canonicalize(&library).ok().and_then(|file| Some(file.parent()?.parent()?.to_owned()));
    prefix.map(|prefix| prefix.join("bin/mpiexec")).filter(|file| file.exists()).ok_or_else(|| {
        Fault::new(format!(
            "there is no ../bin/mpiexec beside {library}; load the library from a whole variant"
        ))
    })
}

/// Fails if a second MPI is loaded. Two MPIs in one process each get some of the calls, and fail far from the cause.
pub fn require_one_mpi() -> Result<(), Fault> {
    unsafe extern "C" fn visit(object: *mut libc::dl_phdr_info, _: usize, found: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid record whose name is a string, and `found` is the vector below.
        unsafe { (*found.cast::<Vec<_>>()).push(CStr::from_ptr((*object).dlpi_name).to_owned()) };
        0
    }
    let mut loaded = Vec::<std::ffi::CString>::new();
    // SAFETY: the callback matches the data.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut loaded).cast()) };
    let is_named_like_mpi = |path: &&std::ffi::CString| {
        path.to_bytes().rsplit(|byte| *byte == b'/').next().is_some_and(|name| name.starts_with(b"libmpi"))
    };
    // SAFETY: the path is a string, nothing new is loaded, and the handle is closed after its one use.
    let provider = |path: &std::ffi::CString| unsafe {
        let library = ptr::NonNull::new(libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD))?;
        let init = libc::dlsym(library.as_ptr(), c"PMPI_Init".as_ptr());
        libc::dlclose(library.as_ptr());
        object_at(init)
    };
    let Some((ours, base)) = object_at(require_one_mpi as *const c_void) else { return Ok(()) };
    match loaded.iter().filter(is_named_like_mpi).filter_map(provider).find(|(_, other)| *other != base) {
        Some((theirs, _)) if SECOND_MPI.text()? == "refuse" => Err(Fault::new(format!(
            "this process has loaded two MPI libraries, {ours} and {theirs}; \
             build the program and its libraries against one (`weft doctor PROGRAM` shows which needs which){}",
            if [&ours, &theirs].iter().any(|path| path.ends_with("/libmpi.so")) {
                ". Here libmpi.so has MPICH's ABI: open Open MPI's as libmpi.so.40, or set WEFT_PROGRAM_MPI=own"
            } else {
                ""
            }
        ))),
        _ => Ok(()),
    }
}

/// Looks for a second MPI as this library is loaded, since `MPI_Init` never reaches this one if the other comes first
/// in the search order.
pub extern "C" fn check_on_load() {
    // SAFETY: the name is a string.
    let first = object_at(unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"PMPI_Init".as_ptr()) });
    if first.is_some() && first != object_at(check_on_load as *const c_void) {
        require_one_mpi().unwrap_or_else(|fault| exit_saying(1, format_args!("{fault}")));
    }
}

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = check_on_load;
