//! This process: its environment, its variant, its way to `mpiexec`, and libc's own functions.

use alloc::format;
use core::ffi::{CStr, c_char, c_int, c_void};
use core::sync::atomic::Ordering::{Acquire, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr};
use core::{mem, ptr, slice};

use weft_loading::environment::{LIBRARY_PATH, PRELOAD, users_part};
use weft_loading::files::{identity, join, parent};
use weft_loading::notice::Notice;
use weft_loading::variant::Variant;

/// A list of C strings that ends with a null pointer, such as `argv`.
pub type Strings = *const *const c_char;

unsafe extern "C" {
    static mut environ: *mut *mut c_char;
}

/// The functions that the hooks end in.
#[derive(Clone, Copy)]
pub enum Next {
    Dlopen,
    Execve,
    Execvpe,
    Spawn,
    Spawnp,
    System,
    Popen,
}

const NEXT_NAMES: [&CStr; 7] =
    [c"dlopen", c"execve", c"execvpe", c"posix_spawn", c"posix_spawnp", c"system", c"popen"];
/// The oldest symbol version of this architecture.
const FIRST_GLIBC: &CStr = if cfg!(target_arch = "aarch64") { c"GLIBC_2.17" } else { c"GLIBC_2.2.5" };
static NEXT: [AtomicPtr<c_void>; 7] = [const { AtomicPtr::new(ptr::null_mut()) }; 7];
static OWN_PATH: AtomicPtr<c_char> = AtomicPtr::new(ptr::null_mut());
/// `LD_LIBRARY_PATH` as it was at the start, since the loader reads it only once.
static FIRST_LIBRARY_PATH: AtomicPtr<c_char> = AtomicPtr::new(ptr::null_mut());
static IS_READY: AtomicBool = AtomicBool::new(false);

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: unsafe extern "C" fn(c_int, *mut *mut c_char) = on_load;

unsafe extern "C" fn on_load(argc: c_int, argv: *mut *mut c_char) {
    get_ready();
    // SAFETY: glibc passes the kernel's arguments, which the first environment follows, and `main` has not begun.
    unsafe { leave_environment(argv.add(argc as usize + 1)) };
}

/// Asks the loader for all that a child of `vfork` must not ask it. Another library's constructor may need it first.
fn get_ready() {
    if IS_READY.load(Acquire) {
        return;
    }
    type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;
    // SAFETY: that is `dlsym`'s type, the names are strings, `Dl_info` is plain data, and nothing changes the
    // environment this early.
    unsafe {
        // Through a tool that wraps `dlsym`, "next" would be counted from the tool, and each hook would find itself.
        let own = libc::dlvsym(libc::RTLD_NEXT, c"dlsym".as_ptr(), FIRST_GLIBC.as_ptr());
        // None comes later if the user has preloaded an old glibc's `libdl`.
        let dlsym = mem::transmute::<*mut c_void, Option<Dlsym>>(own).unwrap_or(libc::dlsym);
        for (next, name) in NEXT.iter().zip(NEXT_NAMES) {
            next.store(dlsym(libc::RTLD_NEXT, name.as_ptr()), Release);
        }
        let mut found: libc::Dl_info = mem::zeroed();
        libc::dladdr(on_load as *const c_void, &mut found);
        OWN_PATH.store(found.dli_fname.cast_mut(), Release);
        let library_path = Environment::current().get(LIBRARY_PATH);
        FIRST_LIBRARY_PATH
            .store(library_path.map_or(ptr::null_mut(), |it| it.as_ptr().cast_mut().cast()), Release);
    }
    IS_READY.store(true, Release);
}

/// Puts `LD_PRELOAD` back as the user had it, so that nothing that copies the environment passes this library on.
/// The list is edited by hand, since a shell has an `unsetenv` of its own.
unsafe fn leave_environment(first: *mut *mut c_char) {
    // SAFETY: the environment is a list of writable strings, and no other thread uses it yet.
    unsafe {
        let list = environ;
        let entries = Environment::current().0;
        let count = entries.len();
        let found =
            entries.iter().enumerate().find_map(|(index, &entry)| Some((index, value_of(entry, PRELOAD)?)));
        let Some((index, value)) = found else { return };
        let kept = users_part(value).len();
        let length = value.len();
        (*list.add(index)).add(PRELOAD.len() + 1 + kept).write_bytes(0, length - kept);
        if kept > 0 || length == 0 {
            return;
        }
        if list == first {
            // Go and others find the auxiliary vector by this list's end, so the end stays where it is.
            let emptied = *list.add(index);
            ptr::copy(list, list.add(1), index);
            *list = emptied;
            environ = list.add(1);
        } else {
            ptr::copy(list.add(index + 1), list.add(index), count - index);
        }
    }
}

/// Returns the function that a hook stands before.
pub fn next(function: Next) -> *mut c_void {
    get_ready();
    NEXT[function as usize].load(Acquire)
}

/// Returns the variant that this library was loaded from.
pub fn variant() -> Variant {
    get_ready();
    // SAFETY: the loader keeps the path for as long as this library is loaded.
    Variant { libraries: parent(parent(unsafe { bytes(OWN_PATH.load(Acquire)) })).into() }
}

pub fn first_library_path() -> &'static [u8] {
    get_ready();
    // SAFETY: the kernel's strings are never freed.
    unsafe { bytes(FIRST_LIBRARY_PATH.load(Acquire)) }
}

/// Returns a C string's bytes, or none for null.
///
/// # Safety
/// `string` is null, or a C string that outlasts the result.
pub unsafe fn bytes<'a>(string: *const c_char) -> &'a [u8] {
    // SAFETY: the caller's promise.
    if string.is_null() { &[] } else { unsafe { CStr::from_ptr(string) }.to_bytes() }
}

/// Returns the entries of a list that ends with a null pointer.
///
/// # Safety
/// `list` is null, or a list that outlasts the result.
pub unsafe fn strings<'a>(list: Strings) -> &'a [*const c_char] {
    if list.is_null() {
        return &[];
    }
    // SAFETY: the caller's promise.
    unsafe { slice::from_raw_parts(list, (0..).take_while(|&index| !(*list.add(index)).is_null()).count()) }
}

/// Returns the value in an entry of the environment, if the entry has this name.
///
/// # Safety
/// As for [`bytes`].
pub unsafe fn value_of<'a>(entry: *const c_char, name: &[u8]) -> Option<&'a [u8]> {
    // SAFETY: the caller's promise. No name holds a NUL, so the comparison ends within the string.
    unsafe {
        let matches = name.iter().chain(b"=").zip(0..).all(|(&byte, at)| *entry.cast::<u8>().add(at) == byte);
        matches.then(|| bytes(entry.add(name.len() + 1)))
    }
}

/// A list of `NAME=VALUE` strings.
#[derive(Clone, Copy)]
pub struct Environment<'a>(&'a [*const c_char]);

impl<'a> Environment<'a> {
    /// Borrows a list such as `envp`.
    ///
    /// # Safety
    /// As for [`strings`].
    pub unsafe fn of(list: Strings) -> Environment<'a> {
        // SAFETY: the caller's promise.
        Environment(unsafe { strings(list) })
    }

    /// Borrows this process's environment.
    ///
    /// # Safety
    /// As for `getenv`: nothing changes the environment meanwhile.
    pub unsafe fn current() -> Environment<'a> {
        // SAFETY: the caller's promise.
        unsafe { Environment::of(current_list()) }
    }

    pub fn entries(self) -> &'a [*const c_char] {
        self.0
    }

    pub fn get(self, name: &[u8]) -> Option<&'a [u8]> {
        // SAFETY: whoever made this value promised that its entries are strings.
        self.0.iter().find_map(|&entry| unsafe { value_of(entry, name) })
    }

    pub fn number(self, name: &[u8]) -> Option<usize> {
        str::from_utf8(self.get(name)?).ok()?.parse().ok()
    }

    pub fn ranks(self) -> usize {
        self.number(b"PMI_SIZE").unwrap_or(1)
    }

    /// Hands the notice to `mpiexec`, which says it once for the job. If the way there is closed, prints it.
    pub fn tell(self, variant: &Variant, notice: &Notice) {
        let line = notice.line();
        let socket =
            self.number(b"PMI_FD").map(|socket| socket as c_int).filter(|&it| leads_to_mpiexec(it, variant));
        // SAFETY: the pointer and the length are the line's.
        let send =
            |socket| unsafe { libc::send(socket, line.as_ptr().cast(), line.len(), libc::MSG_NOSIGNAL) };
        if socket.is_none_or(|socket| send(socket) < 0) {
            print(&format!("weft: {}\n", notice.text));
        }
    }
}

pub fn current_list() -> Strings {
    // SAFETY: only the pointer is read.
    unsafe { environ.cast() }
}

/// The program may have closed `PMI_FD`, and opened something else under that number.
fn leads_to_mpiexec(socket: c_int, variant: &Variant) -> bool {
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let mut length = size_of_val(&peer) as libc::socklen_t;
    // SAFETY: the pointer and the length are `peer`'s, which a failure leaves as it is.
    unsafe {
        libc::getsockopt(socket, libc::SOL_SOCKET, libc::SO_PEERCRED, (&raw mut peer).cast(), &mut length)
    };
    let program = identity(format!("/proc/{}/exe", peer.pid).as_bytes());
    program.is_some() && program == identity(&join(&variant.libraries, b"../bin/mpiexec"))
}

pub fn print(text: &str) {
    // SAFETY: the pointer and the length are the text's.
    unsafe { libc::write(libc::STDERR_FILENO, text.as_ptr().cast(), text.len()) };
}
