//! The families of compiler, as build-configs/compilers.toml and a site's own file describe them.

use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};

use crate::config::{Source, check_name};
use crate::error::Result;

/// One family of compilers: how it is recognised, and the flags that it takes.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Dialect {
    pub name: String,
    #[serde(default)]
    banners: Vec<String>,
    #[serde(default)]
    fortran_banners: Vec<String>,
    /// What makes the compiler print its banner.
    #[serde(default = "version_flag")]
    pub version_flag: String,
    version_after: Option<String>,
    pub cc: Option<String>,
    pub cxx: Option<String>,
    #[serde(default)]
    pub fc: Vec<String>,
    /// The flags for linking a shared library, where the C compiler accepts them.
    #[serde(default)]
    pub link_flags: Vec<String>,
    /// The flags for an object that can join a shared library, with its modules in the current folder.
    #[serde(default = "fortran_flags")]
    pub fortran_flags: Vec<String>,
    #[serde(default)]
    pub allow_mismatch: Vec<String>,
}

fn version_flag() -> String {
    "--version".into()
}

fn fortran_flags() -> Vec<String> {
    vec!["-fPIC".into()]
}

/// Returns the families that Weft itself knows.
pub fn embedded() -> &'static [Arc<Dialect>] {
    static FAMILIES: LazyLock<Vec<Arc<Dialect>>> = LazyLock::new(|| {
        let text = include_str!("../../build-configs/compilers.toml");
        read(&Source::new("compilers.toml", text, Default::default())).expect("valid families")
    });
    &FAMILIES
}

/// Returns the families in a file of the form of compilers.toml.
pub fn read(source: &Source) -> Result<Vec<Arc<Dialect>>> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct File {
        format: Option<u32>,
        family: Vec<Dialect>,
    }
    let file: File = source.parse()?;
    if file.format.is_some_and(|format| format != 1) {
        return Err(source.error(&["format"], "this weft cannot read this format").help("use format = 1"));
    }
    for (index, family) in file.family.iter().enumerate() {
        let index = index.to_string();
        check_name(&family.name).map_err(|error| source.blame(&["family", &index, "name"], error))?;
        let banners: Vec<_> = family.banners.iter().chain(&family.fortran_banners).collect();
        if banners.is_empty() || banners.iter().any(|banner| banner.trim().is_empty()) {
            let message = format!("the family {} has an empty banner, or none", family.name);
            return Err(source.error(&["family", &index, "name"], message).help(format!(
                "put words that only its compilers print for {} in `banners` or `fortran_banners`",
                family.version_flag
            )));
        }
    }
    Ok(file.family.into_iter().map(Arc::new).collect())
}

/// A compiler, as its own banner describes it.
#[derive(Debug, Clone, Serialize)]
pub struct Identity {
    #[serde(serialize_with = "super::shared")]
    pub dialect: Arc<Dialect>,
    pub version: String,
}

impl Identity {
    /// Reads `banner`, if it is that of a compiler of this family.
    pub fn from_banner(dialect: &Arc<Dialect>, banner: &str, fortran: bool) -> Option<Identity> {
        let signs = if fortran { &dialect.fortran_banners } else { &dialect.banners };
        signs.iter().find(|sign| banner.contains(*sign))?;
        let version = match &dialect.version_after {
            Some(mark) => super::first_version(banner.split_once(mark)?.1),
            // A packager's own numbers stand in brackets.
            None => banner.split(['(', ')']).step_by(2).find_map(super::first_version),
        }?;
        Some(Identity { dialect: dialect.clone(), version })
    }

    pub fn major(&self) -> u32 {
        self.version.split('.').next().and_then(|major| major.parse().ok()).unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn identify(banner: &str, fortran: bool) -> Option<Identity> {
        embedded().iter().find_map(|dialect| Identity::from_banner(dialect, banner, fortran))
    }

    #[test]
    fn each_family_is_known_by_its_banner() {
        let free = "\nThis is free software; see the source for copying conditions.";
        let aocc = "AMD clang version 16.0.3 (CLANG: AOCC_4.1.0-Build#270 2023_07_10)";
        let nvidia = "24.3-0 64-bit target on x86-64 Linux -tp znver2\nNVIDIA Compilers and Tools";
        for (banner, fortran, expected) in [
            (&*format!("gcc-11 (Debian 11.3.0-12) 11.3.0{free}"), false, "gcc 11.3.0"),
            (&format!("cc (GCC) 8.5.0 20210514 (Red Hat 8.5.0-20){free}"), false, "gcc 8.5.0"),
            (&format!("GNU Fortran (conda-forge gcc 13.2.0-5) 13.2.0{free}"), true, "gcc 13.2.0"),
            ("Debian clang version 19.1.7 (3~deb12u1)", false, "clang 19.1.7"),
            ("Debian flang-new version 19.1.7 (3~deb12u1)", true, "clang 19.1.7"),
            ("Intel(R) oneAPI DPC++/C++ Compiler 2024.1.0 (2024.1.0.20240308)", false, "intel 2024.1.0"),
            ("ifx (IFX) 2024.1.0 20240308", true, "intel 2024.1.0"),
            (&format!("\nnvc {nvidia}"), false, "nvhpc 24.3"),
            (&format!("\nnvfortran {nvidia}"), true, "nvhpc 24.3"),
            (aocc, false, "aocc 4.1.0"),
            (aocc, true, "aocc 4.1.0"),
            ("Cray clang version 15.0.1  (66f7391d6a03cf932f321b9f6b1d8612ef5f362c)", false, "cce 15.0.1"),
            ("Cray Fortran : Version 15.0.1  Tue Jul 23, 2024  07:39:25", true, "cce 15.0.1"),
            (
                "Arm C/C++/Fortran Compiler version 21.0 (build number 879) (based on LLVM 11.0.0)",
                true,
                "arm 21.0",
            ),
            ("Arm Toolchain for Linux 22.1.0 clang version 22.1.0", false, "arm 22.1.0"),
        ] {
            let found = identify(banner, fortran).unwrap();
            assert_eq!(format!("{} {}", found.dialect.name, found.version), expected);
        }
        assert!(identify(&format!("gcc (GCC) 12.2.0{free}"), true).is_none());
        assert!(identify("true (GNU coreutils) 9.1\nThis is free software", false).is_none());
    }
}
