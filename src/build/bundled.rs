//! A variant of the bundled runtime: a link, not a compile.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use weft_api::kit::{self, Gpu, Library};

use super::{Builder, cuda, embedded, fortran, glibc, java, mpich_family, open_mpi};
use crate::config::Rpath;
use crate::error::{Context, Result};
use crate::files;
use crate::manifest::Built;
use crate::plan::bundled::{Runtime, SHARE};
use crate::templates;

/// What Rust's standard library needs. Since glibc 2.34 all are part of libc.
const SYSTEM_LIBRARIES: [&str; 6] = ["-Wl,--as-needed", "-lpthread", "-ldl", "-lrt", "-lutil", "-lm"];

/// Links the bundled runtime's libraries, and installs them with its headers and programs.
pub(super) fn build(builder: &Builder, runtime: &Runtime) -> Result<Built> {
    let Runtime { rpath, mvapich_names, open_mpi_abi, .. } = *runtime;
    let variant = &builder.job.variant;
    let is_network = |name: &&str| *name != weft_settings::transports::SHM.name;
    let network = Vec::from_iter(variant.fabric.bundled_transports().filter(is_network));

    let kernels = variant.cuda.as_ref().map(|toolkit| cuda::kernels(builder, toolkit)).transpose()?;
    let gpu = kernels
        .as_deref()
        .map_or(Gpu::Absent { advice: &builder.job.gpu_advice }, |kernels| Gpu::Cuda { kernels });

    let fc = fortran::conventions(builder)?;
    let fortran_headers =
        kit::fortran_headers(fc.is_some_and(|fc| fc.compares_calls && fc.abilities.unchecked.is_some()));
    for header in kit::headers().into_iter().chain(fortran_headers).chain(kit::extension_headers(gpu)) {
        files::write(&builder.folder.join(header.path), header.text)?;
    }
    let fortran_true = fc.map_or(1, |fc| fc.truth);
    files::write(
        &builder.work.join("variant.c"),
        kit::variant_source(&variant.name, &network, gpu, fortran_true),
    )?;
    let driver = builder.c_driver()?;
    builder.in_folder(builder.work, |workspace| driver.compile(workspace, "variant.c"))?;
    link(builder, Library::Mpi, embedded::MPI, &["variant.o"], &[], &[])?;
    link(builder, Library::MpiAbi, embedded::MPI_ABI, &["variant.o"], &[], &[])?;
    if open_mpi_abi {
        open_mpi::install(builder)?;
        fortran::install_for_open_mpi(builder)?;
    }
    let modules = fortran::install(builder)?;
    let mut remarks = modules.map(|modules| modules.remarks.clone()).unwrap_or_default();
    let fortran_header_only = modules.is_some_and(|modules| modules.header_only);
    super::library::install(builder)?;
    if let Some(bindings) = &builder.job.stack.java {
        java::install(builder, bindings)?;
    }
    link_other_names(builder, mvapich_names)?;
    super::preload::install(builder)?;
    let mut languages = install_programs(builder, rpath)?;
    languages.retain(|language| language != "fortran" || !fortran_header_only);
    for (name, _) in templates::embedded().filter(|(name, _)| name.starts_with(SHARE)) {
        files::write(&builder.folder.join(name), builder.templates.render(name, variant)?)?;
    }
    remarks.extend(glibc::remark(builder));
    Ok(Built {
        languages,
        fortran_header_only,
        abis: ["mpich", "standard"]
            .into_iter()
            .chain(open_mpi_abi.then_some("openmpi"))
            .map(Into::into)
            .collect(),
        transports: ["shm"].iter().chain(&network).map(ToString::to_string).collect(),
        features: kernels.iter().map(|_| "cuda".into()).collect(),
        remarks,
        library_folder: "lib".into(),
        jdk: builder.job.stack.java.as_ref().map(|java| java.jdk.clone()),
        ..Built::default()
    })
}

/// Links `archive` with `inputs` and `libraries`. Paths are relative, so that none ends up in the result.
pub(super) fn link(
    builder: &Builder,
    library: Library,
    archive: &[u8],
    inputs: &[&str],
    libraries: &[&str],
    more_exports: &[String],
) -> Result<()> {
    let compiler = &builder.job.compiler;
    let soname = library.soname();
    files::write(&builder.work.join("runtime.a"), archive)?;
    files::write(&builder.work.join("exports.map"), library.version_script(more_exports))?;
    let mut cc = builder.command(&compiler.record.cc);
    cc.args(&builder.c_driver()?.shared).args(&compiler.cflags);
    cc.args(["-Wl,-z,defs", "-o", soname])
        .args(inputs)
        .args([&format!("-Wl,-u,{}", library.anchor()), "runtime.a"])
        .args(libraries);
    cc.arg(format!("-Wl,-soname,{soname},--version-script=exports.map,--gc-sections"));
    if !library.is_fortran() {
        cc.args(super::library::linker_options(&builder.job.variant.libraries));
    }
    // A profiler must be able to replace the Fortran routines that `use mpi` reaches through others.
    cc.args((!library.is_fortran()).then_some("-Wl,-Bsymbolic-functions"));
    // Helper threads and an exit handler outlive any `dlclose`, so the library must too.
    glibc::link(builder, cc.arg("-Wl,-z,relro,-z,noexecstack,-z,nodelete").args(SYSTEM_LIBRARIES))?;
    move_to_lib(builder, soname)?;
    // Without a Fortran compiler, `libmpifort` too is only for running binaries.
    if !library.has_wrapper() || (library.is_fortran() && compiler.record.fc.is_none()) {
        return Ok(());
    }
    files::symlink(soname, &builder.folder.join("lib").join(soname).with_extension(""))?;
    super::static_library::install(builder, soname, &[inputs, &["runtime.a"]].concat())
}

/// Moves a library from the work folder into the variant.
pub(super) fn move_to_lib(builder: &Builder, soname: &str) -> Result<()> {
    let installed = builder.folder.join("lib").join(soname);
    files::create_parent(&installed)?;
    std::fs::rename(builder.work.join(soname), &installed).cannot("create", &installed)
}

/// Adds links with Debian's names for the MPICH ABI, MVAPICH's, and those in the pkg-config files. Being links, each
/// loads as the one library.
fn link_other_names(builder: &Builder, mvapich_names: bool) -> Result<()> {
    let folder = builder.folder.join("lib");
    for (library, debian, mvapich) in [
        (Library::Mpi, "libmpich.so.12", "libmpi.so.0"),
        (Library::Fortran, "libmpichfort.so.12", "libmpifort.so.0"),
    ] {
        let names = [debian].into_iter().chain(mvapich_names.then_some(mvapich));
        for name in names.filter(|_| folder.join(library.soname()).exists()) {
            files::symlink(library.soname(), &folder.join(name))?;
        }
    }
    // C++ programs list these, though few use anything in them.
    for name in ["libmpicxx.so.12", "libmpichcxx.so.12", "libmpicxx.so"]
        .into_iter()
        .chain(mvapich_names.then_some("libmpicxx.so.0"))
    {
        files::symlink(Library::Mpi.soname(), &folder.join(name))?;
    }
    for file in ["mpi.so", "mpi.a", "mpifort.so", "mpifort.a"] {
        let target = format!("lib{file}");
        if folder.join(&target).exists() {
            files::symlink(target, &folder.join(format!("lib{}{file}", weft_wrapper::ALIAS_PREFIX)))?;
        }
    }
    Ok(())
}

/// Installs the wrappers, pkg-config files and launcher, and says which languages they compile.
fn install_programs(builder: &Builder, rpath: Rpath) -> Result<Vec<String>> {
    let variant = &builder.job.variant;
    let words =
        |program: Option<&PathBuf>| program.iter().map(|path| path.to_string_lossy().into()).collect();
    let config = weft_wrapper::Config {
        variant: variant.name.clone(),
        version: variant.version.clone(),
        cc: words(Some(&variant.compiler.cc)),
        cxx: words(variant.compiler.cxx.as_ref()),
        fc: words(variant.compiler.fc.as_ref()),
        nvcc: words(variant.cuda.as_ref().map(|cuda| cuda.root.join("bin/nvcc")).as_ref()),
        javac: words(builder.job.stack.java.as_ref().map(|java| java.jdk.javac()).as_ref()),
        fortran_flags: Vec::new(),
        rpath: match rpath {
            Rpath::Runpath => weft_wrapper::Rpath::Runpath,
            Rpath::Rpath => weft_wrapper::Rpath::Rpath,
            Rpath::None => weft_wrapper::Rpath::None,
        },
    };
    let path = builder.folder.join(weft_wrapper::CONFIG_PATH);
    files::write(&path, config.render().cannot("write", &path)?)?;
    for file in config.pkg_config_files() {
        let values: BTreeMap<_, _> = file.variables.into_iter().collect();
        files::write(&builder.folder.join(file.path), builder.templates.render("mpi.pc", &values)?)?;
    }
    mpich_family::install(builder, &config)?;
    let wrappers: Vec<&str> = config.wrappers().map(|wrapper| wrapper.name).collect();
    install_program(builder.folder, embedded::WRAPPER, &wrappers)?;
    install_program(builder.folder, embedded::MPIEXEC, &["mpiexec", "mpirun"])?;

    let languages =
        [("c", &config.cc), ("cxx", &config.cxx), ("fortran", &config.fc), ("java", &config.javac)];
    Ok(languages.iter().filter(|(_, words)| !words.is_empty()).map(|(name, _)| name.to_string()).collect())
}

/// Installs `program` under the first of `names`. The others are links to it and to its man page.
fn install_program(folder: &Path, program: &[u8], names: &[&str]) -> Result<()> {
    files::write_program(&folder.join("bin").join(names[0]), program)?;
    for name in &names[1..] {
        files::symlink(names[0], &folder.join("bin").join(name))?;
        files::symlink(format!("{}.1", names[0]), &folder.join(format!("share/man/man1/{name}.1")))?;
    }
    Ok(())
}
