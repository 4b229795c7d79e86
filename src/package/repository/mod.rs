//! The apt and dnf repositories, which gain a release at each run and keep the earlier ones.
//!
//! ```text
//! repositories/apt/              NAME.sources, NAME.asc
//! repositories/apt/amd64/        pool/RELEASE/SERIAL/*.deb, metadata/SERIAL/, dists -> metadata/SERIAL
//! repositories/dnf/              NAME.repo, NAME.asc
//! repositories/dnf/x86_64/       pool/RELEASE/SERIAL/*.rpm, metadata/SERIAL/, repodata -> metadata/SERIAL
//! ```
//!
//! Everything new is made and signed in a draft folder. It is then moved in beside the old, and one rename
//! of the link publishes it. Only after that is anything deleted, so the repository is whole at every moment.

mod pool;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::error::{Context, Result};
use crate::package_format::index::{Index, Publisher, Repository};
use crate::package_format::signing::Signature;
use crate::{files, output};
use pool::Packages;

/// The repositories' place among the packages.
pub const FOLDER: &str = "repositories";
const METADATA: &str = "metadata";
const DRAFT: &str = ".draft";

/// Changes that are ready. Dropping it leaves the repositories as they were.
pub struct Draft<'a> {
    publisher: Publisher<'a>,
    root: PathBuf,
    repositories: Vec<Staged>,
    remarks: BTreeSet<String>,
    _lock: File,
}

/// One repository's changes. Its paths are relative to the root, and the same in the draft.
struct Staged {
    /// New folders of packages and of metadata, each named by a serial number.
    folders: Vec<PathBuf>,
    /// The newest folder of each release, and of the metadata.
    current: Vec<PathBuf>,
    link: PathBuf,
    key_file: PathBuf,
    client_file: PathBuf,
}

impl<'a> Draft<'a> {
    /// Locks the repositories among the packages in `out`, and starts a draft.
    pub fn begin(out: &Path, publisher: Publisher<'a>) -> Result<Self> {
        let root = std::path::absolute(out.join(FOLDER)).cannot("create", out)?;
        let path = root.join(".lock");
        files::create_parent(&path)?;
        let lock = File::options().append(true).create(true).open(&path).cannot("write", &path)?;
        lock.lock().cannot("lock", &path)?;
        // A run that was killed leaves its draft.
        files::remove(&root.join(DRAFT))?;
        Ok(Draft { publisher, root, repositories: Vec::new(), remarks: BTreeSet::new(), _lock: lock })
    }

    fn drafted(&self, path: &Path) -> PathBuf {
        self.root.join(DRAFT).join(path)
    }

    /// Adds this release's `packages` of one format, whose packages may carry a `signature`.
    pub fn add(
        &mut self,
        layout: Repository,
        signature: Option<Signature>,
        packages: Packages,
    ) -> Result<()> {
        let top = Path::new(layout.folder);
        let repository = top.join((layout.architecture)());
        let mut index = (layout.index)();
        let key_file = top.join(format!("{}.asc", self.publisher.name));
        let url =
            self.publisher.url.map_or_else(|| file_url(&self.root), |url| url.trim_end_matches('/').into());
        let (name, text) = index.client_file(&self.publisher, &format!("{url}/{}", top.display()));
        let mut staged = Staged {
            folders: Vec::new(),
            current: Vec::new(),
            link: repository.join(layout.metadata_link),
            key_file,
            client_file: top.join(name),
        };
        files::replace(&self.drafted(&staged.client_file), text)?;
        self.stage_key(&staged)?;
        self.stage_pool(signature, &repository, packages, &mut *index, &mut staged)?;

        let serial = pool::serials(&self.root.join(&repository).join(METADATA))?.pop().unwrap_or(0) + 1;
        let metadata = Path::new(METADATA).join(serial.to_string());
        let folder = repository.join(&metadata);
        for (name, bytes) in index.metadata(&self.publisher)? {
            files::replace(&self.drafted(&folder).join(name), bytes)?;
        }
        files::symlink(&metadata, &self.drafted(&staged.link))?;
        staged.folders.push(folder.clone());
        staged.current.push(folder);
        self.repositories.push(staged);
        Ok(())
    }

    fn stage_key(&mut self, staged: &Staged) -> Result<()> {
        let public = self.publisher.key.map(|key| key.public.as_str());
        let earlier = self.publisher.previous.map(|folder| folder.join(FOLDER));
        let mut roots = [&self.root].into_iter().chain(&earlier);
        let published = roots.find_map(|root| fs::read_to_string(root.join(&staged.key_file)).ok());
        if published.is_some() && published.as_deref() != public {
            let remark =
                "the repositories' key has changed, so nodes need the new .sources or .repo file and key";
            self.remarks.insert(remark.into());
        }
        match public {
            Some(public) => files::replace(&self.drafted(&staged.key_file), public)?,
            None => {
                self.remarks
                    .insert("the repositories are not signed; `sign` in [package] names a key".into());
            }
        }
        Ok(())
    }

    /// Indexes every release, and drafts those that are new here or must be signed again.
    fn stage_pool(
        &mut self,
        signature: Option<Signature>,
        repository: &Path,
        mut new: Packages,
        index: &mut dyn Index,
        staged: &mut Staged,
    ) -> Result<()> {
        let Publisher { name, version, key, previous, .. } = self.publisher;
        let this_release = format!("{name}-{version}");
        let here = self.root.join(repository);
        let there = previous.map_or(here.clone(), |folder| folder.join(FOLDER).join(repository));
        let (held, inherited) = (pool::releases(&here)?, pool::releases(&there)?);

        for release in BTreeSet::from_iter(held.keys().chain(inherited.keys()).chain([&this_release])) {
            let read = |from: &Path, releases: &BTreeMap<String, u64>| {
                releases.get(release).map(|&serial| pool::read(&from.join(pool::place(release, serial))))
            };
            let mut is_new = !held.contains_key(release);
            let mut packages = match read(&here, &held).or_else(|| read(&there, &inherited)) {
                Some(earlier) if *release != this_release => earlier?,
                Some(Ok(earlier)) if contents(signature, &earlier).eq(contents(signature, &new)) => earlier,
                earlier => {
                    if earlier.is_some() {
                        self.remarks.insert(format!(
                            "{name} {version} was in the repositories, and has been replaced. \
                             For nodes that have it to upgrade, raise the distribution's version"
                        ));
                    }
                    is_new = true;
                    std::mem::take(&mut new)
                }
            };
            // A node that trusts only the present key must still be able to go back.
            if let Some((key, signature)) = key.zip(signature) {
                for bytes in packages.values_mut().filter(|bytes| !(signature.is_by)(key, bytes)) {
                    *bytes = (signature.sign)(key, bytes)?;
                    is_new = true;
                }
            }
            let place = pool::place(release, held.get(release).unwrap_or(&0) + u64::from(is_new));
            for (file, bytes) in &packages {
                let path = place.join(file);
                index.add(&path.to_string_lossy(), bytes).cannot("index", here.join(&path))?;
            }
            let folder = repository.join(place);
            if is_new {
                pool::write(&self.drafted(&folder), &packages)?;
                staged.folders.push(folder.clone());
            }
            staged.current.push(folder);
        }
        Ok(())
    }

    /// Gives the `.sources` and `.repo` files, relative to the packages' folder.
    pub fn publish(self) -> Result<Vec<PathBuf>> {
        let move_in = |path: &PathBuf| {
            let place = self.root.join(path);
            files::create_parent(&place)?;
            fs::rename(self.drafted(path), &place).cannot("write", &place)
        };
        self.repositories.iter().flat_map(|staged| &staged.folders).try_for_each(move_in)?;
        for staged in &self.repositories {
            // A copy that followed links, as scp does, has a folder here, which no rename can replace.
            let link = self.root.join(&staged.link);
            if link.is_dir() && !link.is_symlink() {
                files::remove(&link)?;
            }
            match self.publisher.key {
                Some(_) => move_in(&staged.key_file)?,
                None => files::remove(&self.root.join(&staged.key_file))?,
            }
            move_in(&staged.link)?;
            move_in(&staged.client_file)?;
        }
        for current in self.repositories.iter().flat_map(|staged| &staged.current) {
            let parent = self.root.join(current.with_file_name(""));
            let superseded = pool::serials(&parent)?.into_iter().rev().skip(1);
            superseded.into_iter().try_for_each(|serial| files::remove(&parent.join(serial.to_string())))?;
        }
        self.remarks.iter().for_each(|remark| output::note(format!("note: {remark}")));
        Ok(self.repositories.iter().map(|staged| Path::new(FOLDER).join(&staged.client_file)).collect())
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        // The next run removes it if this cannot.
        let _ = files::remove(&self.root.join(DRAFT));
    }
}

/// Returns each package's name and bytes, less any signature, which holds the time at which it was made.
fn contents(signature: Option<Signature>, packages: &Packages) -> impl Iterator<Item = (&String, &[u8])> {
    packages.iter().map(move |(name, bytes)| {
        (name, signature.map_or(&bytes[..], |signature| (signature.signed_part)(bytes)))
    })
}

/// Returns the URL of `path`. Both managers split at spaces and expand `$`, so all but the plainest bytes are escaped.
fn file_url(path: &Path) -> String {
    let escape = |&byte: &u8| match byte {
        _ if byte.is_ascii_alphanumeric() || b"/-_.".contains(&byte) => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    format!("file://{}", path.as_os_str().as_bytes().iter().map(escape).collect::<String>())
}
