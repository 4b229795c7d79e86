//! The flags that MPI adds to a call.

use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::arguments::Arguments;
use crate::compiler::Compiler;
use crate::config::Rpath;
use crate::error::Error;
use crate::installation::Installation;
use crate::intent::Needs;
use crate::names::Language;
use crate::{implicit, nvcc};

/// What the runtime's archive needs of the C library; a shared library records this itself.
const SYSTEM_LIBRARIES: [&str; 4] = ["-lpthread", "-ldl", "-lrt", "-lm"];

/// The pthread functions that a static Fortran program must be made to link. Once a static program has threads,
/// libgfortran calls these through weak references, which draw nothing out of an archive. It would jump to address zero
/// at exit.
#[rustfmt::skip]
const WEAK_PTHREAD_CALLS: &[&str] = &[
    "cond_broadcast", "cond_destroy", "cond_init", "cond_wait", "create", "getspecific", "join", "key_create",
    "key_delete", "mutex_destroy", "mutex_init", "mutex_lock", "mutex_trylock", "mutex_unlock", "self",
    "setspecific",
];

/// What follows MPI's archives in a static link.
pub fn static_system_flags(language: Language) -> Vec<String> {
    let mut flags = SYSTEM_LIBRARIES.map(String::from).to_vec();
    if language == Language::Fortran {
        let wanted: Vec<_> = WEAK_PTHREAD_CALLS.iter().map(|call| format!("-u,pthread_{call}")).collect();
        flags.push(format!("-Wl,{}", wanted.join(",")));
    }
    flags
}

/// All that decides the flags of one call.
pub struct Flags<'a> {
    pub installation: &'a Installation,
    pub compiler: &'a Compiler,
    pub arguments: &'a Arguments,
}

impl Flags<'_> {
    /// Returns the compiler's whole command. The user's words come before MPI's paths and libraries, and after MPI's
    /// defaults, so that theirs win.
    pub fn command(&self, needs: Needs) -> Result<Vec<OsString>, Error> {
        let compiles = needs != Needs::Nothing;
        let links = needs == Needs::CompileAndLink;
        let mut words = self.compiler.words.clone();
        if links {
            words.extend(self.dynamic_tag()?);
        }
        if compiles {
            words.extend(self.dialect());
        }
        if compiles && self.compiler.is_nvcc() {
            let given = self.compiler.words.iter().chain(&self.arguments.options);
            words.extend(nvcc::defaults(&self.installation.config, given));
        }
        words.extend_from_slice(&self.arguments.options);
        if compiles {
            words.push(self.include()?);
        }
        if links {
            words.extend(self.libraries()?);
        }
        words.extend_from_slice(&self.arguments.after_options);
        Ok(words)
    }

    pub fn compile(&self) -> Result<Vec<OsString>, Error> {
        Ok([self.dialect(), self.arguments.options.clone(), vec![self.include()?]].concat())
    }

    /// Holds no dynamic tag: a build system puts these flags after its user's, where a tag would win.
    pub fn link(&self) -> Result<Vec<OsString>, Error> {
        Ok([self.arguments.options.clone(), self.libraries()?].concat())
    }

    fn include(&self) -> Result<OsString, Error> {
        self.searching("-I", &self.installation.include_folder())
    }

    fn searching(&self, option: &str, folder: &Path) -> Result<OsString, Error> {
        if self.compiler.is_nvcc() { nvcc::with_path(option, folder) } else { Ok(joined(option, folder)) }
    }

    fn dialect(&self) -> Vec<OsString> {
        let Installation { wrapper, config, .. } = self.installation;
        if wrapper.language == Language::Fortran && self.compiler.takes_variants_fortran_flags() {
            let given = self.compiler.words.iter().chain(&self.arguments.options);
            let implicit =
                implicit::flags(&self.installation.include_folder(), given, &self.arguments.intent.files);
            config.fortran_flags.iter().map(OsString::from).chain(implicit).collect()
        } else {
            Vec::new()
        }
    }

    fn libraries(&self) -> Result<Vec<OsString>, Error> {
        let folder = self.installation.library_folder();
        // libtool takes its libraries from each verbose line that has a `-L`. In gfortran's echo of its arguments it
        // would misread `-l gfortran`, and then link no shared library. With `-B`, only the linker's line has one.
        let is_echoed = self.arguments.intent.verbose && self.compiler.is_gfortran();
        let mut words = vec![self.searching(if is_echoed { "-B" } else { "-L" }, &folder)?];
        if self.rpath()? != Rpath::None {
            words.extend(self.rpath_flags(&folder)?);
        }
        let libraries = self.installation.wrapper.libraries();
        words.extend(libraries.iter().map(|name| format!("-l{name}").into()));
        if self.arguments.intent.links_statically {
            // Left to itself, the linker would go on to take another MPI's archive.
            let mut archives = libraries.iter().map(|name| folder.join(format!("lib{name}.a")));
            if let Some(missing) = archives.find(|archive| !archive.is_file()) {
                return Err(Error::NoArchive(missing));
            }
            words.extend(
                static_system_flags(self.installation.wrapper.language).into_iter().map(OsString::from),
            );
        }
        Ok(words)
    }

    fn rpath(&self) -> Result<Rpath, Error> {
        // A static position-independent program with a library path crashes before `main`.
        if self.arguments.no_rpath || self.arguments.intent.links_statically {
            return Ok(Rpath::None);
        }
        match env::var_os("WEFT_RPATH").filter(|policy| !policy.is_empty()) {
            Some(policy) => policy.to_string_lossy().parse().map_err(Error::RpathVariable),
            None => Ok(self.installation.config.rpath),
        }
    }

    fn dynamic_tag(&self) -> Result<Option<OsString>, Error> {
        let chosen = self.arguments.intent.chooses_dynamic_tags
            || self.compiler.words.iter().any(|word| word.as_bytes().ends_with(b"able-new-dtags"));
        let lead = if self.compiler.is_nvcc() { "-Xlinker=" } else { "-Wl," };
        Ok(match self.rpath()? {
            Rpath::Runpath if !chosen => Some(format!("{lead}--enable-new-dtags").into()),
            Rpath::Rpath if !chosen => Some(format!("{lead}--disable-new-dtags").into()),
            _ => None,
        })
    }

    fn rpath_flags(&self, folder: &Path) -> Result<Vec<OsString>, Error> {
        let bytes = folder.as_os_str().as_bytes();
        if bytes.contains(&b':') {
            Err(Error::ColonInPrefix(folder.into()))
        } else if self.compiler.is_nvcc() {
            Ok(vec!["-Xlinker".into(), nvcc::with_path("-rpath=", folder)?])
        } else if bytes.contains(&b',') {
            Ok(vec!["-Xlinker".into(), "-rpath".into(), "-Xlinker".into(), folder.into()])
        } else {
            Ok(vec![joined("-Wl,-rpath,", folder)])
        }
    }
}

/// Joins an option and its path into one word: build systems lose a path that stands apart from its option.
fn joined(option: &str, path: &Path) -> OsString {
    let mut word = OsString::from(option);
    word.push(path);
    word
}
