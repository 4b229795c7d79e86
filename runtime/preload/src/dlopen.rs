//! Before a `dlopen`, loads the MPI libraries that have been chosen for it, so that the loader searches for no others.

use alloc::vec::Vec;
use core::ffi::{c_char, c_int, c_void};
use core::mem::transmute;
use core::{ptr, slice};

use weft_loading::choice::{Choice, choose, running_mpi};
use weft_loading::elf::Object;
use weft_loading::environment::Variables;
use weft_loading::files::file_name;
use weft_loading::notice::Notice;
use weft_loading::tree::{Loader, View, mpi_name};

use crate::process::{self, Environment, Next, bytes, next};

const PROGRAM: &[u8] = b"/proc/self/exe";

/// The call that the trampoline makes in the caller's place. It comes back in two registers.
#[repr(C)]
pub struct Call {
    file: *const c_char,
    function: *mut c_void,
}

/// The start of glibc's `struct link_map`, which is what a handle points to.
#[repr(C)]
struct LinkMap {
    base: usize,
    path: *const c_char,
}

/// Runs before each `dlopen`, and returns the call that the trampoline then makes.
pub unsafe extern "C" fn prepare(file: *const c_char, flags: c_int, return_address: usize) -> Call {
    // SAFETY: `dlopen` takes a string or null.
    let name = unsafe { bytes(file) };
    let replacement = match flags & libc::RTLD_NOLOAD {
        _ if name.is_empty() => None,
        0 => steer(name, return_address),
        _ => stand_in(name),
    };
    Call { file: replacement.unwrap_or(file), function: next(Next::Dlopen) }
}

/// Returns the variant's library, if it has been loaded in place of the MPI library at `path`.
fn stand_in(path: &[u8]) -> Option<*const c_char> {
    let asked = Object::open(path).filter(|_| path.contains(&b'/') && weft_loading::names::is_mpi(path))?;
    let variant = process::variant();
    let name = asked.soname()?;
    Loaded::now(0).paths.contains(&variant.stub(name)).then(|| load(&variant.library(name)?))?
}

/// Loads the chosen MPI ahead of `name`. It returns the path to open instead, if `name` is itself an MPI library.
fn steer(name: &[u8], return_address: usize) -> Option<*const c_char> {
    let Loaded { paths: loaded, caller, .. } = Loaded::now(return_address);
    if !weft_loading::names::is_mpi(name) && loaded.iter().any(|path| path == name || file_name(path) == name)
    {
        return None;
    }
    let loader = Loader {
        library_path: process::first_library_path(),
        running: Object::open(PROGRAM),
        caller: caller.and_then(|index| Object::open(&loaded[index])),
        loaded,
        ..Loader::default()
    };
    // Open MPI's users open this name to make their MPI's symbols global, but in the variant it has MPICH's ABI.
    if name == b"libmpi.so"
        && let Some(running) = running_mpi(&loader).filter(|it| it.soname() == Some(b"libmpi.so.40"))
    {
        return load(running.path());
    }

    let variant = process::variant();
    let tree = loader.tree(name, View::Without(&variant), false);
    let root = tree.members.first()?;
    // Other threads may be changing the environment, so only what involves MPI reads it.
    if tree.mpi().next().is_none() && tree.missing.is_empty() {
        return None;
    }
    // SAFETY: MPI's own start reads the environment too.
    let environment = unsafe { Environment::current() };
    let choice = choose(&variant, &loader, &tree, Variables::read(|name| environment.get(name)).stays);
    if let Some(notice) = Notice::of(&choice, root.object.path(), environment.ranks()) {
        environment.tell(&variant, &notice);
    }
    match choice {
        Choice::NoMpi => None,
        Choice::Own(own, _) => {
            let is_new = |path: &&Vec<u8>| !loader.loaded.iter().any(|it| file_name(it) == file_name(path));
            for path in own.shadowed.iter().filter(is_new) {
                load(path);
            }
            None
        }
        Choice::Variant { stubs, .. } => {
            for name in &stubs {
                load(&variant.stub(name));
            }
            load(&variant.library(mpi_name(root).filter(|name| stubs.iter().any(|stub| stub == name))?)?)
        }
    }
}

/// Loads a library for good, with its symbols kept to those who need it. Returns the loader's copy of its path.
fn load(path: &[u8]) -> Option<*const c_char> {
    type Dlopen = unsafe extern "C" fn(*const c_char, c_int) -> *const LinkMap;
    let path = [path, b"\0"].concat();
    // SAFETY: that is the function's type, and the path is a string.
    unsafe {
        let dlopen = transmute::<*mut c_void, Dlopen>(next(Next::Dlopen));
        dlopen(path.as_ptr().cast(), libc::RTLD_LAZY | libc::RTLD_LOCAL).as_ref().map(|map| map.path)
    }
}

/// The objects that the process has loaded, and which of them holds an address.
struct Loaded {
    paths: Vec<Vec<u8>>,
    address: usize,
    /// The object that holds that address.
    caller: Option<usize>,
}

impl Loaded {
    fn now(address: usize) -> Loaded {
        unsafe extern "C" fn visit(object: *mut libc::dl_phdr_info, _: usize, found: *mut c_void) -> c_int {
            // SAFETY: the loader passes a valid record, and `found` is the value below.
            let (object, found) = unsafe { (&*object, &mut *found.cast::<Loaded>()) };
            // SAFETY: the record has a name and that many segments.
            let (path, segments) = unsafe {
                (bytes(object.dlpi_name), slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()))
            };
            let offset = (found.address as u64).wrapping_sub(object.dlpi_addr);
            if segments
                .iter()
                .any(|it| it.p_type == libc::PT_LOAD && offset.wrapping_sub(it.p_vaddr) < it.p_memsz)
            {
                found.caller = Some(found.paths.len());
            }
            found.paths.push(if path.is_empty() { PROGRAM } else { path }.into());
            0
        }
        let mut loaded = Loaded { paths: Vec::new(), address, caller: None };
        // SAFETY: the callback matches the data.
        unsafe { libc::dl_iterate_phdr(Some(visit), ptr::from_mut(&mut loaded).cast()) };
        loaded
    }
}
