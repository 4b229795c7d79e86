//! Why a wrapper could not run its compiler, each with its fix.

use std::path::PathBuf;
use std::{fmt, io};

use crate::config::ConfigError;
use crate::names::{Language, WRAPPERS};

#[derive(Debug)]
pub enum Error {
    UnknownName,
    OwnPath(io::Error),
    Config { path: PathBuf, cause: Box<dyn std::error::Error> },
    RpathVariable(ConfigError),
    UnknownQuery(String),
    NoCompiler { language: Language, variant: String },
    UnclosedQuote { source: &'static str },
    CallsItself { program: PathBuf, setting: &'static str },
    NoArchive(PathBuf),
    ColonInPrefix(PathBuf),
    UnfitForNvcc(PathBuf),
    Start { program: PathBuf, language: Language, setting: &'static str, cause: io::Error },
    Output(io::Error),
}

impl Error {
    pub fn exit_status(&self) -> u8 {
        match self {
            // A shell's statuses, which build tools already know.
            Error::Start { cause, .. } if cause.kind() == io::ErrorKind::NotFound => 127,
            Error::Start { .. } => 126,
            Error::OwnPath(_) | Error::Output(_) | Error::NoArchive(_) => 1,
            Error::ColonInPrefix(_) | Error::UnfitForNvcc(_) => 1,
            _ => 2,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Error::UnknownName => {
                let names: Vec<_> = WRAPPERS.iter().map(|wrapper| wrapper.name).collect();
                write!(f, "this name gives no language; use, or link to, one of {}", names.join(", "))
            }
            Error::OwnPath(cause) => write!(f, "cannot find its own executable (is /proc mounted?): {cause}"),
            Error::Config { path, cause } => write!(
                f,
                "{}: {cause}\nA wrapper must stay in its prefix (link to it, do not copy it); \
                 `weft build` writes that file.",
                path.display()
            ),
            Error::RpathVariable(cause) => write!(f, "WEFT_RPATH: {cause}"),
            Error::UnknownQuery(query) => write!(f, "unknown query {query}; -showme:help lists them"),
            Error::NoCompiler { language, variant } => write!(
                f,
                "{variant} was built without a {} compiler; load a variant that has one, or set {}",
                language.name(),
                language.variable()
            ),
            Error::UnclosedQuote { source } => {
                write!(
                    f,
                    "{source} has a quote that is not closed; write the compiler as a shell would read it"
                )
            }
            Error::CallsItself { program, setting } => write!(
                f,
                "its compiler, {}, leads to the wrapper again; name a real compiler in {setting}",
                program.display()
            ),
            Error::NoArchive(path) => write!(
                f,
                "cannot link statically, because {} is not installed; link without -static",
                path.display()
            ),
            Error::ColonInPrefix(path) => write!(
                f,
                "{} cannot go on a search path, which ':' separates; rename the folder",
                path.display()
            ),
            Error::UnfitForNvcc(path) => write!(
                f,
                "nvcc would hand the quote, dollar or backslash in {} to a shell; rename the folder",
                path.display()
            ),
            Error::Start { program, language, setting, cause } => write!(
                f,
                "cannot run the {} compiler {}: {cause}; load its module, or name another in {setting}",
                language.name(),
                program.display()
            ),
            Error::Output(cause) => write!(f, "cannot write to standard output: {cause}"),
        }
    }
}

impl std::error::Error for Error {}
