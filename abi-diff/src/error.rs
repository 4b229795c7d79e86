//! Why a prefix could not be read.

use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{} has no {missing}; name an MPI's prefix, the folder above include/ and lib/", prefix.display())]
    NotAPrefix { prefix: PathBuf, missing: &'static str },
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("{} is not a 64-bit ELF library that can be read: {cause}", path.display())]
    Library { path: PathBuf, cause: object::Error },
    #[error("cannot run the C compiler {program}: {cause}; install one, or name it in CC")]
    NoCompiler { program: String, cause: io::Error },
    #[error("{} does not compile:\n{diagnostics}", header.display())]
    Header { header: PathBuf, diagnostics: String },
    #[error("cannot read what the C compiler made of the headers: {0}; set CC to GCC or Clang")]
    Probe(String),
}

impl Error {
    pub(crate) fn at(path: &Path) -> impl FnOnce(io::Error) -> Error {
        |cause| Error::File { path: path.into(), cause }
    }
}

impl From<object::Error> for Error {
    fn from(cause: object::Error) -> Error {
        Error::Probe(cause.to_string())
    }
}

impl From<gimli::Error> for Error {
    fn from(cause: gimli::Error) -> Error {
        Error::Probe(cause.to_string())
    }
}
