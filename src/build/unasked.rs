//! Refusing a build that turned out otherwise than its recipe says, because of what this host has or lacks.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::autotools::Autotools;
use crate::error::{Error, Result};
use crate::probe::mpi;

/// How the names start of the C library's parts, and of what compilers link to by themselves.
#[rustfmt::skip]
const RUNTIMES: &[&str] = &[
    "ld-linux", "ld64.so", "libc.so", "libdl.so", "libm.so", "libmvec.so", "libpthread.so", "libresolv.so",
    "librt.so", "libutil.so", "libatomic.so", "libgcc_s.so", "libgfortran.so", "libgomp.so", "libquadmath.so",
    "libstdc++.so", "libasan.so", "libtsan.so", "libubsan.so", "libc++", "libflang", "libomp.so", "libunwind.so.1",
];
/// What a build with CUDA has asked for.
const CUDA: &[&str] = &["libcuda", "libnvidia-ml"];

/// Returns a sentence for each of the system's libraries that is `needed`, and neither `allowed` nor named in `uses`.
pub fn links(
    build: &Autotools,
    allowed: Option<&[String]>,
    needed: &BTreeMap<String, PathBuf>,
) -> Vec<String> {
    let Some(allowed) = allowed else { return Vec::new() };
    let cuda = build.builder.job.variant.cuda.iter().flat_map(|_| CUDA);
    let starts =
        Vec::from_iter(RUNTIMES.iter().chain(cuda).copied().chain(allowed.iter().map(String::as_str)));
    let is_asked_for = |soname: &str| {
        starts.iter().any(|start| soname.starts_with(start))
            || build.libraries.iter().any(|library| library.record.provides(soname))
    };
    // Configure finds no other library by chance, so one that is elsewhere is the compiler's.
    let is_system = |soname: &str| {
        mpi::system_has(soname)
            || ["/usr/local/lib", "/usr/local/lib64"]
                .iter()
                .any(|folder| Path::new(folder).join(soname).exists())
    };
    let unasked = needed.iter().filter(|(soname, _)| !is_asked_for(soname) && is_system(soname));
    let sentence = |(soname, file): (_, &PathBuf)| {
        format!(
            "{} of {} links to the system's {soname}, which its recipe does not ask for",
            file.display(),
            build.title
        )
    };
    unasked.map(sentence).collect()
}

/// Refuses a build with `surprises`. The site's own options may be their cause, and then they are remarks.
pub fn judge(build: &Autotools, surprises: Vec<String>) -> Result<Vec<String>> {
    if surprises.is_empty() || !build.tarball.options.is_empty() {
        return Ok(surprises.into_iter().map(|surprise| surprise + ".").collect());
    }
    let [table, name] = &build.tarball.table;
    Err(Error::failed(surprises.join("\n")).help(format!(
        "another host would build it otherwise, so turn that on or off with `options` under [{table}.{name}]"
    )))
}
