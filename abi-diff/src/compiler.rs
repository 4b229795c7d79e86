//! Runs the C compiler on a source that includes an MPI's headers.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::{env, fs};

use tempfile::TempDir;

use crate::error::Error;

pub const SOURCE_NAME: &str = "weft-probe.c";

/// A C compiler that includes one MPI's header in all that it compiles.
pub struct Compiler<'a> {
    command: Vec<String>,
    header: &'a Path,
    scratch: TempDir,
}

impl Compiler<'_> {
    pub fn new<'a>(command: &[String], header: &'a Path) -> Result<Compiler<'a>, Error> {
        let from_variable =
            env::var("CC").ok().and_then(|command| shlex::split(&command)).unwrap_or_default();
        let command = [command.to_vec(), from_variable].into_iter().find(|words| !words.is_empty());
        let scratch = TempDir::new().map_err(Error::at(&env::temp_dir()))?;
        Ok(Compiler { command: command.unwrap_or_else(|| vec!["cc".into()]), header, scratch })
    }

    /// Returns the headers after preprocessing, with their macro definitions and line markers.
    pub fn preprocess(&self) -> Result<String, Error> {
        let output = self.run("", |command| command.args(["-E", "-dD"]))?;
        if !output.status.success() {
            return Err(self.rejection(&String::from_utf8_lossy(&output.stderr)));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    /// Returns the object file, or the compiler's diagnostics.
    pub fn compile(&self, source: &str) -> Result<Result<Vec<u8>, String>, Error> {
        let object = self.scratch.path().join("probe.o");
        let output = self.run(source, |command| {
            command.args(["-gdwarf-4", "-gz=none", "-fno-eliminate-unused-debug-types", "-fno-lto", "-fPIC"]);
            command.args(["-c", "-o"]).arg(&object)
        })?;
        if !output.status.success() {
            return Ok(Err(String::from_utf8_lossy(&output.stderr).into_owned()));
        }
        fs::read(&object).map(Ok).map_err(Error::at(&object))
    }

    /// Makes the error for a header that does not compile.
    pub fn rejection(&self, diagnostics: &str) -> Error {
        let diagnostics = diagnostics.lines().take(20).collect::<Vec<_>>().join("\n");
        Error::Header { header: self.header.into(), diagnostics }
    }

    fn run(&self, source: &str, mode: impl FnOnce(&mut Command) -> &mut Command) -> Result<Output, Error> {
        let path = self.scratch.path().join(SOURCE_NAME);
        fs::write(&path, source).map_err(Error::at(&path))?;
        let mut command = Command::new(&self.command[0]);
        // A loaded module's include path could supply another MPI's headers.
        command.args(&self.command[1..]).env_remove("CPATH").env_remove("C_INCLUDE_PATH");
        command.env("LC_ALL", "C").args(["-w", "-fdiagnostics-color=never"]);
        // MPICH's macros use `NULL` and leave it to the program to define.
        command.args(["-include", "stddef.h", "-I"]).arg(self.header.with_file_name(""));
        for header in self.headers() {
            command.arg("-include").arg(header);
        }
        let output = mode(&mut command).arg(path).output();
        output.map_err(|cause| Error::NoCompiler { program: self.command[0].clone(), cause })
    }

    fn headers(&self) -> impl Iterator<Item = PathBuf> {
        let extensions = self.header.with_file_name("mpi-ext.h");
        [self.header.into(), extensions].into_iter().filter(|header| header.is_file())
    }
}
