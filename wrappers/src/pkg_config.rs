//! The pkg-config files, which give a wrapper's flags without running it.

use crate::config::{Config, Rpath};
use crate::flags::static_system_flags;
use crate::names::{Language, Wrapper};

/// Each package, and the wrapper that it stands for.
const PACKAGES: &[(&str, &str)] = &[
    ("weft", "mpicc"),
    ("mpi", "mpicc"),
    ("mpi-c", "mpicc"),
    ("mpi-cxx", "mpicxx"),
    ("mpi-fort", "mpifort"),
    ("mpi-abi", "mpicc_abi"),
    // Meson 1.0 asks for these before it tries any wrapper, and would find the system's Open MPI.
    ("ompi-c", "mpicc"),
    ("ompi-cxx", "mpicxx"),
    ("ompi-fort", "mpifort"),
];

/// The packages that CMake reads. CMake's FindMPI reads these, and looks for each `-l` in the system's folders and
/// never in the `-L`.
const READ_BY_FIND_MPI: &[&str] = &["mpi-c", "mpi-cxx", "mpi-fort"];

/// The start of each library's second name. Those packages ask for `-lweftmpi` in place of `-lmpi`, so a variant has a
/// link of that name to each library.
pub const ALIAS_PREFIX: &str = "weft";

#[derive(Debug)]
pub struct PkgConfigFile {
    /// The file's path, relative to the variant's prefix.
    pub path: String,
    /// The context for `templates/mpi.pc.tera`.
    pub variables: Vec<(&'static str, String)>,
}

impl Config {
    /// Returns the pkg-config files for the languages that the variant has.
    pub fn pkg_config_files(&self) -> Vec<PkgConfigFile> {
        let files = PACKAGES.iter().filter_map(|(package, name)| {
            let wrapper = self.wrappers().find(|wrapper| wrapper.name == *name)?;
            let path = format!("lib/pkgconfig/{package}.pc");
            Some(PkgConfigFile { path, variables: self.pkg_config_variables(package, wrapper) })
        });
        files.collect()
    }

    fn pkg_config_variables(&self, package: &str, wrapper: Wrapper) -> Vec<(&'static str, String)> {
        let link = |prefix: &str, separator: &str| {
            let options: Vec<_> =
                wrapper.libraries().iter().map(|name| format!("-l{prefix}{name}")).collect();
            options.join(separator)
        };
        let flags = if wrapper.language == Language::Fortran { &self.fortran_flags[..] } else { &[] };
        let mut rpath = if self.rpath == Rpath::None { "" } else { "-Wl,-rpath,${libdir}" };
        let mut libraries = link("", " ");
        let mut leading = String::new();
        if READ_BY_FIND_MPI.contains(&package) {
            // Only the linker sees MPI's libraries. They lead because FindMPI splits the first word at spaces,
            // and pkgconf joins adjacent `-Wl,` words without escaping them. FindMPI insists on one `-l`.
            leading = format!("-Wl,--push-state,--no-as-needed,{},--pop-state", link(ALIAS_PREFIX, ","));
            libraries = "-lm".into();
            // Meson drops a `-L` that no `-l` of its own needs, so the linker is told the folder too. It searches
            // that after the system's, which is why the libraries go by names that no other MPI has.
            rpath = if self.rpath == Rpath::None {
                "-Wl,-L${libdir}"
            } else {
                "-Wl,-rpath,${libdir},-L${libdir}"
            };
        }
        vec![
            ("variant", self.variant.clone()),
            ("version", self.version.clone()),
            ("language", wrapper.language.name().into()),
            ("include_folder", wrapper.include_folder().into()),
            ("flags", flags.join(" ")),
            ("rpath", rpath.into()),
            ("leading", leading),
            ("libraries", libraries),
            ("system_libraries", static_system_flags(wrapper.language).join(" ")),
        ]
    }
}
