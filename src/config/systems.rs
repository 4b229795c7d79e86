//! The systems that `targets` can name without describing them, and where each keeps its compilers.

use std::path::{Path, PathBuf};

use crate::elf::Glibc;
use crate::package_format::{Format, deb, rpm};

#[derive(Clone, Copy, PartialEq)]
enum Vendor {
    Debian,
    RedHat,
    Suse,
}

/// What one system has: its glibc and its compilers.
#[derive(Clone, Copy)]
pub struct Platform {
    vendor: Vendor,
    pub glibc: Glibc,
    /// The major version of /usr/bin/gcc.
    pub gcc: u32,
    /// The first and last of the other versions that the vendor has packages of.
    others: (u32, u32),
    /// The version of GCC that its libstdc++, libgfortran and libgcc_s come from.
    pub runtime: u32,
}

const fn platform(vendor: Vendor, glibc: u32, gcc: u32, others: (u32, u32), runtime: u32) -> Platform {
    Platform { vendor, glibc: Glibc(2, glibc), gcc, others, runtime }
}

const EL8: Platform = platform(Vendor::RedHat, 28, 8, (9, 15), 8);
const EL9: Platform = platform(Vendor::RedHat, 34, 11, (12, 15), 11);
const EL10: Platform = platform(Vendor::RedHat, 39, 14, (15, 15), 14);

/// Each system's name, its title, and what it has.
pub const KNOWN: &[(&str, &str, Platform)] = &[
    ("debian11", "Debian 11", platform(Vendor::Debian, 31, 10, (9, 10), 10)),
    ("debian12", "Debian 12", platform(Vendor::Debian, 36, 12, (11, 12), 12)),
    ("debian13", "Debian 13", platform(Vendor::Debian, 41, 14, (12, 14), 14)),
    ("ubuntu20.04", "Ubuntu 20.04", platform(Vendor::Debian, 31, 9, (7, 10), 10)),
    ("ubuntu22.04", "Ubuntu 22.04", platform(Vendor::Debian, 35, 11, (9, 12), 12)),
    ("ubuntu24.04", "Ubuntu 24.04", platform(Vendor::Debian, 39, 13, (9, 14), 14)),
    ("rhel7", "Red Hat Enterprise Linux 7", platform(Vendor::RedHat, 17, 4, (4, 4), 4)),
    ("rhel8", "Red Hat Enterprise Linux 8", EL8),
    ("rhel9", "Red Hat Enterprise Linux 9", EL9),
    ("rhel10", "Red Hat Enterprise Linux 10", EL10),
    ("rocky8", "Rocky Linux 8", EL8),
    ("rocky9", "Rocky Linux 9", EL9),
    ("rocky10", "Rocky Linux 10", EL10),
    ("almalinux8", "AlmaLinux 8", EL8),
    ("almalinux9", "AlmaLinux 9", EL9),
    ("almalinux10", "AlmaLinux 10", EL10),
    // Before SP3 it had glibc 2.26.
    ("sles15", "SUSE Linux Enterprise Server 15 SP3 or later", platform(Vendor::Suse, 31, 7, (9, 14), 12)),
];

/// A compiler on some system.
#[derive(Clone, PartialEq)]
pub struct Candidate {
    pub path: PathBuf,
    /// The package that has it. It is `None` for the build host's own, of which that host is asked.
    pub package: Option<String>,
}

impl Platform {
    pub fn named(name: &str) -> Option<Platform> {
        KNOWN.iter().find(|(known, ..)| *known == name).map(|&(.., platform)| platform)
    }

    /// Returns the format that its package manager installs.
    pub fn format(self) -> Format {
        if self.vendor == Vendor::Debian { deb::FORMAT } else { rpm::FORMAT }
    }

    /// What stands in for version `major` of `program`, which is a plain name such as `g++`. That is the same
    /// version if the system has it, or else its default one, unless that could not use the Fortran modules.
    pub fn compiler(self, program: &str, major: u32) -> Option<Candidate> {
        let package = match (program, self.vendor) {
            ("clang" | "clang++", _) => {
                return Some(candidate(format!("/usr/bin/{program}"), "clang".into()));
            }
            ("javac", Vendor::Debian) => {
                return Some(candidate("/usr/bin/javac".into(), "default-jdk-headless".into()));
            }
            ("javac", _) => return Some(candidate("/usr/bin/javac".into(), "java-devel".into())),
            ("gcc", _) | ("g++" | "gfortran", Vendor::Debian) => program,
            ("g++", _) => "gcc-c++",
            ("gfortran", Vendor::RedHat) => "gcc-gfortran",
            ("gfortran", Vendor::Suse) => "gcc-fortran",
            _ => return None,
        };
        let is_other = (self.others.0..=self.others.1).contains(&major);
        match self.vendor {
            Vendor::Debian if is_other => {
                Some(candidate(format!("/usr/bin/{program}-{major}"), format!("{package}-{major}")))
            }
            Vendor::RedHat if is_other => Some(candidate(
                format!("/opt/rh/gcc-toolset-{major}/root/usr/bin/{program}"),
                format!("gcc-toolset-{major}-{package}"),
            )),
            Vendor::Suse if is_other => Some(candidate(
                format!("/usr/bin/{program}-{major}"),
                package.replace("gcc", &format!("gcc{major}")),
            )),
            _ if program == "gfortran" && !uses_modules(self.gcc, major) => None,
            _ => Some(candidate(format!("/usr/bin/{program}"), package.into())),
        }
    }
}

/// Returns the format that the build host's own package manager installs.
pub fn host_format() -> Format {
    if Path::new("/etc/debian_version").exists() { deb::FORMAT } else { rpm::FORMAT }
}

fn candidate(path: String, package: String) -> Candidate {
    Candidate { path: path.into(), package: Some(package) }
}

/// Whether gfortran `reader` can use the modules that gfortran `writer` made. gfortran 8 to 14 write one format of
/// module. Before 10 it lacks a flag that the wrappers of a later one give.
fn uses_modules(reader: u32, writer: u32) -> bool {
    reader == writer || (8..=14).contains(&writer) && (writer.min(10)..=14).contains(&reader)
}
