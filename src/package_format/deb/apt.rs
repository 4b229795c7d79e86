//! What apt reads: `Packages`, `Release` and its signatures, and a `.sources` file.

use std::io::{self, Read};

use flate2::read::GzDecoder;

use crate::error::{Context, Result};
use crate::files;
use crate::package_format::index::{self, Metadata, Publisher, Repository};
use crate::package_format::tar_gz::gzip;

const COMPONENT: &str = "main";

pub const REPOSITORY: Repository = Repository {
    folder: "apt",
    ending: ".deb",
    architecture: super::host_architecture,
    metadata_link: "dists",
    index: || Box::new(Index::default()),
};

#[derive(Default)]
struct Index {
    packages: String,
}

impl index::Index for Index {
    fn add(&mut self, place: &str, package: &[u8]) -> Result<()> {
        let control = control_file(package).context(|| "it is not one of Weft's debs".into())?;
        let size = package.len();
        let sha256 = files::sha256(package);
        self.packages += &format!("{control}Filename: {place}\nSize: {size}\nSHA256: {sha256}\n\n");
        Ok(())
    }

    fn metadata(&self, publisher: &Publisher) -> Result<Metadata> {
        let name = publisher.name;
        let architecture = super::host_architecture();
        let list = format!("{COMPONENT}/binary-{architecture}/Packages");
        let compressed = gzip(&self.packages).context(|| "cannot compress the list of packages".into())?;
        let mut metadata = vec![(format!("{list}.gz"), compressed), (list, self.packages.clone().into())];

        // apt ignores a Release that is older than the one it has, so this time must be the real one.
        let date = jiff::Timestamp::now().strftime("%a, %d %b %Y %H:%M:%S +0000");
        let mut release = format!(
            "Origin: {name}\nLabel: {name}\nSuite: {name}\nCodename: {name}\nDate: {date}\n\
             Architectures: {architecture}\nComponents: {COMPONENT}\nSHA256:\n"
        );
        for (path, bytes) in &metadata {
            release += &format!(" {} {} {path}\n", files::sha256(bytes), bytes.len());
        }
        if let Some(key) = publisher.key {
            metadata.push(("InRelease".into(), key.clear_signed(&release)?));
            metadata.push(("Release.gpg".into(), key.detached(release.as_bytes())?));
        }
        metadata.push(("Release".into(), release.into()));
        Ok(metadata.into_iter().map(|(path, bytes)| (format!("{name}/{path}"), bytes)).collect())
    }

    fn client_file(&self, publisher: &Publisher, url: &str) -> (String, String) {
        let name = publisher.name;
        // A lone dot stands for a blank line.
        let fold = |line: &str| format!(" {}\n", if line.is_empty() { "." } else { line });
        let trust = match publisher.key {
            Some(key) => format!("Signed-By:\n{}", key.public.lines().map(fold).collect::<String>()),
            None => "Trusted: yes\n".into(),
        };
        let text =
            format!("Types: deb\nURIs: {url}/$(ARCH)\nSuites: {name}\nComponents: {COMPONENT}\n{trust}");
        (format!("{name}.sources"), text)
    }
}

fn control_file(deb: &[u8]) -> io::Result<String> {
    let mut members = ar::Archive::new(deb);
    while let Some(member) = members.next_entry().transpose()? {
        if member.header().identifier() != b"control.tar.gz" {
            continue;
        }
        for file in tar::Archive::new(GzDecoder::new(member)).entries()? {
            let mut file = file?;
            if file.path()?.ends_with("control") {
                let mut text = String::new();
                file.read_to_string(&mut text)?;
                return Ok(text);
            }
        }
    }
    Err(io::Error::other("it has no control file"))
}
