//! The installed wrappers over real compilers. Their exact command lines are tested in their own crate.

mod build_systems;
mod compiling;
mod headers;
mod linking;
mod nvcc;

use std::path::{Path, PathBuf};

use crate::support::{Run, checkout, clean};

fn project(file: &str) -> PathBuf {
    checkout("tests/wrappers/project").join(file)
}

#[track_caller]
fn assert_sums(prefix: &Path, program: &Path) {
    let ran = clean(prefix.join("bin/mpiexec")).args(["-n", "3"]).arg(program).succeeds();
    assert_eq!(ran.stdout, "sum 6\n", "{ran}");
}

/// With no variable set, `program` loads MPI from `prefix` and from nowhere else.
#[track_caller]
fn assert_loads_from(prefix: &Path, program: &Path) {
    let listed = clean("ldd").arg(program).succeeds();
    let libraries: Vec<_> = listed.stdout.lines().filter(|line| line.trim().starts_with("libmpi")).collect();
    let folder = format!("=> {}/lib/", prefix.display());
    assert!(!libraries.is_empty() && libraries.iter().all(|line| line.contains(&folder)), "{listed}");
}
