//! A rank that runs `java` gets the variant's `mpi.jar` on the class path that it would have used anyway.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const CLASS_PATH_OPTIONS: [&[u8]; 3] = [b"-cp", b"-classpath", b"--class-path"];
/// The other options of `java` whose value may be the next word.
const WITH_VALUES: [&[u8]; 11] = [
    b"-p",
    b"--module-path",
    b"--upgrade-module-path",
    b"--add-modules",
    b"--add-exports",
    b"--add-opens",
    b"--add-reads",
    b"--limit-modules",
    b"--patch-module",
    b"--enable-native-access",
    b"--source",
];

/// Extends the class path of a `java` command. It does nothing to other programs, or in a variant without Java.
pub fn add_jar(libraries: &Path, command: &mut [OsString], environment: &mut BTreeMap<OsString, OsString>) {
    let [program, arguments @ ..] = command else { return };
    if Path::new(program).file_name() != Some(OsStr::new("java")) {
        return;
    }
    let jar = libraries.join("mpi.jar");
    if !jar.exists() || jar.as_os_str().as_bytes().contains(&b':') {
        return;
    }
    let extend = |class_path: &mut OsString| class_path.extend([OsStr::new(":"), jar.as_os_str()]);
    extend(environment.entry("CLASSPATH".into()).or_insert(".".into()));

    let mut words = arguments.iter_mut();
    while let Some(word) = words.next() {
        match word.as_bytes() {
            option if CLASS_PATH_OPTIONS.contains(&option) => words.next().into_iter().for_each(extend),
            option if option.starts_with(b"--class-path=") => extend(word),
            option if WITH_VALUES.contains(&option) => drop(words.next()),
            [b'-' | b'@', ..] => {}
            // This is the main class. What follows is the program's own.
            _ => break,
        }
    }
}
