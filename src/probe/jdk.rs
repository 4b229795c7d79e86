//! Java development kits.

use std::path::{Path, PathBuf};

use crate::config::{Config, Java};
use crate::error::{Error, Result};
use crate::manifest::Jdk;

/// The oldest Java that the bindings run on.
pub const OLDEST: u32 = 17;

/// Returns the JDK that the `java` key of `stack` chooses, if it chooses one.
pub fn probe(config: &Config, stack: &str, wanted: &Java) -> Result<Option<Jdk>> {
    let home = match wanted {
        Java::Wanted(false) => return Ok(None),
        Java::Wanted(true) => {
            usual_home().ok_or_else(|| Error::usage("JAVA_HOME is not set, and no javac is on PATH"))
        }
        Java::Home(folder) => Ok(config.source.path(folder)),
    };
    home.and_then(|home| at(&home)).map(Some).map_err(|error| {
        let fix = format!("install a JDK for Java {OLDEST} or later, and give its folder as `java`");
        config.source.blame(&["stack", stack, "java"], error.help(fix))
    })
}

/// Returns the one that `java = true` would choose.
pub fn installed() -> Option<Jdk> {
    at(&usual_home()?).ok()
}

fn usual_home() -> Option<PathBuf> {
    let of_javac = || Some(which::which("javac").ok()?.canonicalize().ok()?.parent()?.parent()?.into());
    std::env::var_os("JAVA_HOME").map(PathBuf::from).filter(|home| home.is_absolute()).or_else(of_javac)
}

fn at(home: &Path) -> Result<Jdk> {
    if home.to_str().is_none_or(|text| text.contains(|c: char| c == ':' || c.is_control())) {
        return Err(Error::usage(format!("{home:?} cannot go on PATH")));
    }
    let parts = ["bin/javac", "bin/jar", "include/jni.h", "release"];
    if let Some(missing) = parts.iter().find(|part| !home.join(part).is_file()) {
        return Err(Error::usage(format!("{} is not a JDK: it has no {missing}", home.display())));
    }
    let release = std::fs::read_to_string(home.join("release")).unwrap_or_default();
    let version = release.lines().find_map(|line| line.strip_prefix("JAVA_VERSION="));
    let version = version.unwrap_or("of no known version").trim_matches('"');
    let major = version.split(|c: char| !c.is_ascii_digit()).next().and_then(|digits| digits.parse().ok());
    if major < Some(OLDEST) {
        return Err(Error::usage(format!("{} is Java {version}", home.display())));
    }
    Ok(Jdk { home: home.into(), version: version.into() })
}
