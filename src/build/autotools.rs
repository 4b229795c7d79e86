//! Configure, make, make install: how an MPI or a library is built from its source.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::relocate::Relocation;
use super::{Builder, download};
use crate::error::{Context, Error, Result};
use crate::files;
use crate::manifest::Origin;
use crate::plan::library::LibraryJob;
use crate::plan::recipe::VARIANT;
use crate::plan::tarball::Tarball;
use crate::shell::Shell;

/// The bytes kept in each program and library for the folders that it is later told to search.
const ROOM: usize = 512;
/// The place of the licence texts in an installed MPI or library.
pub const LICENSES: &str = "share/doc/licenses";

/// One build from source, of an MPI or of a library.
pub struct Autotools<'a> {
    pub builder: &'a Builder<'a>,
    /// What the progress line calls it.
    pub title: &'a str,
    pub tarball: &'a Tarball,
    pub origin: &'a Origin,
    /// The prefix that configure is told of.
    pub configured: &'a Path,
    /// Its folder, relative to the variant's.
    pub place: &'a Path,
    /// The libraries that it is built on. Those from source are done.
    pub libraries: &'a [Arc<LibraryJob>],
}

/// A build that has been installed into its stage, and not yet relocated.
pub struct Installed {
    /// The configured source.
    pub tree: PathBuf,
    pub home: PathBuf,
    stage: PathBuf,
    build_option: String,
    work: tempfile::TempDir,
}

/// Copies what is in one folder into another.
pub fn copy(builder: &Builder, from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to).cannot("create", to)?;
    builder.log.run(Shell::clean().command("cp").arg("-RP").arg(from.join(".")).arg(to))
}

/// Copies the licence texts at the top of a `source`, which must go wherever its binaries do.
pub fn copy_licenses(source: &Path, to: &Path) -> Result<()> {
    for entry in source.read_dir().cannot("read", source)?.flatten() {
        let name = entry.file_name().to_string_lossy().to_uppercase();
        let is_license =
            ["COPYING", "COPYRIGHT", "LICENSE", "LICENCE", "NOTICE"].iter().any(|it| name.starts_with(it));
        if is_license && entry.path().is_file() {
            files::write(&to.join(entry.file_name()), files::read(&entry.path())?)?;
        }
    }
    Ok(())
}

impl Autotools<'_> {
    /// Unpacks, patches, configures, compiles and installs the source, all in a temporary folder.
    pub fn install(&self) -> Result<Installed> {
        let builder = self.builder;
        let phase = |phase: &str| (builder.progress)(&format!("{phase} {}", self.title));
        // Not under the prefix, whose path may hold a space that autotools cannot work in.
        let temporary = std::env::temp_dir();
        let temporary = temporary.canonicalize().cannot("find", &temporary)?;
        let work = tempfile::Builder::new().prefix("weft-").tempdir_in(&temporary);
        let work = work.cannot("create a folder in", &temporary)?;
        let stage = work.path().join("variant");
        phase("unpacking");
        let tree = download::unpack(builder, self.tarball, &work.path().join("source"))?;
        for library in self.libraries.iter().filter(|library| library.record.is_built()) {
            copy(builder, &super::library::kept(builder.prefix, library), &library.record.home(&stage))?;
        }
        let room = format!("{}{}", stage.display(), "/_______".repeat(ROOM / 8));
        let searched = self.library_folders(&stage).into_iter().map(|folder| folder.display().to_string());
        let build_option = format!("-Wl,-rpath,{}", Vec::from_iter(searched.chain([room])).join(":"));
        let shell = self.shell(&stage, &build_option)?;
        let run = |program: &str, arguments: &[String]| {
            builder.log.run(shell.command(program).args(arguments).current_dir(&tree))
        };
        for (patch, _) in &self.tarball.patches {
            let input = format!("--input={}", patch.display());
            run("patch", &["-p1".into(), "--batch".into(), "--forward".into(), input])?;
        }
        phase("configuring");
        run("bash", &self.configure(&stage, &build_option))?;
        phase("compiling");
        run("make", &[format!("-j{}", builder.cores)])?;
        phase("installing");
        let destination = work.path().join("install");
        run("make", &["install".into(), format!("DESTDIR={}", destination.display())])?;
        let installed = destination.join(self.configured.strip_prefix("/").unwrap_or(self.configured));
        if !installed.is_dir() {
            return Err(Error::failed("`make install` installed nothing under DESTDIR"));
        }
        let home: PathBuf = stage.join(self.place).components().collect();
        copy(builder, &installed, &home)?;
        copy_licenses(&tree, &home.join(LICENSES))?;
        Ok(Installed { tree, home, stage, build_option, work })
    }

    /// Returns the libraries that it needs from outside the variant, each with one file that needs it.
    pub fn relocate(&self, installed: &Installed) -> Result<BTreeMap<String, PathBuf>> {
        let Installed { home, stage, build_option, work, .. } = installed;
        let built = self.libraries.iter().filter(|library| library.record.is_built());
        let done = Vec::from_iter(built.map(|library| library.record.home(stage)));
        Relocation { stage, home, configured: self.configured, work: work.path(), build_option }.run(&done)
    }

    /// Returns the folders of its libraries that the linker and the loader do not search anyway.
    fn library_folders(&self, stage: &Path) -> Vec<PathBuf> {
        let records = self.libraries.iter().map(|library| &library.record);
        let apart = records.filter(|record| !record.is_system());
        apart.map(|record| record.home(stage).join(&record.library_folder)).collect()
    }

    /// Returns a clean shell with the variant's compilers, CUDA toolkit and libraries.
    fn shell(&self, stage: &Path, build_option: &str) -> Result<Shell> {
        let job = self.builder.job;
        let mut shell = job.compiler.shell.clone();
        let listed =
            |shell: &Shell, name| Vec::from_iter(shell.get(name).into_iter().flat_map(std::env::split_paths));
        let join = |folders: Vec<PathBuf>| std::env::join_paths(folders).context(|| "bad search path".into());
        if let Some(cuda) = &job.variant.cuda {
            shell.set("PATH", join([listed(&shell, "PATH"), vec![cuda.root.join("bin")]].concat())?);
            shell.set("CUDA_HOME", &cuda.root);
        }
        let packages = self.library_folders(stage).into_iter().map(|folder| folder.join("pkgconfig"));
        for (name, mut folders) in [("PKG_CONFIG_PATH", packages.collect()), ("LD_LIBRARY_PATH", Vec::new())]
        {
            // A library's module also knows where that library's own needs are.
            let modules = self.libraries.iter().flat_map(|library| &library.shell);
            folders.extend(modules.chain([&shell]).flat_map(|shell| listed(shell, name)));
            if !folders.is_empty() {
                shell.set(name, join(folders)?);
            }
        }
        let mut flags = OsString::from(build_option);
        if let Some(from_module) = shell.get("LDFLAGS") {
            flags.extend([" ".as_ref(), from_module]);
        }
        shell.set("LDFLAGS", flags);
        Ok(shell)
    }

    fn configure(&self, stage: &Path, build_option: &str) -> Vec<String> {
        let compiler = &self.builder.job.compiler;
        let mut configure = vec!["./configure".into(), format!("--prefix={}", self.configured.display())];
        let mismatch = super::fortran::allow_mismatch(self.builder);
        let fflags: Vec<String> = mismatch.iter().chain(&compiler.fflags).cloned().collect();
        let record = &compiler.record;
        for (name, program, flags_name, flags) in [
            ("CC", Some(&record.cc), "CFLAGS", &compiler.cflags),
            ("CXX", record.cxx.as_ref(), "CXXFLAGS", &compiler.cflags),
            ("FC", record.fc.as_ref(), "FCFLAGS", &fflags),
            ("F77", record.fc.as_ref(), "FFLAGS", &fflags),
        ] {
            let Some(program) = program else { continue };
            configure.push(format!("{name}={}", program.display()));
            configure.extend((!flags.is_empty()).then(|| format!("{flags_name}={}", flags.join(" "))));
        }
        if let Origin::Source { options, .. } = self.origin {
            configure.extend(options.iter().map(|option| match option.starts_with("LDFLAGS=") {
                true => format!("{option} {build_option}"),
                false => option.replace(VARIANT, &stage.to_string_lossy()),
            }));
        }
        configure
    }
}
