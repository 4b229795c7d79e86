//! The functions that start a program. Each gives it the environment that [`plan`] chooses, and changes nothing else.

use alloc::vec::Vec;
use core::ffi::{c_char, c_int, c_void};
use core::mem::transmute;
use core::ptr;

use weft_loading::environment::Variables;
use weft_loading::files::find_program;
use weft_loading::notice::Notice;
use weft_loading::program::{Program, holds_open_mpi, plan};

use crate::process::{self, Environment, Next, Strings, bytes, current_list, next, strings, value_of};

/// Each variable's name and new value.
type Changes = Vec<(&'static [u8], Vec<u8>)>;
type Exec = unsafe extern "C" fn(*const c_char, Strings, Strings) -> c_int;
type Spawn =
    unsafe extern "C" fn(*mut c_int, *const c_char, *const c_void, *const c_void, Strings, Strings) -> c_int;

const SHELL: &[u8] = b"/bin/sh";

fn changes(path: &[u8], environment: Environment) -> Changes {
    // A program that is not told of the job is no part of it.
    if environment.get(b"PMI_FD").is_none() {
        return Vec::new();
    }
    let variant = process::variant();
    let ranks = environment.ranks();
    let variables = Variables::read(|name| environment.get(name));
    let program = Program::at(path, b"");
    let plan = plan(&variant, &program, &variables, b"");
    let notice = match &program {
        Program::Static(object) if ranks > 1 && holds_open_mpi(object) => {
            Some(Notice::of_built_in_open_mpi(path, ranks))
        }
        _ => Notice::of(&plan.choice, path, ranks),
    };
    if let Some(notice) = &notice {
        environment.tell(&variant, notice);
    }
    plan.edit.changes(&variant, &variables)
}

/// Finds the program that the loader will get. A tool of valgrind's is static, but loads its client in the same
/// process.
unsafe fn program(
    next: Next,
    file: *const c_char,
    argv: Strings,
    environment: Environment,
) -> Option<Vec<u8>> {
    // SAFETY: the caller of the hook gives strings.
    unsafe {
        let file = bytes(file);
        let search_path = || Environment::current().get(b"PATH");
        let is_tool = environment.get(b"VALGRIND_LAUNCHER").is_some() && file.ends_with(b"-linux");
        if is_tool {
            let mut words = strings(argv).iter().skip(1).map(|&word| bytes(word));
            find_program(words.find(|word| !word.starts_with(b"-"))?, search_path(), b"")
        } else if matches!(next, Next::Execvpe | Next::Spawnp) {
            find_program(file, search_path(), b"")
        } else {
            Some(file.into())
        }
    }
}

/// Calls `start` with the environment for `file`.
unsafe fn start_with(
    next: Next,
    file: *const c_char,
    argv: Strings,
    envp: Strings,
    start: &dyn Fn(Strings) -> c_int,
) -> c_int {
    // SAFETY: the caller of the hook gives strings.
    let environment = unsafe { Environment::of(envp) };
    // SAFETY: as above.
    let changes = unsafe { program(next, file, argv, environment) }.map(|path| changes(&path, environment));
    let Some(changes) = changes.filter(|changes| !changes.is_empty()) else { return start(envp) };
    let text: usize = changes.iter().map(|(name, value)| name.len() + value.len() + 2).sum();
    let pointers = environment.entries().len() + changes.len() + 1;
    let words = pointers + text.div_ceil(size_of::<usize>());
    let fill_and_start = |space: &mut [*const c_char]| start(fill(space, pointers, environment, changes));
    // After `vfork`, whatever is allocated at the `exec` stays so in the parent.
    match words {
        ..512 => on_stack::<512>(fill_and_start),
        // `posix_spawn` returns, so the heap serves, and spares a thread's small stack.
        _ if matches!(next, Next::Spawn | Next::Spawnp) => {
            fill_and_start(&mut alloc::vec![ptr::null(); words])
        }
        512..1024 => on_stack::<1024>(fill_and_start),
        1024..4096 => on_stack::<4096>(fill_and_start),
        _ => fill_and_start(&mut alloc::vec![ptr::null(); words]),
    }
}

#[inline(never)]
fn on_stack<const WORDS: usize>(work: impl FnOnce(&mut [*const c_char]) -> c_int) -> c_int {
    work(&mut [ptr::null(); WORDS])
}

/// Writes the changed list into the first `pointers` words of the zeroed `space`, and its new strings after them.
fn fill(space: &mut [*const c_char], pointers: usize, environment: Environment, changes: Changes) -> Strings {
    let (list, text) = space.split_at_mut(pointers);
    // SAFETY: an environment's entries are strings.
    let is_kept =
        |entry: &*const c_char| changes.iter().all(|(name, _)| unsafe { value_of(*entry, name) }.is_none());
    let mut end = text.as_mut_ptr().cast::<u8>();
    let added = changes.iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| {
        let entry = [name, &b"="[..], value, b"\0"].concat();
        let start = end;
        // SAFETY: `space` was sized for every entry.
        unsafe { ptr::copy_nonoverlapping(entry.as_ptr(), start, entry.len()) };
        end = start.wrapping_add(entry.len());
        start.cast_const().cast()
    });
    for (slot, entry) in
        list.iter_mut().zip(environment.entries().iter().copied().filter(is_kept).chain(added))
    {
        *slot = entry;
    }
    list.as_ptr()
}

unsafe fn exec(function: Next, file: *const c_char, argv: Strings, envp: Strings) -> c_int {
    // SAFETY: that is the function's type, and it gets the caller's arguments.
    unsafe {
        let real = transmute::<*mut c_void, Exec>(next(function));
        start_with(function, file, argv, envp, &|envp| real(file, argv, envp))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execve(path: *const c_char, argv: Strings, envp: Strings) -> c_int {
    // SAFETY: the requirements are the same.
    unsafe { exec(Next::Execve, path, argv, envp) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execvpe(file: *const c_char, argv: Strings, envp: Strings) -> c_int {
    // SAFETY: the requirements are the same.
    unsafe { exec(Next::Execvpe, file, argv, envp) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execv(path: *const c_char, argv: Strings) -> c_int {
    // SAFETY: the requirements are the same.
    unsafe { listed(path, argv) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execvp(file: *const c_char, argv: Strings) -> c_int {
    // SAFETY: the requirements are the same.
    unsafe { listed_on_path(file, argv) }
}

/// Does the work of `execl`, once its arguments are a list.
pub unsafe extern "C" fn listed(path: *const c_char, argv: Strings) -> c_int {
    // SAFETY: the requirements are the same.
    unsafe { exec(Next::Execve, path, argv, current_list()) }
}

/// Does the work of `execlp`, once its arguments are a list.
pub unsafe extern "C" fn listed_on_path(file: *const c_char, argv: Strings) -> c_int {
    // SAFETY: the requirements are the same.
    unsafe { exec(Next::Execvpe, file, argv, current_list()) }
}

/// Does the work of `execle`, once its arguments are a list.
pub unsafe extern "C" fn listed_with_environment(path: *const c_char, argv: Strings) -> c_int {
    // SAFETY: the environment is the argument after the list's end.
    unsafe { exec(Next::Execve, path, argv, argv.add(strings(argv).len() + 1).read().cast()) }
}

macro_rules! spawn {
    ($name:ident, $next:expr) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            pid: *mut c_int,
            file: *const c_char,
            actions: *const c_void,
            attributes: *const c_void,
            argv: Strings,
            envp: Strings,
        ) -> c_int {
            // SAFETY: that is the function's type, and it gets the caller's arguments.
            unsafe {
                let real = transmute::<*mut c_void, Spawn>(next($next));
                start_with($next, file, argv, envp, &|envp| real(pid, file, actions, attributes, argv, envp))
            }
        }
    };
}

spawn!(posix_spawn, Next::Spawn);
spawn!(posix_spawnp, Next::Spawnp);

/// Rewrites a command of `system` or `popen`, as a C string. libc starts their shell by itself, so that shell is told
/// to start the one that runs `command`.
unsafe fn in_second_shell(command: *const c_char) -> Option<Vec<u8>> {
    /// The kernel's limit on one argument.
    const LONGEST: usize = 128 << 10;
    let quote = |word: &[u8]| {
        [b"'", &Vec::from_iter(word.split(|&byte| byte == b'\'')).join(&b"'\\''"[..])[..], b"'"].concat()
    };
    // SAFETY: `system` and `popen` take a string or null, and read the environment.
    let (command, changes) = unsafe { (bytes(command), changes(SHELL, Environment::current())) };
    let mut line = Vec::new();
    for (name, value) in &changes {
        line.extend([b"export ", *name, b"=", &quote(value), b"; "].concat());
    }
    line.extend([b"exec ", SHELL, b" -c ", &quote(command), b" sh\0"].concat());
    (!command.is_empty() && !changes.is_empty() && line.len() < LONGEST).then_some(line)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn system(command: *const c_char) -> c_int {
    // SAFETY: that is the function's type, and either command is a string.
    unsafe {
        let real = transmute::<*mut c_void, unsafe extern "C" fn(*const c_char) -> c_int>(next(Next::System));
        real(in_second_shell(command).as_ref().map_or(command, |line| line.as_ptr().cast()))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn popen(command: *const c_char, mode: *const c_char) -> *mut c_void {
    type Popen = unsafe extern "C" fn(*const c_char, *const c_char) -> *mut c_void;
    // SAFETY: that is the function's type, and either command is a string.
    unsafe {
        let real = transmute::<*mut c_void, Popen>(next(Next::Popen));
        real(in_second_shell(command).as_ref().map_or(command, |line| line.as_ptr().cast()), mode)
    }
}
