//! `weft abi-diff`. The kinds of change are tested in its own crate; the vendors' releases here are
//! downloaded, and run by `make test-abi-diff`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{Ran, Run, WEFT, cached, clean, install, peer, scratch};

fn abi_diff(old: &Path, new: &Path, status: i32) -> Ran {
    clean(WEFT).args(["abi-diff", "--json"]).args([old, new]).exits(status)
}

fn names(ran: &Ran, severity: &str) -> BTreeSet<String> {
    let report = ran.json();
    let changes =
        report["changes"].as_array().unwrap().iter().filter(|change| change["severity"] == severity);
    changes.map(|change| change["name"].as_str().unwrap().into()).collect()
}

#[test]
fn the_status_tells_a_break_from_an_addition_and_from_a_wrong_path() {
    let scratch = scratch();
    for (prefix, functions) in [("old", "int MPI_A(void);"), ("new", "int MPI_A(void);int MPI_B(void);")] {
        scratch.write(format!("{prefix}/include/mpi.h"), functions);
        let source = scratch.write(format!("{prefix}/lib/mpi.c"), functions.replace(';', "{ return 0; }"));
        scratch
            .command("cc")
            .arg(source)
            .args(["-shared", "-o", &format!("{prefix}/lib/libmpi.so")])
            .succeeds();
    }
    scratch.weft(&["abi-diff", "old", "new"]).succeeds().says("added function MPI_B").says("step: minor");
    let reverse = abi_diff(&scratch.join("new"), &scratch.join("old"), 1);
    assert_eq!(names(&reverse, "break"), ["MPI_B".to_string()].into());
    assert_eq!(reverse.json()["step"], "major");
    scratch.weft(&["abi-diff", "old", "."]).exits(2).says("name an MPI's prefix");
}

fn intel_mpi(version: &str) -> PathBuf {
    cached(&format!("intel-mpi-{version}"), |folder| {
        Command::new("python3").args(["-m", "venv"]).arg(folder).succeeds();
        let wheels = ["impi-devel", "impi-rt"].map(|name| format!("{name}=={version}"));
        Command::new(folder.join("bin/pip")).args(["install", "--no-deps"]).args(wheels).succeeds();
    })
}

#[test]
#[ignore = "downloads two releases of Intel MPI"]
fn a_vendors_minor_release_only_adds() {
    let (old, new) = (intel_mpi("2021.12.0"), intel_mpi("2021.13.1"));
    let forward = abi_diff(&old, &new, 0);
    let (added, harmless) = (names(&forward, "addition"), names(&forward, "harmless"));
    for name in ["MPI_Op_create_c", "MPI_Reduce_local_c", "MPIX_C_BF16"] {
        assert!(added.contains(name), "{name} is not among {added:?}");
    }
    let is_notify_call = |name: &&String| name.starts_with("MPIX_") && name.contains("notify");
    assert_eq!(added.iter().filter(is_notify_call).count(), 9, "{added:?}");
    assert!(harmless.contains("I_MPI_NUMVERSION"));
    for moved in ["MPI_Aint", "MPI_Count"] {
        assert!(!added.contains(moved) && !harmless.contains(moved), "{moved}");
    }
    assert!(names(&abi_diff(&new, &old, 1), "break").is_superset(&added));
}

#[test]
#[ignore = "downloads MPICH and Open MPI"]
fn open_mpi_breaks_programs_built_with_mpich() {
    let broken = names(&abi_diff(&peer("mpich"), &peer("openmpi"), 1), "break");
    for name in ["libmpi", "MPI_Comm", "MPI_Status", "MPI_ANY_SOURCE", "MPI_COMM_WORLD", "MPI_STATUS_SIZE"] {
        assert!(broken.contains(name), "{name}");
    }
}

#[test]
#[ignore = "downloads Open MPI"]
fn weft_breaks_nothing_in_the_standards_part_of_open_mpi() {
    let broken = names(&abi_diff(&peer("openmpi"), &install().prefix, 1), "break");
    // Open MPI's headers have these few names of their own under the standard's prefix.
    let own = ["mpi_attr_predefined_key_max", "mpi_info_key_session_pset_size", "mpi_session_set_info"];
    // It is the C function behind `MPI_CONVERSION_FN_NULL`, which no Fortran compiler would name.
    let own = [&own[..], &["mpi_conversion_fn_null_f"]].concat();
    let is_vendors = |name: &str| ["mpix_", "mpio_", "ompi_"].iter().chain(&own).any(|it| name.contains(it));
    let breaks = Vec::from_iter(broken.iter().filter(|name| !is_vendors(&name.to_lowercase())));
    assert!(breaks.is_empty(), "{breaks:?}");
}

#[test]
#[ignore = "downloads MPICH"]
fn weft_breaks_nothing_in_the_standards_part_of_mpich() {
    let report = abi_diff(&peer("mpich"), &install().prefix, 1).json();
    let is_excepted = |change: &serde_json::Value| {
        let name = change["name"].as_str().unwrap().to_lowercase();
        let is_vendors = ["mpix_", "qmpi_", "__mpi_constants_mod_stream"].iter().any(|it| name.contains(it));
        // The classes that MPI 3.0 removed.
        is_vendors || change["kind"] == "cxx_symbol"
    };
    let changes = report["changes"].as_array().unwrap().iter();
    let breaks: Vec<_> =
        changes.filter(|change| change["severity"] == "break" && !is_excepted(change)).collect();
    assert!(breaks.is_empty(), "{breaks:#?}");
}
