//! The bundled runtime's Fortran modules and libraries.

use std::ffi::OsStr;
use std::path::Path;

use object::{Object, ObjectSymbol};
use weft_api::kit::{self, File, Library};

use super::{Builder, bundled, embedded};
use crate::error::{Context, Result};
use crate::files;
use crate::probe::compiler::Modules;
use crate::probe::fortran::{Conventions, Probes};

/// Tries the variant's Fortran compiler, if it has one, in a folder of the probes' own.
fn with_probes<T>(builder: &Builder, work: impl FnOnce(&Probes) -> T) -> Option<T> {
    let compiler = &builder.job.compiler;
    let fc = compiler.record.fc.as_ref()?;
    let dialect = &compiler.fortran.as_ref()?.dialect;
    Some(
        builder.in_folder(&builder.work.join("probes"), |workspace| work(&Probes { workspace, fc, dialect })),
    )
}

/// Returns the Fortran compiler's calling conventions. A compiler is tried once, for all its variants.
pub(super) fn conventions<'a>(builder: &Builder<'a>) -> Result<Option<&'a Conventions>> {
    let probe = || with_probes(builder, |probes| probes.conventions()).transpose();
    builder
        .job
        .compiler
        .fortran_conventions
        .get_or_init(probe)
        .as_ref()
        .map(Option::as_ref)
        .map_err(Clone::clone)
}

/// What other MPIs need to build, since their sources call one procedure with buffers of different types.
pub(super) fn allow_mismatch(builder: &Builder) -> Vec<String> {
    with_probes(builder, |probes| probes.allow_mismatch().to_vec()).unwrap_or_default()
}

/// Installs the modules, if the variant has a Fortran compiler, and links `libmpifort`, which binaries need regardless.
pub(super) fn install<'a>(builder: &Builder<'a>) -> Result<Option<&'a Modules>> {
    let compiler = &builder.job.compiler;
    let (Some(fc), Some(conventions)) = (&compiler.record.fc, conventions(builder)?) else {
        link(builder, Library::Fortran, &[], &[], &[])?;
        return Ok(None);
    };
    let modules = compiler.fortran_modules.get_or_init(|| compile(builder, fc, conventions));
    let modules = modules.as_ref().map_err(Clone::clone)?;
    let mut inputs = Vec::new();
    let mut exports = Vec::new();
    for (name, bytes) in &modules.files {
        if name.ends_with(".o") {
            files::write(&builder.work.join(name), bytes)?;
            inputs.push(name.as_str());
            exports.extend(definitions(bytes));
        } else {
            files::write(&builder.folder.join("include").join(name), bytes)?;
        }
    }
    // Only gfortran's and flang's modules are known to need no run-time library. Any Fortran program brings its own.
    let is_open = conventions.abilities.descriptors.is_none();
    let options: &[_] = if is_open { &["-Wl,--unresolved-symbols=ignore-all"] } else { &[] };
    link(builder, Library::Fortran, &inputs, options, &exports)?;
    Ok(Some(modules))
}

/// Installs the Fortran library for Open MPI's ABI. One library holds what Open MPI has in three. Being links, the
/// other names load as that one.
pub(super) fn install_for_open_mpi(builder: &Builder) -> Result<()> {
    link(builder, Library::OpenMpiFortran, &[], &[], &[])?;
    for name in ["libmpi_usempi_ignore_tkr.so.40", "libmpi_usempif08.so.40"] {
        files::symlink(Library::OpenMpiFortran.soname(), &builder.folder.join("lib").join(name))?;
    }
    Ok(())
}

/// Links a Fortran library to the C library beside it.
fn link(
    builder: &Builder,
    library: Library,
    objects: &[&str],
    options: &[&str],
    exports: &[String],
) -> Result<()> {
    let (archive, c_library) = match library {
        Library::Fortran => (embedded::FORTRAN, Library::Mpi),
        _ => (embedded::OPEN_MPI_FORTRAN, Library::OpenMpi),
    };
    let folder = builder.folder.strip_prefix(builder.work).unwrap_or(builder.folder).join("lib");
    let c_library = folder.join(c_library.soname());
    let libraries = [&c_library.to_string_lossy(), "-Wl,-rpath,$ORIGIN,--enable-new-dtags"];
    bundled::link(builder, library, archive, objects, &[&libraries, options].concat(), exports)
}

/// Returns the MPI symbols that a module's `object` defines. Each compiler has its own names for a module's procedures
/// and data, and programs refer to them.
fn definitions(object: &[u8]) -> Vec<String> {
    let Ok(file) = object::File::parse(object) else { return Vec::new() };
    let defined = file.symbols().filter(|symbol| symbol.is_global() && !symbol.is_undefined());
    let names = defined.filter_map(|symbol| symbol.name().ok());
    names.filter(|name| name.to_lowercase().contains("mpi")).map(String::from).collect()
}

fn compile(builder: &Builder, fc: &Path, conventions: &Conventions) -> Result<Modules> {
    let compiler = &builder.job.compiler;
    let folder = builder.work.join("fortran");
    let flags = compiler.fortran.iter().flat_map(|identity| &identity.dialect.fortran_flags);
    let abilities = conventions.abilities;
    let compiles = |source: &File| {
        files::write(&folder.join(source.path), &source.text)?;
        let mut command = builder.command(fc);
        command.current_dir(&folder).args(&compiler.fflags).args(flags.clone());
        match builder.log.run(command.args(["-c", source.path])) {
            // The compilers whose descriptors the library reads compile them all, so something else went wrong.
            Err(error) if abilities.descriptors.is_some() => Err(error),
            result => Ok(result.is_ok()),
        }
    };
    for source in kit::fortran_sources(abilities) {
        if !compiles(&source)? {
            return Ok(header_only(fc));
        }
    }
    // A failed compile may leave files, so these are taken first.
    let mut files = products(&folder)?;
    let f08_obstacle = match (conventions.f08_obstacle, kit::f08_source(abilities)) {
        (Some(obstacle), _) => Some(obstacle),
        (None, None) => Some("it has no way to declare a buffer of any type"),
        (None, Some(source)) if compiles(&source)? => None,
        (None, Some(_)) => Some("it cannot compile that module, as the build's log shows"),
    };
    let fc = fc.display();
    let mut remarks = Vec::new();
    match f08_obstacle {
        Some(why) => remarks.push(format!("{fc} gets no mpi_f08, because {why}.")),
        None => files = products(&folder)?,
    }
    if abilities.descriptors.is_none() {
        remarks.push(format!(
            "{fc} passes buffers without a descriptor that Weft reads, so nonblocking calls need contiguous ones."
        ));
    }
    Ok(Modules { files, remarks, header_only: false })
}

/// Returns the objects and module files in `folder`.
fn products(folder: &Path) -> Result<Vec<(String, Vec<u8>)>> {
    let mut products = Vec::new();
    for entry in walkdir::WalkDir::new(folder).sort_by_file_name() {
        let entry = entry.cannot("read", folder)?;
        if matches!(entry.path().extension().and_then(OsStr::to_str), Some("o" | "mod")) {
            products.push((entry.file_name().to_string_lossy().into(), files::read(entry.path())?));
        }
    }
    Ok(products)
}

fn header_only(fc: &Path) -> Modules {
    let remark = format!(
        "{} cannot compile the Fortran modules, as the build's log shows, so only mpif.h works.",
        fc.display()
    );
    Modules { files: Vec::new(), remarks: vec![remark], header_only: true }
}
