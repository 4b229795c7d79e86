//! Finds which release of gfortran made a descriptor. Neighbouring releases read each other's modules, and a program
//! may run under another variant's library, so it need not be the variant's own.

use std::ffi::c_int;
use std::sync::{Mutex, PoisonError};

use crate::loaded::{self, Generation, Object};

// The variant's `mpi` module, if it has one, overrides this.
std::arch::global_asm!(
    ".pushsection .rodata.weft_gfortran_release, \"a\"",
    ".balign 4",
    ".weak weft_gfortran_release",
    "weft_gfortran_release: .long 0",
    ".popsection",
);

unsafe extern "C" {
    /// The major version of the variant's compiler, if that is gfortran.
    safe static weft_gfortran_release: c_int;
}

/// Returns the variant's release, unless an older GCC had a hand in code that calls this library. It is zero if nothing
/// tells.
#[cold]
#[inline(never)]
pub fn oldest_gfortran() -> c_int {
    static KNOWN: Mutex<Option<(Generation, c_int)>> = Mutex::new(None);
    let now = loaded::generation();
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    known.take_if(|(generation, _)| *generation != now);
    let find = || {
        let objects = loaded::objects();
        let comments = objects.iter().filter_map(Object::comment_if_caller);
        let own = Some(weft_gfortran_release).filter(|release| *release != 0);
        (now, comments.filter_map(|it| oldest_in(&it)).chain(own).min().unwrap_or(0))
    };
    known.get_or_insert_with(find).1
}

/// Returns the oldest release in a `.comment` section. Each compiler leaves a string such as `GCC: (Debian 11.3.0-12)
/// 11.3.0`.
fn oldest_in(comment: &str) -> Option<c_int> {
    let release =
        |line: &str| line.strip_prefix("GCC: (")?.split_once(") ")?.1.split('.').next()?.parse().ok();
    // conda-forge's compilers link in start files that an old system's GCC built.
    let vendor = if comment.contains("(conda-forge ") { "(conda-forge " } else { "" };
    comment.split('\0').filter(|line| line.contains(vendor)).filter_map(release).min()
}
