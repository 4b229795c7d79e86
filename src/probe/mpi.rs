//! Asking an installed MPI what it is.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::manifest::Family;
use crate::shell::{self, Shell};

/// Where the system keeps its own libraries.
pub const SYSTEM_LIBRARY_FOLDERS: [&str; 4] =
    ["/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu", "/usr/lib64", "/usr/lib"];

/// The least programs that use the C header and the Fortran module.
pub const C_TRIAL: &str = "#include <mpi.h>\nint main(void) { return MPI_Init(0, 0); }\n";
pub const FORTRAN_TRIAL: &str =
    "program trial\nuse mpi\ninteger :: status\ncall MPI_Init(status)\nend program\n";

/// Returns a text that changes when the MPI at `home` is replaced.
pub fn stamp(home: &Path) -> String {
    ["bin/mpicc", "bin/mpiexec", "include/mpi.h"].map(|file| super::stamp(&home.join(file))).concat()
}

/// Returns the family and version that the wrapper in `home` owns up to.
pub fn identify(home: &Path) -> Result<(Family, String)> {
    let mpicc = home.join("bin/mpicc");
    if let Some(missing) = ["bin/mpicc", "bin/mpiexec"].iter().find(|file| !home.join(file).is_file()) {
        return Err(Error::usage(format!("{} has no {missing}", home.display()))
            .help("give the folder that the MPI was installed into, the one above its bin"));
    }
    let mut shell = Shell::clean();
    // The compiler that the MPI was built with may not be here, and has nothing to add.
    for name in ["MPICH_CC", "I_MPI_CC"] {
        shell.set(name, "true");
    }
    shell.set("I_MPI_ROOT", home);
    shell.set("HOME", "/");
    const NAMES: [(&str, Family); 4] = [
        ("Open MPI", Family::OpenMpi),
        ("Intel(R) MPI", Family::Intel),
        ("MVAPICH", Family::Mvapich),
        ("MPICH", Family::Mpich),
    ];
    let answer = ["--showme:version", "-v"].into_iter().find_map(|query| {
        let output = shell.command(&mpicc).arg(query).output().ok()?;
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        NAMES.iter().find_map(|&(name, family)| {
            let line = said.lines().find_map(|line| line.rsplit_once(&format!(" {name}")))?.1;
            Some((family, super::first_version(line)?))
        })
    });
    let (family, version) = answer.ok_or_else(|| {
        Error::usage(format!("{} does not say which MPI it belongs to", mpicc.display()))
            .help("Weft adopts Open MPI, MPICH, MVAPICH and Intel MPI")
    })?;
    Ok(match family {
        // Its wrapper leaves out the update's number.
        Family::Intel => {
            let header = std::fs::read_to_string(home.join("include/mpi.h")).unwrap_or_default();
            (
                family,
                super::macro_value(&header, "I_MPI_VERSION")
                    .and_then(super::first_version)
                    .unwrap_or(version),
            )
        }
        // The wrapper of MVAPICH 4 still carries its parent's name.
        Family::Mpich if configuration(family, home).starts_with("MVAPICH") => (Family::Mvapich, version),
        _ => (family, version),
    })
}

/// How the MPI says it was configured; empty if it has no way to say.
fn configuration(family: Family, home: &Path) -> String {
    let mut shell = Shell::clean();
    shell.set("LD_LIBRARY_PATH", home.join(library_folder(home)));
    shell.set("OPAL_PREFIX", home);
    shell.set("HOME", "/");
    let said = match family {
        Family::OpenMpi => shell::capture_text(shell.command(home.join("bin/ompi_info")).arg("--parsable")),
        _ => shell::capture_text(&mut shell.command(home.join("bin/mpichversion"))),
    };
    said.unwrap_or_default()
}

/// Returns the features that the MPI was built with, among `cuda`, `ofi`, `ucx` and `verbs`.
pub fn features(family: Family, home: &Path) -> Vec<String> {
    if family == Family::Intel {
        return vec!["ofi".into()];
    }
    let said = configuration(family, home);
    let device = said.lines().find_map(|line| line.split_once(" Device:")).map_or("", |(_, device)| device);
    let has = |signs: &[&str]| signs.iter().any(|sign| said.contains(sign));
    let found = [
        ("cuda", has(&["mca:coll:cuda:", "mca:accelerator:cuda:", "--with-cuda=/", "--enable-cuda"])),
        ("ofi", has(&["mca:mtl:ofi:", "mca:btl:ofi:"]) || device.contains("ofi")),
        ("ucx", has(&["mca:pml:ucx:"]) || device.contains("ucx")),
        ("verbs", has(&["mca:btl:openib:"]) || device.contains("mrail")),
    ];
    found.into_iter().filter(|&(_, present)| present).map(|(name, _)| name.into()).collect()
}

/// Returns the folder of its libraries, relative to `home`.
pub fn library_folder(home: &Path) -> PathBuf {
    let multiarch = format!("lib/{}-linux-gnu", std::env::consts::ARCH);
    let holds_mpi =
        |folder: &&str| libraries(&home.join(folder)).iter().any(|name| name.starts_with("libmpi."));
    ["lib", "lib64", "lib/release", &multiarch].into_iter().find(holds_mpi).unwrap_or("lib").into()
}

/// Returns the ABIs whose programs find a library in `folder`, among `mpich`, `openmpi` and `standard`.
pub fn abis(family: Family, folder: &Path) -> Vec<String> {
    let libraries = libraries(folder);
    let has = |name: &str| libraries.contains(name);
    let found = [
        ("mpich", family != Family::OpenMpi && (has("libmpi.so.12") || has("libmpich.so.12"))),
        ("openmpi", family == Family::OpenMpi),
        ("standard", has("libmpi_abi.so.1")),
    ];
    found.into_iter().filter(|&(_, present)| present).map(|(name, _)| name.into()).collect()
}

/// Returns the file names of the shared libraries in `folder`.
pub fn libraries(folder: &Path) -> BTreeSet<String> {
    let names = std::fs::read_dir(folder).into_iter().flatten().flatten();
    names.flat_map(|entry| entry.file_name().into_string()).filter(|name| name.contains(".so")).collect()
}

/// Whether `path` is an MPI's own library, as opposed to `libmpfr`, or to a library built on MPI such as `libmpi_hdf5`.
pub fn is_mpi_library(path: impl AsRef<Path>) -> bool {
    const STEMS: [&str; 6] =
        ["libmpi", "libmpi_abi", "libmpich", "libmpifort", "libmpichfort", "libmpi_mpifh"];
    let name = path.as_ref().file_name().unwrap_or_default().to_string_lossy();
    name.split_once(".so").is_some_and(|(stem, _)| STEMS.contains(&stem))
}

/// Whether the system's own folders have `library`.
pub fn system_has(library: &str) -> bool {
    SYSTEM_LIBRARY_FOLDERS.iter().any(|folder| Path::new(folder).join(library).exists())
}
