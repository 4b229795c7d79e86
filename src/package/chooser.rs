//! The script that stands for a compiler which a package's systems keep in different places.

use std::io::Read;
use std::path::{Path, PathBuf};

use weft_modules::quote;

const START: &str = "#!/bin/sh\n\
    # Written by Weft. The systems that this package is for keep this compiler in different places.\n\
    for compiler in ";

/// Returns a script that runs the first of `paths` that is installed.
pub(super) fn script(paths: &[PathBuf]) -> String {
    let words = Vec::from_iter(paths.iter().map(|path| quote::sh(&path.to_string_lossy()))).join(" ");
    format!(
        "{START}{words}; do\n    [ ! -x \"$compiler\" ] || exec \"$compiler\" \"$@\"\ndone\n\
         echo \"$0: no compiler is installed; install the package that has one of:\" {words} >&2\nexit 127\n"
    )
}

/// Returns the compiler that `program` runs here: itself, unless it is such a script. With none installed, its last
/// choice.
pub fn resolve(program: &Path) -> PathBuf {
    let chosen = || {
        let mut text = String::new();
        std::fs::File::open(program).ok()?.take(4096).read_to_string(&mut text).ok()?;
        let paths = shlex::split(text.strip_prefix(START)?.split_once("; do\n")?.0)?;
        paths.iter().find(|path| which::which(path).is_ok()).or(paths.last()).map(PathBuf::from)
    };
    chosen().unwrap_or_else(|| program.into())
}
