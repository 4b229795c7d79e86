//! One call of a wrapper: answer a query, or become the compiler.

use std::env;
use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitCode};

use crate::arguments::Arguments;
use crate::compiler::Compiler;
use crate::error::Error;
use crate::flags::Flags;
use crate::installation::Installation;
use crate::intent::Needs;
use crate::names::Language;
use crate::query::{HELP, Query};
use crate::{javac, nesting, quoting};

/// Returns only where the compiler has not replaced this process.
pub fn run(called_as: &Path, words: Vec<OsString>) -> Result<ExitCode, Error> {
    let installation = Installation::find(called_as)?;
    let Installation { wrapper, config, .. } = &installation;
    let mut arguments = Arguments::parse(words, wrapper.language)?;
    let compiler = Compiler::choose(config, *wrapper, arguments.compiler.take())?;
    if compiler.is_nvcc() {
        arguments.read_again_for_nvcc();
    }
    let flags = Flags { installation: &installation, compiler: &compiler, arguments: &arguments };

    if let Some(query) = arguments.query {
        return print_line(answer(query, &flags)?).map(|()| ExitCode::SUCCESS);
    }
    if wrapper.language == Language::Java {
        return start(&javac::command(&flags)?, &compiler, wrapper.language, None);
    }
    let mut command = flags.command(arguments.intent.needs())?;
    if arguments.intent.verbose && !arguments.intent.has_input() {
        // The shape of MPICH's line, which configure scripts cut the version from.
        print_line(format!("{} for Weft version {}", wrapper.name, config.version).into())?;
        // To nvcc, -v alone is a build with no input.
        command.extend(compiler.is_nvcc().then(|| "--version".into()));
    }
    let failure_note = match wrapper.language {
        Language::Fortran => compiler.module_mismatch_note(&arguments.intent.files),
        _ => None,
    };
    let failure_note = failure_note.map(|note| format!("{}: note: {note}", wrapper.name));
    start(&command, &compiler, wrapper.language, failure_note)
}

fn answer(query: Query, flags: &Flags) -> Result<Vec<u8>, Error> {
    let installation = flags.installation;
    let Installation { wrapper, config, .. } = installation;
    let is_java = wrapper.language == Language::Java;
    let words = match query {
        Query::Command | Query::CompileCommand | Query::LinkCommand if is_java => javac::command(flags)?,
        Query::CompileFlags | Query::LinkFlags if is_java => javac::arguments(flags)?,
        Query::Command => flags.command(flags.arguments.intent.needs_when_shown())?,
        Query::CompileCommand => flags.command(Needs::Compile)?,
        Query::LinkCommand => flags.command(Needs::CompileAndLink)?,
        Query::Compiler => flags.compiler.words.clone(),
        Query::CompileFlags => flags.compile()?,
        Query::LinkFlags => flags.link()?,
        Query::IncludeFolders => vec![installation.include_folder().into()],
        Query::LibraryFolders => vec![installation.library_folder().into()],
        Query::Libraries => wrapper.libraries().iter().map(OsString::from).collect(),
        // Meson takes the first digits for the version, so `mpif90` cannot lead the line.
        Query::Version => {
            let language = wrapper.language.name();
            return Ok(format!("Weft {} (Language: {language}) {}", config.version, config.variant).into());
        }
        Query::Help => return Ok(format!("Usage: {} [OPTION]... FILE...\n{HELP}", wrapper.name).into()),
    };
    Ok(quoting::join(&words))
}

fn print_line(mut line: Vec<u8>) -> Result<(), Error> {
    line.push(b'\n');
    match io::stdout().write_all(&line) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => Err(Error::Output(cause)),
        _ => Ok(()),
    }
}

fn start(
    words: &[OsString],
    compiler: &Compiler,
    language: Language,
    failure_note: Option<String>,
) -> Result<ExitCode, Error> {
    let program = Path::new(&words[0]);
    let setting = compiler.source.unwrap_or(language.variable());
    let Some(chain) = nesting::extended_by(&compiler.words) else {
        return Err(Error::CallsItself { program: program.into(), setting });
    };
    let mut command = Command::new(program);
    command.args(&words[1..]).env(nesting::VARIABLE, chain);
    // A compiler finds its assembler and linker through it, so the system's default must be spelled out.
    if env::var_os("PATH").is_none() {
        command.env("PATH", "/usr/bin:/bin");
    }
    let cannot_start = |cause| Error::Start { program: program.into(), language, setting, cause };

    let Some(note) = failure_note else { return Err(cannot_start(command.exec())) };
    let status = command.status().map_err(cannot_start)?;
    if !status.success() {
        eprintln!("{note}");
    }
    Ok(ExitCode::from(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8))
}
