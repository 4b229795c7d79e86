//! Writes a package in RPM's format, without rpmbuild.

mod dnf;
mod signature;

use std::path::Path;

use rpm::{BuildConfig, CompressionWithLevel, Dependency, FileOptions, PackageBuilder};

use super::contents::{Edition, Entry, Package, below, with_folders};
use super::{File, Format, Kind};
use crate::error::{Context, Result};

/// The folders that no rpm may own. An install root below one of these is ours; the folder itself belongs to the
/// system.
const SYSTEM_FOLDERS: &[&str] = &[
    "/opt",
    "/srv",
    "/usr",
    "/usr/lib",
    "/usr/lib64",
    "/usr/libexec",
    "/usr/local",
    "/usr/local/lib",
    "/usr/local/share",
    "/usr/share",
];

pub const FORMAT: Format = Format {
    name: "rpm",
    is_default: true,
    kind: Kind::Managed(write),
    repository: Some(dnf::REPOSITORY),
    signature: Some(signature::SIGNATURE),
    note: None,
};

fn write(package: &Package, edition: &Edition) -> Result<File> {
    Ok((file_name(package, edition), bytes(package, edition).context(|| package.failure())?))
}

/// Returns RPM's name for this machine's architecture.
pub(super) fn host_architecture() -> &'static str {
    match std::env::consts::ARCH {
        "powerpc64" => "ppc64le",
        other => other,
    }
}

fn architecture(package: &Package) -> &'static str {
    if package.linkage.has_machine_code { host_architecture() } else { "noarch" }
}

fn file_name(package: &Package, edition: &Edition) -> String {
    format!("{}-{}.{}.rpm", package.name, edition.version.packaged(), architecture(package))
}

fn bytes(package: &Package, edition: &Edition) -> std::result::Result<Vec<u8>, rpm::Error> {
    let version = edition.version.packaged();
    let mut rpm = PackageBuilder::new(
        &package.name,
        edition.version.upstream(),
        &package.license,
        architecture(package),
        &package.summary,
    );
    rpm.using_config(
        BuildConfig::v4()
            .compression(CompressionWithLevel::Gzip(super::tar_gz::LEVEL))
            .source_date(edition.time),
    )
    .release(edition.version.revision())
    .description(package.description_lines().join("\n"))
    .group("Development/Libraries")
    .packager(&edition.maintainer)
    .build_host("reproducible")
    .add_changelog_entry(
        format!("{} - {version}", edition.maintainer),
        format!("- See the release notes of {} {}.", edition.distribution, edition.version),
        edition.time,
    );
    if let Some(homepage) = &edition.homepage {
        rpm.url(homepage);
    }
    add_files(&mut rpm, package, edition)?;

    for sibling in &package.siblings {
        rpm.requires(Dependency::greater_eq(sibling, &version));
    }
    for member in &package.members {
        rpm.requires(Dependency::eq(member, &version));
    }
    for displaced in &package.displaced {
        rpm.obsoletes(Dependency::less(displaced, &version));
    }
    for requirement in &package.rpm.requires {
        rpm.requires(dependency(requirement));
    }
    for recommendation in &package.rpm.recommends {
        rpm.recommends(dependency(recommendation));
    }
    // Untagged, every variant would provide libmpi.so.12, and satisfy programs that cannot find it.
    for soname in &package.linkage.provides {
        rpm.provides(Dependency::any(format!("{soname}()(64bit)({})", package.name)));
    }
    if let Some(commands) = &package.before_removal {
        // An upgrade runs the old package's script last, with the number of versions left.
        rpm.pre_uninstall_script(format!("[ \"$1\" = 0 ] || exit 0\n{commands}"));
    }
    let mut bytes = Vec::new();
    rpm.build()?.write(&mut bytes)?;
    Ok(bytes)
}

fn add_files(
    rpm: &mut PackageBuilder,
    package: &Package,
    edition: &Edition,
) -> std::result::Result<(), rpm::Error> {
    let time = rpm::Timestamp(edition.time);
    let ours = |path: &Path| {
        path.starts_with(&edition.install_root)
            && !SYSTEM_FOLDERS.iter().any(|folder| path == Path::new(folder))
    };
    for (path, entry) in with_folders(below(&edition.install_root, &package.tree)) {
        let name = path.to_string_lossy();
        match entry {
            Entry::Folder if !ours(&path) => continue,
            Entry::Folder => {
                rpm.with_dir_entry(FileOptions::dir(name).permissions(entry.mode()).modified_at(time))
            }
            Entry::Link(target) => {
                rpm.with_symlink(FileOptions::symlink(name, target.to_string_lossy()).modified_at(time))
            }
            Entry::File { .. } | Entry::Program(_) => rpm.with_file_contents(
                entry.bytes().to_vec(),
                FileOptions::new(name).permissions(entry.mode()).modified_at(time),
            ),
        }?;
    }
    let documents = format!("/usr/share/doc/{}", package.name);
    let copyright =
        FileOptions::new(format!("{documents}/copyright")).permissions(0o644).doc().modified_at(time);
    rpm.with_file_contents(package.copyright(edition), copyright)?;
    rpm.with_dir_entry(FileOptions::dir(documents).permissions(0o755).modified_at(time))?;
    Ok(())
}

/// Reads `name`, or `name >= version` and its like.
fn dependency(text: &str) -> Dependency {
    match text.split_whitespace().collect::<Vec<_>>()[..] {
        [name, "<", version] => Dependency::less(name, version),
        [name, "<=", version] => Dependency::less_eq(name, version),
        [name, "=", version] => Dependency::eq(name, version),
        [name, ">=", version] => Dependency::greater_eq(name, version),
        [name, ">", version] => Dependency::greater(name, version),
        _ => Dependency::any(text),
    }
}
