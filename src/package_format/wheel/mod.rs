//! The bundled runtime as Python wheels.
//!
//! pip unpacks a wheel's `data` folder at the top of the environment, so the environment becomes the variant's
//! prefix. That is where mpi4py looks first for `lib/libmpi.so.12`.

mod version;

use std::io::{Cursor, Write};
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use sha2::{Digest, Sha256};
use zip::write::SimpleFileOptions;

use super::contents::{self, Edition, Entry, Runtime, Tree};
use super::notices::{self, Holder};
use super::{File, Format, Kind};
use crate::elf::{Glibc, Linkage, OLDEST_GLIBC};
use crate::error::{Context, Result};
pub use version::pep440;

pub const FORMAT: Format = Format {
    name: "wheel",
    is_default: false,
    kind: Kind::Runtime(write),
    repository: None,
    signature: None,
    note: None,
};

/// The system's libraries that a manylinux wheel may need: glibc's, and GCC's for unwinding.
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

fn write(runtime: Runtime, edition: &Edition) -> Result<File> {
    let name = runtime.name;
    let failed = || format!("cannot make the wheel {name}");
    let mut prefix = without_links(&runtime.tree, runtime.home);
    use_compilers_on_path(&mut prefix, runtime.fortran).context(failed)?;
    let tag = format!("py3-none-{}", platform(&contents::linkage(&prefix)));
    let version = pep440(&edition.version);
    let stem = format!("{}-{version}", name.replace('-', "_"));

    let about = format!(
        "Wheel-Version: 1.0\nGenerator: weft {}\nRoot-Is-Purelib: false\nTag: {tag}\n",
        env!("CARGO_PKG_VERSION")
    );
    let notices = ("licenses/NOTICES.txt", notices::text(Holder::Runtime));
    let records = [("METADATA", metadata(&runtime, &version, edition)), ("WHEEL", about), notices];
    let data =
        prefix.into_iter().map(|(path, entry)| (format!("{stem}.data/data/{}", path.display()), entry));
    let records = records.map(|(file, text)| (format!("{stem}.dist-info/{file}"), Entry::text(text)));
    let mut files = Vec::from_iter(data.chain(records));
    let record = format!("{stem}.dist-info/RECORD");
    let lines: String = files.iter().map(|(path, entry)| record_line(path, entry.bytes())).collect();
    files.push((record.clone(), Entry::text(format!("{lines}{record},,\n"))));
    Ok((format!("{stem}-{tag}.whl"), archive(&files, edition).context(failed)?))
}

/// Returns the files below `home`, less the static libraries, and with a stand-in for each link: a wheel can hold none.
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

/// Whether `path` is there only for other MPIs' programs. Other MPIs' programs look for names that are links, so a
/// wheel could serve them only in part.
fn serves_other_mpis(path: &Path) -> bool {
    path.starts_with(Path::new("lib").join(weft_loading::variant::FOLDER))
        || path.starts_with("include/mpi_ompi")
        || path.to_string_lossy().ends_with(".so.40")
}

/// Makes the wrappers call their compilers by name. The wrappers name the build host's compilers by path, and the wheel
/// goes to other machines.
fn use_compilers_on_path(prefix: &mut Tree, fc: &str) -> std::result::Result<(), weft_wrapper::ConfigError> {
    let Some(file) = prefix.get_mut(Path::new(weft_wrapper::CONFIG_PATH)) else { return Ok(()) };
    let mut config: weft_wrapper::Config = String::from_utf8_lossy(file.bytes()).parse()?;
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

/// Returns the wheel's platform tag. A library that needs a compiler's own run-time libraries makes no promise beyond
/// Linux.
fn platform(linkage: &Linkage) -> String {
    let architecture = super::rpm::host_architecture();
    if !linkage.needs.keys().all(|soname| SYSTEM_LIBRARIES.iter().any(|start| soname.starts_with(start))) {
        return format!("linux_{architecture}");
    }
    // The runtime is linked for that glibc, whichever of its symbols it happens to use.
    let oldest = OLDEST_GLIBC.parse().ok();
    let Glibc(major, minor) = linkage.glibc().max(oldest).expect("the oldest glibc is a version");
    format!("manylinux_{major}_{minor}_{architecture}")
}

fn metadata(
    Runtime { name, summary, description, .. }: &Runtime,
    version: &str,
    edition: &Edition,
) -> String {
    let homepage = edition.homepage.iter().map(|url| format!("Project-URL: Homepage, {url}\n"));
    format!(
        "Metadata-Version: 2.4\nName: {name}\nVersion: {version}\nSummary: {summary}\nMaintainer-email: {}\n{}\
         License-File: NOTICES.txt\nDescription-Content-Type: text/plain\n\n{description}\n",
        edition.maintainer,
        homepage.collect::<String>(),
    )
}

/// Returns a file's line in `RECORD`. The runtime's own file names need no CSV quoting.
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
