//! What dnf and zypper read: the rpm-md indexes, `repomd.xml` and its signature, and a `.repo` file.

use rpm::{Dependency, DependencyFlags, FileType, PackageMetadata};

use crate::error::{Context, Result};
use crate::files;
use crate::package_format::index::{self, Metadata, Publisher, Repository};
use crate::package_format::tar_gz::gzip;

const DECLARATION: &str = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n";
/// The start of each namespace's name. Nothing is fetched from it.
const NAMESPACE: &str = "http://linux.duke.edu/metadata";

pub const REPOSITORY: Repository = Repository {
    folder: "dnf",
    ending: ".rpm",
    architecture: super::host_architecture,
    metadata_link: "repodata",
    index: || Box::new(Index::default()),
};

/// The `package` elements of each of the three indexes.
#[derive(Default)]
struct Index {
    count: usize,
    primary: String,
    filelists: String,
    other: String,
}

impl index::Index for Index {
    fn add(&mut self, place: &str, package: &[u8]) -> Result<()> {
        self.describe(place, package).context(|| "it is not one of Weft's rpms".into())
    }

    fn metadata(&self, publisher: &Publisher) -> Result<Metadata> {
        // zypper takes a repository whose time has not moved on for one that has not changed.
        let time = jiff::Timestamp::now().as_second();
        let mut metadata = Metadata::new();
        let mut repomd =
            format!("{DECLARATION}<repomd xmlns=\"{NAMESPACE}/repo\">\n<revision>{time}</revision>\n");
        for (kind, root, namespace, packages) in [
            ("primary", "metadata", "common", &self.primary),
            ("filelists", "filelists", "filelists", &self.filelists),
            ("other", "otherdata", "other", &self.other),
        ] {
            let text = format!(
                "{DECLARATION}<{root} xmlns=\"{NAMESPACE}/{namespace}\" xmlns:rpm=\"{NAMESPACE}/rpm\" \
                 packages=\"{}\">\n{packages}</{root}>\n",
                self.count
            );
            let compressed = gzip(&text).context(|| format!("cannot compress the {kind} index"))?;
            let sha256 = files::sha256(&compressed);
            let name = format!("{sha256}-{kind}.xml.gz");
            repomd += &format!(
                "<data type=\"{kind}\">\n<checksum type=\"sha256\">{sha256}</checksum>\n\
                 <open-checksum type=\"sha256\">{}</open-checksum>\n<location href=\"repodata/{name}\"/>\n\
                 <timestamp>{time}</timestamp>\n<size>{}</size>\n<open-size>{}</open-size>\n</data>\n",
                files::sha256(&text),
                compressed.len(),
                text.len()
            );
            metadata.insert(name, compressed);
        }
        repomd += "</repomd>\n";
        if let Some(key) = publisher.key {
            metadata.insert("repomd.xml.asc".into(), key.detached(repomd.as_bytes())?);
            // zypper looks here for a key that it has not seen.
            metadata.insert("repomd.xml.key".into(), key.public.clone().into());
        }
        metadata.insert("repomd.xml".into(), repomd.into());
        Ok(metadata)
    }

    fn client_file(&self, publisher: &Publisher, url: &str) -> (String, String) {
        let name = publisher.name;
        let trust = match publisher.key {
            Some(_) => format!("gpgcheck=1\nrepo_gpgcheck=1\npkg_gpgcheck=1\ngpgkey={url}/{name}.asc\n"),
            None => "gpgcheck=0\n".into(),
        };
        let text = format!(
            "[{name}]\nname={name}\nbaseurl={url}/$basearch\nenabled=1\nautorefresh=1\nmetadata_expire=1h\n{trust}"
        );
        (format!("{name}.repo"), text)
    }
}

impl Index {
    fn describe(&mut self, place: &str, bytes: &[u8]) -> std::result::Result<(), rpm::Error> {
        let package = PackageMetadata::parse(&mut &*bytes)?;
        let sha256 = files::sha256(bytes);
        let name = escape(package.get_name()?);
        let arch = escape(package.get_arch()?);
        let version = format!("{}-{}", package.get_version()?, package.get_release()?);
        let version = format!("<version{}/>\n", version_attributes(&version));
        let time = package.get_build_time()?;
        let offsets = package.get_package_segment_offsets();
        let text = |tag: &str, value: std::result::Result<&str, rpm::Error>| {
            format!("<{tag}>{}</{tag}>\n", escape(value.unwrap_or_default()))
        };

        let mut all_files = String::new();
        let mut primary_files = String::new();
        for file in package.get_file_entries()? {
            let kind = if file.file_type() == FileType::Dir { " type=\"dir\"" } else { "" };
            let path = escape(&file.path().to_string_lossy());
            let element = format!("<file{kind}>{path}</file>\n");
            // These are the files that the managers expect to find without the full lists.
            if path.starts_with("/etc/") || path.contains("bin/") {
                primary_files += &element;
            }
            all_files += &element;
        }
        self.primary.extend([
            format!("<package type=\"rpm\">\n<name>{name}</name>\n<arch>{arch}</arch>\n{version}"),
            format!("<checksum type=\"sha256\" pkgid=\"YES\">{sha256}</checksum>\n"),
            text("summary", package.get_summary()),
            text("description", package.get_description()),
            text("packager", package.get_packager()),
            text("url", package.get_url()),
            format!("<time file=\"{time}\" build=\"{time}\"/>\n"),
            format!("<size package=\"{}\" installed=\"{}\"/>\n", bytes.len(), package.get_installed_size()?),
            format!("<location href=\"{}\"/>\n<format>\n", escape(place)),
            text("rpm:license", package.get_license()),
            text("rpm:vendor", package.get_vendor()),
            text("rpm:group", package.get_group()),
            text("rpm:buildhost", package.get_build_host()),
            text("rpm:sourcerpm", package.get_source_rpm()),
            format!("<rpm:header-range start=\"{}\" end=\"{}\"/>\n", offsets.header, offsets.payload),
            relations("provides", package.get_provides()?),
            relations("requires", package.get_requires()?),
            relations("conflicts", package.get_conflicts()?),
            relations("obsoletes", package.get_obsoletes()?),
            relations("recommends", package.get_recommends()?),
            relations("suggests", package.get_suggests()?),
            format!("{primary_files}</format>\n</package>\n"),
        ]);

        let start = format!("<package pkgid=\"{sha256}\" name=\"{name}\" arch=\"{arch}\">\n{version}");
        self.filelists += &format!("{start}{all_files}</package>\n");
        self.other += &start;
        for change in package.get_changelog_entries()? {
            let author = escape(&change.name);
            let date = change.timestamp;
            let text = escape(&change.description);
            self.other += &format!("<changelog author=\"{author}\" date=\"{date}\">{text}</changelog>\n");
        }
        self.other += "</package>\n";
        self.count += 1;
        Ok(())
    }
}

fn relations(kind: &str, dependencies: Vec<Dependency>) -> String {
    let entry = |dependency: &Dependency| {
        let comparison = match dependency.flags & (DependencyFlags::LE | DependencyFlags::GE) {
            DependencyFlags::LESS => Some("LT"),
            DependencyFlags::LE => Some("LE"),
            DependencyFlags::EQUAL => Some("EQ"),
            DependencyFlags::GE => Some("GE"),
            DependencyFlags::GREATER => Some("GT"),
            _ => None,
        };
        let bound =
            comparison.map(|flags| format!(" flags=\"{flags}\"{}", version_attributes(&dependency.version)));
        let is_early =
            dependency.flags.intersects(DependencyFlags::SCRIPT_PRE | DependencyFlags::SCRIPT_POST);
        let early = if is_early { " pre=\"1\"" } else { "" };
        format!("<rpm:entry name=\"{}\"{}{early}/>\n", escape(&dependency.name), bound.unwrap_or_default())
    };
    // rpm itself provides these, and no package does.
    let entries = dependencies.iter().filter(|dependency| !dependency.name.starts_with("rpmlib("));
    let entries: String = entries.map(entry).collect();
    if entries.is_empty() { entries } else { format!("<rpm:{kind}>\n{entries}</rpm:{kind}>\n") }
}

/// Reads `[EPOCH:]VERSION[-RELEASE]`.
fn version_attributes(text: &str) -> String {
    let text = escape(text);
    let (epoch, rest) = text.split_once(':').unwrap_or(("0", &text));
    match rest.rsplit_once('-') {
        Some((version, release)) => format!(" epoch=\"{epoch}\" ver=\"{version}\" rel=\"{release}\""),
        None => format!(" epoch=\"{epoch}\" ver=\"{rest}\""),
    }
}

/// Escapes an element's text or an attribute's value. What XML cannot hold at all becomes a space.
fn escape(text: &str) -> String {
    let is_forbidden = |c: char| (c < ' ' && c != '\n' && c != '\t') || matches!(c, '\u{fffe}' | '\u{ffff}');
    let text = text.replace(is_forbidden, " ");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
