//! javac needs one thing: `mpi.jar` on the class path that it would have used anyway.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use crate::error::Error;
use crate::flags::Flags;
use crate::response_file;

const CLASS_PATH_OPTIONS: [&[u8]; 3] = [b"-cp", b"-classpath", b"--class-path"];

pub fn command(flags: &Flags) -> Result<Vec<OsString>, Error> {
    Ok([flags.compiler.words.clone(), arguments(flags)?].concat())
}

/// Returns javac's arguments. The user's words stay as they are. javac obeys the last class path, so the extended one
/// follows them.
pub fn arguments(flags: &Flags) -> Result<Vec<OsString>, Error> {
    let given = [&flags.arguments.options[..], &flags.arguments.after_options].concat();
    let inherited = || env::var_os("CLASSPATH").filter(|path| !path.is_empty());
    let own = class_path(&given).or_else(inherited).unwrap_or_else(|| ".".into());
    let jar = flags.installation.library_folder().join("mpi.jar");
    let others = env::split_paths(&own).filter(|entry| *entry != jar);
    let extended = env::join_paths(others.chain([jar.clone()])).map_err(|_| Error::ColonInPrefix(jar))?;
    Ok([given, vec!["-cp".into(), extended]].concat())
}

fn class_path(given: &[OsString]) -> Option<OsString> {
    let mut words = given.iter().flat_map(|word| response_file::expand_once(word.as_bytes()));
    let mut last = None;
    while let Some(word) = words.next() {
        if CLASS_PATH_OPTIONS.contains(&&word[..]) {
            last = words.next();
        } else if let Some(path) = word.strip_prefix(b"--class-path=") {
            last = Some(path.into());
        }
    }
    last.map(|path| OsStr::from_bytes(&path).into())
}
