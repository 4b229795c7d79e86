//! What to do about a file that is about to be executed.

use alloc::vec::Vec;

use crate::choice::{Choice, choose};
use crate::elf::Object;
use crate::environment::{Edit, Variables};
use crate::files::{File, is_readable, join};
use crate::names::{is_glibc_loader, is_inert, must_come_first};
use crate::tree::{Loader, Tree, View, mpi_name};
use crate::variant::Variant;

/// The functions that the variant's preloaded library stands before.
pub const HOOKED: [&str; 12] = [
    "dlopen",
    "execl",
    "execle",
    "execlp",
    "execv",
    "execve",
    "execvp",
    "execvpe",
    "popen",
    "posix_spawn",
    "posix_spawnp",
    "system",
];

/// What the kernel would really run.
pub enum Program {
    /// A program for glibc's loader, or a shared library.
    Dynamic(Object),
    Static(Object),
    /// The loader would refuse a preloaded library, for this reason.
    Other(&'static str),
}

impl Program {
    /// Reads the file at `path`. For a script, it reads the interpreter.
    pub fn at(path: &[u8], folder: &[u8]) -> Program {
        const MOST_INTERPRETERS: usize = 5;
        let mut path = join(folder, path);
        for _ in 0..MOST_INTERPRETERS {
            let Some(file) = File::open(&path) else { break };
            match interpreter(file.bytes()) {
                Some(interpreter) => path = join(folder, interpreter),
                None if file.is_privileged => return Program::Other("it is set-user-ID or set-group-ID"),
                None => {
                    return Object::parse(file)
                        .map_or(Program::Other("it is not for this processor"), Program::of);
                }
            }
        }
        Program::Other("it, or its interpreter, cannot be read")
    }

    fn of(object: Object) -> Program {
        match object.interpreter() {
            Some(loader) if !is_glibc_loader(loader) => Program::Other("it is not linked to glibc"),
            None if object.is_program() || object.soname().is_some_and(is_glibc_loader) => {
                Program::Static(object)
            }
            _ => Program::Dynamic(object),
        }
    }
}

/// Returns the interpreter of a script. Text without a `#!` line goes to the shell.
fn interpreter(bytes: &[u8]) -> Option<&[u8]> {
    let start = &bytes[..bytes.len().min(256)];
    let line = start.split(|&byte| byte == b'\n').next()?;
    match line.strip_prefix(b"#!") {
        Some(rest) => rest.split(|byte| b" \t".contains(byte)).find(|word| !word.is_empty()),
        None => (!line.contains(&0)).then_some(b"/bin/sh"),
    }
}

/// The MPI that is chosen for a program, and the variables that bring that about.
pub struct Plan {
    pub choice: Choice,
    pub edit: Edit,
    /// Whether the program may yet open or start something that uses MPI.
    pub is_open: bool,
}

/// Describes the loader of a new process.
pub fn loader<'a>(variables: &Variables<'a>, folder: &'a [u8]) -> Loader<'a> {
    Loader { library_path: variables.library_path, preload: variables.preload, folder, ..Loader::default() }
}

/// Chooses the MPI of a program that is to start in `folder`.
pub fn plan(variant: &Variant, program: &Program, variables: &Variables, folder: &[u8]) -> Plan {
    // After a `chroot` the variant may be out of sight, and the loader would complain.
    let (Program::Dynamic(object), true) = (program, is_readable(&variant.hooks())) else {
        let edit = Edit { preload: Vec::new(), hides_variant: variables.stays };
        return Plan { choice: Choice::NoMpi, edit, is_open: true };
    };
    let loader = loader(variables, folder);
    let root = if object.path().contains(&b'/') { object.path().into() } else { join(b".", object.path()) };
    let tree = loader.tree(&root, View::Without(variant), false);
    let choice = choose(variant, &loader, &tree, variables.stays);
    let is_open = is_open(object, &tree);
    let (stubs, hides_variant) = match &choice {
        Choice::NoMpi => (&[][..], variables.stays),
        Choice::Variant { stubs, .. } => (&stubs[..], false),
        Choice::Own(..) => (&[][..], true),
    };

    let mut preload = Vec::new();
    let is_wanted = !variables.stays && !hides_variant && (is_open || !stubs.is_empty());
    if is_wanted && variant.can_be_preloaded() {
        preload.extend(object.needed().next().filter(|name| must_come_first(name)).map(Into::into));
        preload.push(variant.hooks());
        preload.extend(stubs.iter().map(|name| variant.stub(name)));
    }
    Plan { choice, edit: Edit { preload, hides_variant }, is_open }
}

fn is_open(program: &Object, tree: &Tree) -> bool {
    let has_others =
        tree.members.iter().skip(1).any(|member| mpi_name(member).is_none() && !is_inert(&member.name));
    has_others || program.imports().iter().any(|name| HOOKED.iter().any(|hooked| hooked.as_bytes() == *name))
}

/// Whether Open MPI is linked into the file, which then has the name of one of its help texts.
pub fn holds_open_mpi(program: &Object) -> bool {
    // The name is put together here, so that Weft's own programs do not hold it.
    let mark = core::hint::black_box(["mpi_init", "startup", "internal-failure"]).join(":");
    program.section(b".rodata").is_some_and(|data| memchr::memmem::find(data, mark.as_bytes()).is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scripts_interpreter_is_the_one_that_the_kernel_takes() {
        assert_eq!(interpreter(b"#! \t/usr/bin/env python3 -u\nx"), Some(&b"/usr/bin/env"[..]));
        assert_eq!(interpreter(b"echo\n\0"), Some(&b"/bin/sh"[..]));
        assert_eq!(interpreter(b"\x7fELF\x02\x01\x01\0"), None);
    }
}
