//! Commands that start a container with a variant in place of the image's own MPI.
//!
//! Each name that an MPI library goes by gets a [stub](weft_loading::stub), which is preloaded and needs the
//! variant's library by its whole path.

mod host;

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use weft_loading::stub::stub;
use weft_modules::quote;

use super::{Folder, Outcome, Source, text, word};
use crate::config::Fabric;
use crate::error::{Context, Result};
use crate::manifest::{Family, Variant};
use crate::probe::mpi;
use crate::shell::Shell;

/// Where a variant's folder of the export is in the container. The scripts name it too.
const INSIDE: &str = "/.weft/export";

/// Each ABI's libraries, with all the names that each goes by: its makers', Debian's and MVAPICH's.
const LIBRARIES: [(&str, &[&str]); 7] = [
    ("mpich", &["libmpi.so.12", "libmpich.so.12", "libmpi.so.0"]),
    ("mpich", &["libmpifort.so.12", "libmpichfort.so.12", "libmpifort.so.0"]),
    ("openmpi", &["libmpi.so.40"]),
    ("openmpi", &["libmpi_mpifh.so.40"]),
    ("openmpi", &["libmpi_usempi_ignore_tkr.so.40"]),
    ("openmpi", &["libmpi_usempif08.so.40"]),
    ("standard", &["libmpi_abi.so.1"]),
];
/// The bundled runtime's C++ libraries. Another MPI's would bring in the host's libstdc++, so with that the image keeps
/// its own.
const CXX_LIBRARIES: [(&str, &[&str]); 2] = [
    ("mpich", &["libmpicxx.so.12", "libmpichcxx.so.12", "libmpicxx.so.0"]),
    ("openmpi", &["libmpi_cxx.so.40"]),
];

pub(super) fn export(source: &Source, variants: &[&Variant], folder: &mut Folder) -> Result<Vec<Outcome>> {
    let each = |variant: &&Variant| {
        export_one(source, variant, folder).context(|| format!("cannot export {}", variant.name))
    };
    variants.iter().map(each).collect()
}

fn export_one(source: &Source, variant: &Variant, folder: &mut Folder) -> Result<Outcome> {
    let home = source.home(variant);
    if is_shared(&home) {
        return Ok(Outcome::LeftOut {
            reason: format!("binding {} would hide the image's own", home.display()),
        });
    }
    let library_folder = home.join(&variant.built.library_folder);
    let present = |(abi, names): (&'static str, &'static [&'static str])| {
        let file = names.iter().map(|name| library_folder.join(name)).find(|file| file.exists())?;
        Some((abi, names, file))
    };
    let cxx = CXX_LIBRARIES.into_iter().filter(|_| variant.family == Family::Weft);
    let libraries: Vec<_> = LIBRARIES.into_iter().chain(cxx).filter_map(present).collect();
    let Some(&(usual_abi, ..)) = libraries.first() else {
        let reason = "it has no shared library with MPICH's ABI, Open MPI's or the standard one".into();
        return Ok(Outcome::LeftOut { reason });
    };

    let shell = Shell::for_variant(source.prefix.root(), source.manifest, variant)?;
    let own = Path::new(&variant.name);
    for (abi, names, file) in &libraries {
        for name in *names {
            folder.add(
                own.join("lib").join(abi).join(name),
                stub(name.as_bytes(), file.as_os_str().as_bytes()),
            );
        }
    }

    let mut trees = Vec::from_iter(Some(source.prefix.name().to_owned()).filter(|root| !is_shared(root)));
    let mut files: Vec<PathBuf> = libraries.into_iter().map(|(_, _, file)| file).collect();
    let mut opened = opened(variant);
    let mut homes = vec![home.clone()];
    for library in variant.libraries.iter().filter(|library| !library.is_system()) {
        // The MPI finds this one where it is, and never the system's.
        opened.retain(|name| !library.provides(name));
        let folder = library.home(&home).join(&library.library_folder);
        let names = mpi::libraries(&folder).into_iter().filter(|name| library.provides(name));
        files.extend(names.map(|name| folder.join(name)));
        homes.push(library.home(&home));
    }
    for home in homes {
        if !is_shared(&home) && !trees.iter().any(|tree| home.starts_with(tree)) {
            trees.push(home);
        }
    }
    let mut binds: Vec<(PathBuf, PathBuf)> = vec![(folder.root().join(own), INSIDE.into())];
    binds.extend(trees.iter().map(|tree| (tree.clone(), tree.clone())));
    binds.extend(host::libraries(&shell, &files, opened, &trees)?);

    let list: String = binds.iter().map(|(from, to)| format!("    {} {}\n", word(from), word(to))).collect();
    let settings = format!(
        "# Written by Weft; `weft export container` replaces this file.\nABI={usual_abi}\nCUDA={}\nBINDS=(\n{list})\n",
        variant.cuda.is_some()
    );
    folder.add(own.join("host.bash"), settings);
    folder.add(own.join("environment.sh"), environment(source, variant));
    folder.add_program(own.join("enter"), include_str!("enter.sh"));
    for engine in ["apptainer", "podman"] {
        folder.add_program(own.join(engine), include_str!("launch.sh"));
    }
    let command = word(&folder.root().join(own).join("apptainer"));
    let usage = vec![format!("{} -n 4 {command} IMAGE -- PROGRAM", word(&home.join("bin/mpiexec")))];
    Ok(Outcome::Exported { name: text(&folder.root().join(own)), usage })
}

/// Whether an image keeps its own software in this folder, which a bind would hide.
fn is_shared(folder: &Path) -> bool {
    ["/", "/usr", "/usr/local", "/opt"].iter().any(|shared| folder == Path::new(shared))
}

/// Returns the libraries that the variant opens by name as it runs.
fn opened(variant: &Variant) -> Vec<&'static str> {
    let is_held = |name: &str| {
        // Intel MPI always runs on libfabric.
        variant.built.transports.iter().any(|known| known == name)
            || variant.family == Family::Intel && name == Fabric::Ofi.name()
    };
    let held = weft_settings::transports::NETWORK.iter().filter(|transport| is_held(transport.name));
    let of_transports = held.flat_map(|transport| transport.libraries).map(|(soname, _)| *soname);
    (variant.family == Family::Weft).then_some("libpmix.so.2").into_iter().chain(of_transports).collect()
}

/// Returns the part of the variant's module that a running program needs.
fn environment(source: &Source, variant: &Variant) -> String {
    // The image's own tools and wrappers stay in charge of building.
    const FOR_BUILDING: [&str; 5] = ["PATH", "MANPATH", "PKG_CONFIG_PATH", "LD_RUN_PATH", "CLASSPATH"];
    let environment = source.environment_without_compilers(variant);
    let mut lines = String::from("# Written by Weft; `weft export container` replaces this file.\n");
    for (name, path) in environment.paths.iter().filter(|(name, _)| !FOR_BUILDING.contains(&&**name)) {
        lines += &format!("export {name}={}\"${{{name}:+:${name}}}\"\n", quote::sh(path));
    }
    for (name, value) in environment.variables.iter().filter(|(name, _)| !name.starts_with("MPI")) {
        lines += &format!("export {name}={}\n", quote::sh(value));
    }
    for (name, value) in &environment.defaults {
        lines += &format!("[ -n \"${{{name}+set}}\" ] || export {name}={}\n", quote::sh(value));
    }
    lines
}
