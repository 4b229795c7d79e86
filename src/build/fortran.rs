//! The bundled runtime's Fortran modules and library.

use std::ffi::OsStr;

use weft_api::kit::{self, Library};

use super::{Site, bundled, embedded};
use crate::error::{Context, Result};
use crate::files;
use crate::probe::compiler::Compiled;

/// Installs the modules and links `libmpifort`, if the variant has a Fortran compiler.
pub(super) fn install(site: &Site) -> Result<()> {
    let compiled =
        site.job.compiler.fortran_modules.get_or_init(|| compile(site)).as_ref().map_err(Clone::clone)?;
    if compiled.is_empty() {
        return Ok(());
    }
    let mut inputs = Vec::new();
    for (name, bytes) in compiled {
        if name.ends_with(".o") {
            files::write(&site.work.join(name), bytes)?;
            inputs.push(name.as_str());
        } else {
            files::write(&site.folder.join("include").join(name), bytes)?;
        }
    }
    let search =
        format!("-L{}", site.folder.strip_prefix(site.work).unwrap_or(site.folder).join("lib").display());
    inputs.extend([&search, "-Wl,-rpath,$ORIGIN,--enable-new-dtags"]);
    bundled::link(site, Library::Fortran, embedded::FORTRAN, &inputs, &["-lmpi"])
}

fn compile(site: &Site) -> Result<Compiled> {
    let compiler = &site.job.compiler;
    let (Some(fc), Some(identity)) = (&compiler.record.fc, &compiler.fortran) else { return Ok(Vec::new()) };
    let folder = site.work.join("fortran");
    for source in kit::fortran_sources() {
        files::write(&folder.join(source.path), source.text)?;
        let mut command = site.command(fc);
        command.current_dir(&folder).args(&compiler.fflags);
        site.log.run(command.args(["-c", "-fPIC", &identity.dialect.module_folder, ".", source.path]))?;
    }
    let mut compiled = Compiled::new();
    for entry in walkdir::WalkDir::new(&folder).sort_by_file_name() {
        let entry = entry.cannot("read", &folder)?;
        if matches!(entry.path().extension().and_then(OsStr::to_str), Some("o" | "mod")) {
            let bytes = files::read(entry.path())?;
            compiled.push((entry.file_name().to_string_lossy().into(), bytes));
        }
    }
    Ok(compiled)
}
