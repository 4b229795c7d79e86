//! The files by which Spack, EasyBuild and build systems recognise a variant as one of MPICH's family.

use std::collections::BTreeMap;

pub use weft_api::MPICH_RELEASE as RELEASE;
use weft_modules::quote;

use super::Builder;
use crate::error::Result;
use crate::files;

const SCRIPT: &str = include_str!("mpichversion.sh");

pub(super) fn install(builder: &Builder, wrappers: &weft_wrapper::Config) -> Result<()> {
    let variant = &builder.job.variant;
    let libraries = builder.folder.join("lib");
    for (ours, theirs) in [("libmpi", "libmpich"), ("libmpifort", "libmpichfort")] {
        for extension in ["so", "a"] {
            let target = format!("{ours}.{extension}");
            if libraries.join(&target).exists() {
                files::symlink(target, &libraries.join(format!("{theirs}.{extension}")))?;
            }
        }
    }
    for file in wrappers.pkg_config_files().into_iter().filter(|file| file.path.ends_with("/mpi.pc")) {
        let mut values: BTreeMap<_, _> = file.variables.into_iter().collect();
        // Those who ask for this package compare its version with MPICH's.
        values.insert("version", RELEASE.into());
        files::write(&libraries.join("pkgconfig/mpich.pc"), builder.templates.render("mpi.pc", &values)?)?;
    }
    let values = [
        ("MPICH", RELEASE),
        ("VERSION", &variant.version),
        ("VARIANT", &variant.name),
        ("FABRIC", variant.fabric.name()),
        ("FORTRAN", if variant.compiler.fc.is_some() { "enable" } else { "disable" }),
    ];
    let values = values.map(|(name, value)| format!("{name}={}", quote::sh(value))).join(" ");
    let script = SCRIPT.replace("@VALUES@", &values);
    files::write_program(&builder.folder.join("bin/mpichversion"), script)
}
