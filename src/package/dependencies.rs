//! Names what a variant needs from the system, as each package format spells it.

use std::path::Path;

use super::contents::Relations;
use super::elf::Linkage;
use crate::manifest::{Family, Jdk, Variant};
use crate::shell::{Shell, capture_text};

/// Libraries whose Debian package can be named on any build host.
const DEBIAN_PACKAGES: &[(&str, &[&str])] = &[
    (
        "libc6",
        &["ld-linux", "ld64.so", "libc.so", "libdl.so", "libm.so", "libpthread.so", "librt.so", "libutil.so"],
    ),
    ("libatomic1", &["libatomic.so.1"]),
    ("libgcc-s1", &["libgcc_s.so.1"]),
    ("libgfortran5", &["libgfortran.so.5"]),
    ("libquadmath0", &["libquadmath.so.0"]),
    ("libstdc++6", &["libstdc++.so.6"]),
];

/// What the bundled runtime opens at run time: the transport, the library and its Debian package.
const OPENED: &[(&str, &str, &str)] = &[
    ("verbs", "libibverbs.so.1", "libibverbs1"),
    ("verbs", "librdmacm.so.1", "librdmacm1"),
    ("ofi", "libfabric.so.1", "libfabric1"),
];

#[derive(Default)]
pub struct Dependencies {
    pub deb: Relations,
    pub rpm: Relations,
    /// Libraries that no package of this system has, such as a site compiler's. Requiring them would
    /// make the package impossible to install.
    pub unpackaged: Vec<String>,
}

/// The libraries that `variant` uses when they are there.
pub fn opened_libraries(variant: &Variant) -> impl Iterator<Item = (&'static str, &'static str)> {
    let used = |transport: &str| {
        variant.family == Family::Weft && variant.built.transports.iter().any(|it| it == transport)
    };
    OPENED
        .iter()
        .filter(move |(transport, ..)| used(transport))
        .map(|&(_, library, package)| (library, package))
}

impl Dependencies {
    pub fn of(variant: &Variant, linkage: &Linkage) -> Self {
        let mut found = Self::default();
        for (soname, versions) in &linkage.needs {
            let known = DEBIAN_PACKAGES
                .iter()
                .find(|(_, starts)| starts.iter().any(|start| soname.starts_with(start)));
            let Some(package) =
                known.map(|(package, _)| package.to_string()).or_else(|| library_package(soname))
            else {
                found.unpackaged.push(soname.clone());
                continue;
            };
            found.deb.requires.insert(match linkage.glibc() {
                Some(glibc) if package == "libc6" => format!("libc6 (>= {glibc})"),
                _ => package,
            });
            let versions =
                versions.iter().map(String::as_str).filter(|version| !version.ends_with("PRIVATE"));
            found
                .rpm
                .requires
                .extend(versions.chain([""]).map(|version| format!("{soname}({version})(64bit)")));
        }
        // Compute nodes run programs without a compiler, and login nodes without the fabric's libraries.
        for (library, package) in opened_libraries(variant) {
            found.deb.recommends.insert(package.into());
            found.rpm.recommends.insert(format!("{library}()(64bit)"));
        }
        let compiler = &variant.compiler;
        let javac = variant.built.jdk.as_ref().map(Jdk::javac);
        for program in [&compiler.cc].into_iter().chain(&compiler.cxx).chain(&compiler.fc).chain(&javac) {
            if let Some(package) = owner(program) {
                found.deb.recommends.insert(package);
                found.rpm.recommends.insert(program.to_string_lossy().into());
            }
        }
        found
    }
}

fn library_package(soname: &str) -> Option<String> {
    let multiarch = format!("lib/{}-linux-gnu", std::env::consts::ARCH);
    let folders = [&multiarch, "lib64", "lib"]
        .into_iter()
        .flat_map(|lib| ["/usr", "/"].map(|top| Path::new(top).join(lib)));
    folders.map(|folder| folder.join(soname)).filter(|path| path.exists()).find_map(|path| owner(&path))
}

/// The package that installed `path` on this machine.
fn owner(path: &Path) -> Option<String> {
    let ask = |program, options: &[&str]| {
        capture_text(Shell::clean().command(program).args(options).arg(path)).ok()
    };
    let answer =
        ask("dpkg-query", &["--search"]).or_else(|| ask("rpm", &["-q", "--qf", "%{NAME}:", "-f"]))?;
    let line = answer.lines().find(|line| !line.starts_with("diversion "))?;
    Some(line.split([':', ',']).next()?.to_lowercase())
}
