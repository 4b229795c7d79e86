//! Names what a variant needs from the system, as each package format spells it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::retarget::{self, Retarget};
use crate::elf::Linkage;
use crate::manifest::{Family, Jdk, Variant};
use crate::package_format::contents::Relations;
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

/// The GCC whose run-time libraries every system that Weft serves has.
const OLDEST_RUNTIME: u32 = 8;

/// What one package needs from the system.
#[derive(Default)]
pub struct Dependencies {
    pub deb: Relations,
    pub rpm: Relations,
    /// Libraries that no package of this system has, such as a site compiler's. Requiring them would
    /// make the package impossible to install.
    pub unpackaged: Vec<String>,
    /// The GCC whose run-time libraries are required, where an old system may lack them.
    pub runtime: Option<u32>,
}

/// Whether `soname` comes from a `[library]` of the variant's, rather than from the system.
fn is_named(variant: &Variant, soname: &str) -> bool {
    variant.libraries.iter().any(|library| !library.is_system() && library.provides(soname))
}

/// Returns the libraries that `variant` uses when they are there.
pub fn opened_libraries(variant: &Variant) -> impl Iterator<Item = (&'static str, &'static str)> {
    let held = variant.built.transports.iter().filter(|_| variant.family == Family::Weft);
    let rows = held.filter_map(|name| weft_settings::transports::find(name));
    rows.flat_map(|row| row.libraries).copied().filter(|(soname, _)| !is_named(variant, soname))
}

impl Dependencies {
    /// Names the dependencies of the libraries alone. A site's compiler brings its own run-time libraries, so with one
    /// those that are newer than the systems' are left to the site.
    pub fn of_libraries(linkage: &Linkage, has_site_compiler: bool, retarget: &Retarget) -> Self {
        let mut found = Self::default();
        for (soname, versions) in &linkage.needs {
            let known = DEBIAN_PACKAGES
                .iter()
                .find(|(_, starts)| starts.iter().any(|start| soname.starts_with(start)));
            let gcc = versions.iter().filter_map(|version| first_gcc(version)).max();
            let is_sites = has_site_compiler && gcc > Some(retarget.runtime.unwrap_or(OLDEST_RUNTIME));
            let package = known.map(|(package, _)| package.to_string()).or_else(|| library_package(soname));
            let Some(package) = package.filter(|_| !is_sites) else {
                found.unpackaged.push(soname.clone());
                continue;
            };
            found.runtime = found.runtime.max(gcc);
            found.deb.requires.insert(match (linkage.glibc(), gcc) {
                (Some(glibc), _) if package == "libc6" => format!("libc6 (>= {glibc})"),
                (_, Some(gcc)) => format!("{package} (>= {gcc})"),
                _ => package,
            });
            let versions =
                versions.iter().map(String::as_str).filter(|version| !version.ends_with("PRIVATE"));
            found
                .rpm
                .requires
                .extend(versions.chain([""]).map(|version| format!("{soname}({version})(64bit)")));
        }
        found
    }

    /// Names all of a variant's dependencies. `variant` is one of `retarget`'s manifest.
    pub fn of(variant: &Variant, linkage: &Linkage, retarget: &Retarget) -> Self {
        let programs = || variant.compiler.programs();
        let is_sites = |program: &PathBuf| {
            retarget
                .candidates(program)
                .iter()
                .all(|candidate| candidate.package.is_none() && !retarget::is_system(&candidate.path))
        };
        let (named, needs): (BTreeMap<_, _>, _) =
            linkage.needs.clone().into_iter().partition(|(soname, _)| is_named(variant, soname));
        let of_system = Linkage { needs, ..Linkage::default() };
        let mut found = Self::of_libraries(&of_system, programs().any(is_sites), retarget);
        found.unpackaged.extend(named.into_keys());
        // Compute nodes run programs without a compiler, and login nodes without the fabric's libraries.
        for (library, package) in opened_libraries(variant) {
            found.deb.recommends.insert(package.into());
            found.rpm.recommends.insert(format!("{library}()(64bit)"));
        }
        let javac = variant.built.jdk.as_ref().map(Jdk::javac);
        for candidate in programs().chain(&javac).flat_map(|program| retarget.candidates(program)) {
            if let Some(package) = candidate.package {
                found.deb.recommends.insert(package.clone());
                found.rpm.recommends.insert(package);
            } else if let Some(package) = owner(&candidate.path) {
                found.deb.recommends.insert(package);
                found.rpm.recommends.insert(candidate.path.to_string_lossy().into());
            }
        }
        found
    }
}

/// Returns the GCC whose run-time libraries first had this symbol version, if it is later than [`OLDEST_RUNTIME`].
fn first_gcc(version: &str) -> Option<u32> {
    let (library, number) = version.rsplit_once('_')?;
    let parts: Vec<u32> = number.split('.').map(str::parse).collect::<Result<_, _>>().ok()?;
    let gcc = match (library, &parts[..]) {
        ("GLIBCXX", [3, 4, 26..=28]) | ("CXXABI", [1, 3, 12]) => 9,
        ("GLIBCXX", [3, 4, 29]) | ("CXXABI", [1, 3, 13]) => 11,
        ("GLIBCXX", [3, 4, 30]) => 12,
        ("GLIBCXX", [3, 4, 31 | 32]) | ("CXXABI", [1, 3, 14]) => 13,
        ("GLIBCXX", [3, 4, 33]) | ("CXXABI", [1, 3, 15]) => 14,
        ("GLIBCXX", [3, 4, (34..)]) | ("CXXABI", [1, 3, (16..)]) => 15,
        ("GFORTRAN" | "GCC", [major, ..]) => *major,
        _ => return None,
    };
    (gcc > OLDEST_RUNTIME).then_some(gcc)
}

fn library_package(soname: &str) -> Option<String> {
    let multiarch = format!("lib/{}-linux-gnu", std::env::consts::ARCH);
    let folders = [&multiarch, "lib64", "lib"]
        .into_iter()
        .flat_map(|lib| ["/usr", "/"].map(|top| Path::new(top).join(lib)));
    folders.map(|folder| folder.join(soname)).filter(|path| path.exists()).find_map(|path| owner(&path))
}

/// Returns the package that installed `path` on this machine.
fn owner(path: &Path) -> Option<String> {
    let ask = |program, options: &[&str]| {
        capture_text(Shell::clean().command(program).args(options).arg(path)).ok()
    };
    let answer =
        ask("dpkg-query", &["--search"]).or_else(|| ask("rpm", &["-q", "--qf", "%{NAME}:", "-f"]))?;
    let line = answer.lines().find(|line| !line.starts_with("diversion "))?;
    Some(line.split([':', ',']).next()?.to_lowercase())
}
