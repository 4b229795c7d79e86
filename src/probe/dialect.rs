//! The families of compiler, as build-configs/compilers.toml describes them.

use std::sync::LazyLock;

use serde::Deserialize;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Dialect {
    pub name: String,
    banners: Vec<String>,
    fortran_banners: Vec<String>,
    version_after: Option<String>,
    pub cc: String,
    pub cxx: String,
    pub fc: Vec<String>,
    pub shared: Vec<String>,
    pub module_folder: String,
    pub fortran_true: Option<i8>,
    #[serde(default)]
    allow_mismatch: Vec<String>,
    #[serde(default)]
    mismatch_since: u32,
}

pub fn all() -> &'static [Dialect] {
    #[derive(Deserialize)]
    struct File {
        family: Vec<Dialect>,
    }
    static FILE: LazyLock<File> = LazyLock::new(|| {
        toml::from_str(include_str!("../../build-configs/compilers.toml")).expect("valid TOML")
    });
    &FILE.family
}

/// A compiler, as its own `--version` describes it.
#[derive(Debug, Clone)]
pub struct Identity {
    pub dialect: &'static Dialect,
    pub version: String,
}

impl Identity {
    pub fn from_banner(banner: &str, fortran: bool) -> Option<Identity> {
        let dialect = all().iter().find(|dialect| {
            let signs = if fortran { &dialect.fortran_banners } else { &dialect.banners };
            signs.iter().any(|sign| banner.contains(sign))
        })?;
        let version = match &dialect.version_after {
            Some(mark) => super::first_version(banner.split_once(mark)?.1),
            // A packager's own numbers stand in brackets.
            None => banner.split(['(', ')']).step_by(2).find_map(super::first_version),
        }?;
        Some(Identity { dialect, version })
    }

    pub fn major(&self) -> u32 {
        self.version.split('.').next().and_then(|major| major.parse().ok()).unwrap_or(0)
    }

    /// What this Fortran compiler needs to accept calls of one procedure that differ in their types.
    pub fn allow_mismatch(&self) -> &'static [String] {
        if self.major() >= self.dialect.mismatch_since { &self.dialect.allow_mismatch } else { &[] }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
        ] {
            let found = Identity::from_banner(banner, fortran).unwrap();
            assert_eq!(format!("{} {}", found.dialect.name, found.version), expected);
        }
        assert!(Identity::from_banner(&format!("gcc (GCC) 12.2.0{free}"), true).is_none());
        assert!(Identity::from_banner("true (GNU coreutils) 9.1\nThis is free software", false).is_none());
    }
}
