//! The compiler behind a wrapper: the variant's own, or the one that the user names.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::config::Config;
use crate::error::Error;
use crate::names::Wrapper;

/// The families of Fortran compiler. Compilers of one family share a flag dialect, and have this in their names.
const FORTRAN_FAMILIES: &[&str] = &["gfortran", "flang", "ifx", "ifort", "nvfortran"];

/// The compiler that a call runs.
pub struct Compiler {
    /// The program and its first arguments. It is never empty.
    pub words: Vec<OsString>,
    /// The option or variable that named it; `None` for the variant's own.
    pub source: Option<&'static str>,
    variants_own: Vec<OsString>,
}

impl Compiler {
    /// Chooses the compiler. `from_option` is an option such as `-cc=` with its value. It beats Weft's variable, which
    /// beats MPICH's.
    pub fn choose(
        config: &Config,
        wrapper: Wrapper,
        from_option: Option<(&'static str, OsString)>,
    ) -> Result<Compiler, Error> {
        let language = wrapper.language;
        let variants_own: Vec<_> = config.compiler(language).iter().map(OsString::from).collect();
        let read = |name: &'static str| Some((name, env::var_os(name)?));
        let mut from_mpich = wrapper.mpich_variables().iter().copied().filter_map(read);
        let chosen = from_option
            .or_else(|| read(language.variable()))
            .or_else(|| from_mpich.find(|(_, command)| !command.is_empty()));
        if let Some((source, command)) = chosen {
            let words = split(command).ok_or(Error::UnclosedQuote { source })?;
            if !words.is_empty() {
                return Ok(Compiler { words, source: Some(source), variants_own });
            }
        }
        if variants_own.is_empty() {
            return Err(Error::NoCompiler { language, variant: config.variant.clone() });
        }
        Ok(Compiler { words: variants_own.clone(), source: None, variants_own })
    }

    /// Whether this is NVIDIA's own driver. Front ends such as `nvcc_wrapper` take GCC's flags.
    pub fn is_nvcc(&self) -> bool {
        let is_nvcc = |name: &str| name.split(['-', '.']).next() == Some("nvcc");
        self.words.iter().filter_map(|word| Path::new(word).file_name()?.to_str()).any(is_nvcc)
    }

    pub fn is_gfortran(&self) -> bool {
        fortran_family(&self.words) == Some("gfortran")
    }

    /// Whether it is of the same family as the variant's own Fortran compiler.
    pub fn takes_variants_fortran_flags(&self) -> bool {
        let family = fortran_family(&self.words);
        self.words == self.variants_own || (family.is_some() && family == fortran_family(&self.variants_own))
    }

    /// What to say if the call fails, where one compiler is about to read another's Fortran modules.
    pub fn module_mismatch_note(&self, sources: &[PathBuf]) -> Option<String> {
        let replaced = !self.variants_own.is_empty() && self.words != self.variants_own;
        (replaced && sources.iter().filter_map(|it| fortran_text(it)).any(|it| uses_mpi_module(&it))).then(|| {
            format!(
                "MPI's Fortran modules were built by {}, and this call used {}. If it could not read them, \
                 load the variant built with that compiler, or include 'mpif.h'.",
                self.variants_own.join(" ".as_ref()).display(),
                self.words.join(" ".as_ref()).display(),
            )
        })
    }
}

/// Splits a compiler's command into words. A path with a space is one word; anything else is read as a shell would.
fn split(command: OsString) -> Option<Vec<OsString>> {
    if Path::new(&command).is_file() {
        return Some(vec![command]);
    }
    Some(shlex::bytes::split(command.as_bytes())?.into_iter().map(OsString::from_vec).collect())
}

fn fortran_family(command: &[OsString]) -> Option<&'static str> {
    let mut names = command.iter().filter_map(|word| Path::new(word).file_name()?.to_str());
    names.find_map(|name| FORTRAN_FAMILIES.iter().copied().find(|family| name.contains(family)))
}

/// Returns a Fortran source's text, in lower case. It is `None` for any other kind of file.
pub fn fortran_text(source: &Path) -> Option<String> {
    let is_fortran = source.extension().is_some_and(|suffix| matches!(suffix.as_bytes(), [b'f' | b'F', ..]));
    let bytes = (is_fortran && source.is_file()).then(|| fs::read(source))?.ok()?;
    Some(String::from_utf8_lossy(&bytes).to_ascii_lowercase())
}

pub fn uses_mpi_module(text: &str) -> bool {
    text.split(['\n', ';']).any(|statement| {
        let mut names = statement.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|n| !n.is_empty());
        names.next() == Some("use") && names.any(|name| name == "mpi" || name == "mpi_f08")
    })
}
