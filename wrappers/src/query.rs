//! The questions that build systems ask, in Open MPI's dialect and in MPICH's.

use crate::error::Error;

/// What a caller asks the wrapper to print.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Query {
    Command,
    CompileCommand,
    LinkCommand,
    Compiler,
    CompileFlags,
    LinkFlags,
    IncludeFolders,
    LibraryFolders,
    Libraries,
    Version,
    Help,
}

pub const HELP: &str = "\
Runs the compiler with the flags that MPI needs. All other options are the compiler's.

  -show, -showme                       print the command and do not run it
  -compile-info, -link-info            print the command for that step
  -showme:compile, -show-compile-info  print the compile flags
  -showme:link, -show-link-info        print the link flags
  -showme:command                      print the compiler
  -showme:incdirs, -showme:libdirs     print the folders
  -showme:libs                         print the libraries' names
  -showme:version                      print the version and the variant
  -showme:help                         print this text
  -cc=, -cxx=, -fc=COMMAND             use another compiler, as WEFT_CC, WEFT_CXX and WEFT_FC do,
                                       and below them MPICH_CC, MPICH_CXX and MPICH_FC
  -nvcc=, -javac=COMMAND               the same for mpiacc and mpijavac, as WEFT_NVCC and WEFT_JAVAC do
  -norpath                             record no library path, as WEFT_RPATH=none does";

impl Query {
    /// Returns the query that `word` makes, or `None` for a word that is the compiler's.
    pub fn parse(word: &[u8]) -> Result<Option<Query>, Error> {
        let Some(name) = word.strip_prefix(b"--").or_else(|| word.strip_prefix(b"-")) else {
            return Ok(None);
        };
        Ok(Some(match name {
            b"show" | b"showme" => Query::Command,
            b"compile-info" | b"compile_info" => Query::CompileCommand,
            b"link-info" | b"link_info" => Query::LinkCommand,
            b"showme:command" => Query::Compiler,
            b"showme:compile" | b"show-compile-info" => Query::CompileFlags,
            b"showme:link" | b"show-link-info" => Query::LinkFlags,
            b"showme:incdirs" => Query::IncludeFolders,
            b"showme:libdirs" => Query::LibraryFolders,
            b"showme:libs" => Query::Libraries,
            b"showme:version" => Query::Version,
            b"showme:help" => Query::Help,
            _ if name.starts_with(b"showme:") => {
                return Err(Error::UnknownQuery(String::from_utf8_lossy(word).into()));
            }
            _ => return Ok(None),
        }))
    }
}
