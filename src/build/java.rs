//! The bundled runtime's Java bindings: one jar for all of a stack's variants, and one native library for each
//! compiler.

use std::path::{Path, PathBuf};
use std::sync::PoisonError;
use std::time::{Duration, UNIX_EPOCH};

use super::{Builder, embedded, glibc};
use crate::error::{Context, Result};
use crate::manifest::Jdk;
use crate::plan::stack::Bindings;
use crate::shell::Shell;
use crate::{files, probe};

const JAR: &str = "mpi.jar";
const LIBRARY: &str = "libmpi_java.so";
/// The time that the jar records for every class, so that builds are reproducible. Zip has none before 1980.
const CLASS_TIME: Duration = Duration::from_secs(946_684_800);

/// Installs the jar and the native library in a variant that already has its headers and its C library.
pub(super) fn install(builder: &Builder, bindings: &Bindings) -> Result<()> {
    let library = {
        let mut libraries = bindings.libraries.lock().unwrap_or_else(PoisonError::into_inner);
        libraries
            .entry(builder.job.compiler.record.name.clone())
            .or_insert_with(|| link(builder, &bindings.jdk))
            .clone()?
    };
    files::write_program(&builder.folder.join("lib").join(LIBRARY), &library)?;
    let jar = bindings.jar.get_or_init(|| compile(builder, &bindings.jdk)).as_ref().map_err(Clone::clone)?;
    files::write(&builder.folder.join("lib").join(JAR), jar)
}

fn link(builder: &Builder, jdk: &Jdk) -> Result<Vec<u8>> {
    let compiler = &builder.job.compiler;
    let include = jdk.home.join("include");
    let variant = builder.folder.strip_prefix(builder.work).unwrap_or(builder.folder);
    write_sources(builder.work, ".h")?;
    let mut cc = builder.command(&compiler.record.cc);
    cc.args(&builder.c_driver()?.shared);
    // Each function is one call, so more would only take longer to compile.
    cc.arg("-O1").args(&compiler.cflags).args(["-o", LIBRARY]).args(write_sources(builder.work, ".c")?);
    for folder in [variant.join("include"), include.join("linux"), include] {
        cc.arg("-I").arg(folder);
    }
    cc.arg("-L").arg(variant.join("lib")).arg("-lmpi");
    cc.arg(format!(
        "-Wl,-soname,{LIBRARY},-rpath,$ORIGIN,--enable-new-dtags,-z,defs,-z,relro,-z,noexecstack"
    ));
    glibc::link(builder, &mut cc)?;
    files::read(&builder.work.join(LIBRARY))
}

fn compile(builder: &Builder, jdk: &Jdk) -> Result<Vec<u8>> {
    let classes = builder.work.join("classes");
    let tool = |program: PathBuf, folder: &Path| {
        let mut command = Shell::clean().command(program);
        // In the C locale, Java cannot work in a folder whose name is not ASCII.
        command.current_dir(folder).env("LC_ALL", "C.UTF-8").env("TZ", "UTC");
        // So short a run is over before the optimising compiler could repay its cost.
        command.args([
            "-J-XX:+IgnoreUnrecognizedVMOptions",
            "-J-XX:TieredStopAtLevel=1",
            "-J-XX:+UseSerialGC",
        ]);
        command
    };
    let mut javac = tool(jdk.javac(), builder.work);
    javac.args(["--release", &probe::jdk::OLDEST.to_string(), "-proc:none", "-d", "classes"]);
    builder.log.run(javac.args(write_sources(builder.work, ".java")?))?;

    let mut jar = tool(jdk.home.join("bin/jar"), &classes);
    jar.args(["--create", "--no-manifest", "--file", &format!("../{JAR}")]);
    for entry in walkdir::WalkDir::new(&classes).min_depth(2).sort_by_file_name() {
        let class = entry.cannot("read", &classes)?.into_path();
        let dated = std::fs::File::open(&class).and_then(|file| file.set_modified(UNIX_EPOCH + CLASS_TIME));
        dated.cannot("write", &class)?;
        jar.arg(class.strip_prefix(&classes).unwrap_or(&class));
    }
    builder.log.run(&mut jar)?;
    files::read(&builder.work.join(JAR))
}

/// Writes the sources, generated ones too, whose names end in `extension`. Gives their relative paths.
fn write_sources(folder: &Path, extension: &str) -> Result<Vec<&'static str>> {
    let generated =
        weft_api::java::generated(&embedded::JAVA.iter().map(|&(_, text)| text).collect::<String>());
    let all = embedded::JAVA.iter().copied().chain(generated.iter().map(|file| (file.path, &*file.text)));
    let wanted = all.filter(|(path, _)| path.ends_with(extension));
    wanted.map(|(path, text)| files::write(&folder.join(path), text).map(|()| path)).collect()
}
