//! The bundled runtime as Python wheels.
//!
//! pip unpacks a wheel's `data` folder at the top of the environment, so the environment becomes the variant's
//! prefix. That is where mpi4py looks first for `lib/libmpi.so.12`.

mod version;

use std::collections::BTreeMap;
use std::io::{Cursor, Write};
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use sha2::{Digest, Sha256};
use zip::write::SimpleFileOptions;

use super::assemble::{built_files, meta_name};
use super::contents::{Edition, Entry, Tree};
use super::elf::{Glibc, Linkage};
use super::notices::{self, Holder};
use crate::config::Fabric;
use crate::error::{Context, Error, Result};
use crate::manifest::{Manifest, Origin, Variant};
use crate::version::Version;
pub use version::pep440;

/// A manylinux wheel may need these of the system: glibc's libraries, and GCC's for unwinding.
const SYSTEM_LIBRARIES: [&str; 8] = [
    "ld-linux",
    "libc.so.",
    "libdl.so.",
    "libm.so.",
    "libpthread.so.",
    "librt.so.",
    "libutil.so.",
    "libgcc_s.so.",
];

/// One variant for each wheel, by the wheel's name.
///
/// The name leaves out the compiler and the stack's version, so that pip upgrades one wheel to the next.
/// The newest version serves, and of its compilers the one whose Fortran modules most users can read.
pub fn variants(manifest: &Manifest) -> Result<BTreeMap<String, &Variant>> {
    let mut bundled = Vec::from_iter(manifest.variants.iter().filter(|it| it.origin == Origin::Bundled));
    if bundled.is_empty() {
        return Err(Error::usage("a wheel holds the bundled runtime, and no variant is of that")
            .help("add [stack.weft] to the configuration, or take \"wheel\" out of the formats"));
    }
    let parsed = |version: &str| version.parse::<Version>().ok();
    bundled.sort_by_cached_key(|Variant { version, compiler, built, name, .. }| {
        (
            parsed(version),
            compiler.family == "gcc",
            built.languages.len(),
            parsed(&compiler.version),
            name.clone(),
        )
    });
    Ok(bundled.into_iter().map(|variant| (name(manifest, variant), variant)).collect())
}

/// As Python normalises a project's name.
fn name(manifest: &Manifest, variant: &Variant) -> String {
    let distribution = meta_name(manifest);
    let parts = [
        (variant.stack != distribution).then_some(distribution.as_str()),
        Some(&variant.stack),
        variant.cuda.as_ref().map(|cuda| cuda.name.as_str()),
        (variant.fabric != Fabric::Tcp).then_some(variant.fabric.name()),
    ];
    let words = parts.into_iter().flatten().flat_map(|part| part.split(|c: char| !c.is_ascii_alphanumeric()));
    Vec::from_iter(words.filter(|word| !word.is_empty())).join("-").to_lowercase()
}

/// Gives the wheel's file name and its bytes.
pub fn write(root: &Path, name: &str, variant: &Variant, edition: &Edition) -> Result<(String, Vec<u8>)> {
    let failed = || format!("cannot make the wheel {name}");
    let mut prefix = without_links(&built_files(root, variant)?, &variant.path);
    use_compilers_on_path(&mut prefix, variant).context(failed)?;
    let tag = format!("py3-none-{}", platform(&Linkage::of(&prefix)));
    let version = pep440(&edition.version);
    let stem = format!("{}-{version}", name.replace('-', "_"));

    let about = format!(
        "Wheel-Version: 1.0\nGenerator: weft {}\nRoot-Is-Purelib: false\nTag: {tag}\n",
        env!("CARGO_PKG_VERSION")
    );
    let notices = ("licenses/NOTICES.txt", notices::text(Holder::Runtime));
    let records = [("METADATA", metadata(name, &version, variant, edition)), ("WHEEL", about), notices];
    let data =
        prefix.into_iter().map(|(path, entry)| (format!("{stem}.data/data/{}", path.display()), entry));
    let records = records.map(|(file, text)| (format!("{stem}.dist-info/{file}"), Entry::text(text)));
    let mut files = Vec::from_iter(data.chain(records));
    let record = format!("{stem}.dist-info/RECORD");
    let lines: String = files.iter().map(|(path, entry)| record_line(path, entry.bytes())).collect();
    files.push((record.clone(), Entry::text(format!("{lines}{record},,\n"))));
    Ok((format!("{stem}-{tag}.whl"), archive(&files, edition).context(failed)?))
}

/// The files below `home`, less the static libraries, and with a stand-in for each link: a wheel can hold none.
fn without_links(tree: &Tree, home: &Path) -> Tree {
    let flatten = |path: &Path| {
        let target = std::iter::successors(Some(path.to_owned()), |link| match tree.get(link)? {
            Entry::Link(target) => Some(link.with_file_name(target)),
            _ => None,
        });
        let target = target.take(tree.len()).last()?;
        let Entry::File { bytes, executable } = tree.get(&target)? else { return None };
        // The loader asks for a library by its soname, which is most often a link, so the file takes that name.
        let mut linkage = Linkage::default();
        let soname = linkage.read(bytes).ok().and_then(|()| linkage.provides.pop_first());
        let renamed = soname.map(|name| target.with_file_name(name)).filter(|it| tree.contains_key(it));
        let target = renamed.unwrap_or(target);
        let name = path.file_name()?.to_str()?;
        // A copy of a library could be loaded beside it, as a second MPI. A script serves the linker alone.
        let entry = match target != path {
            _ if name.ends_with(".a") => return None,
            true if name.contains(".so.") => return None,
            true if name.ends_with(".so") => {
                Entry::text(format!("INPUT({})\n", target.file_name()?.display()))
            }
            _ => Entry::File { bytes: bytes.clone(), executable: *executable },
        };
        Some((path.strip_prefix(home).ok()?.to_owned(), entry))
    };
    tree.keys().filter_map(|path| flatten(path)).filter(|(path, _)| !serves_other_mpis(path)).collect()
}

/// Other MPIs' programs look for names that are links, so a wheel could serve them only in part.
fn serves_other_mpis(path: &Path) -> bool {
    path.starts_with(Path::new("lib").join(weft_loading::variant::FOLDER))
        || path.starts_with("include/mpi_ompi")
        || path.to_string_lossy().ends_with(".so.40")
}

/// The wrappers name the build host's compilers by path, and the wheel goes to other machines.
fn use_compilers_on_path(
    prefix: &mut Tree,
    variant: &Variant,
) -> std::result::Result<(), weft_wrapper::ConfigError> {
    let Some(file) = prefix.get_mut(Path::new(weft_wrapper::CONFIG_PATH)) else { return Ok(()) };
    let mut config: weft_wrapper::Config = String::from_utf8_lossy(file.bytes()).parse()?;
    // Fortran's modules suit one family of compiler, so another family keeps its command's name.
    let other =
        variant.compiler.fc.as_ref().filter(|_| variant.compiler.fortran_family.as_deref() != Some("gcc"));
    let fc = other.and_then(|path| path.file_name()?.to_str()).unwrap_or("gfortran");
    let weft_wrapper::Config { cc, cxx, fc: fortran, nvcc, javac, .. } = &mut config;
    for (words, command) in [(cc, "gcc"), (cxx, "g++"), (fortran, fc), (nvcc, "nvcc"), (javac, "javac")] {
        if let Some(program) = words.first_mut() {
            *program = command.into();
        }
    }
    config.rpath = weft_wrapper::Rpath::Runpath;
    *file = Entry::text(config.render()?);
    Ok(())
}

/// A library that needs a compiler's own run-time libraries makes no promise beyond Linux.
fn platform(linkage: &Linkage) -> String {
    let architecture = super::repository::rpm_architecture();
    if !linkage.needs.keys().all(|soname| SYSTEM_LIBRARIES.iter().any(|start| soname.starts_with(start))) {
        return format!("linux_{architecture}");
    }
    // The runtime is linked for that glibc, whichever of its symbols it happens to use.
    let oldest = env!("WEFT_OLDEST_GLIBC").parse().ok();
    let Glibc(major, minor) = linkage.glibc().max(oldest).expect("the oldest glibc is a version");
    format!("manylinux_{major}_{minor}_{architecture}")
}

fn metadata(name: &str, version: &str, variant: &Variant, edition: &Edition) -> String {
    let homepage = edition.homepage.iter().map(|url| format!("Project-URL: Homepage, {url}\n"));
    format!(
        "Metadata-Version: 2.4\nName: {name}\nVersion: {version}\n\
         Summary: The MPI runtime of {} {}: Weft {}, {} fabric\nMaintainer-email: {}\n{}\
         License-File: NOTICES.txt\nDescription-Content-Type: text/plain\n\n{}\n",
        edition.distribution,
        edition.version,
        variant.version,
        variant.fabric,
        edition.maintainer,
        homepage.collect::<String>(),
        variant.description.trim()
    )
}

/// The runtime's own file names need no CSV quoting.
fn record_line(path: &str, bytes: &[u8]) -> String {
    format!("{path},sha256={},{}\n", URL_SAFE_NO_PAD.encode(Sha256::digest(bytes)), bytes.len())
}

fn archive(files: &[(String, Entry)], edition: &Edition) -> zip::result::ZipResult<Vec<u8>> {
    let time = jiff::tz::Offset::UTC.to_datetime(edition.date());
    let [month, day, hour, minute, second] =
        [time.month(), time.day(), time.hour(), time.minute(), time.second()].map(i8::unsigned_abs);
    // Zip has no time before 1980, which is its default.
    let time =
        zip::DateTime::from_date_and_time(time.year().unsigned_abs(), month, day, hour, minute, second);
    let options = SimpleFileOptions::default().last_modified_time(time.unwrap_or_default());
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (path, entry) in files {
        zip.start_file(path, options.unix_permissions(entry.mode().into()))?;
        zip.write_all(entry.bytes())?;
    }
    Ok(zip.finish()?.into_inner())
}
