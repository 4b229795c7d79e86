//! A folder that holds one complete checkpoint, and perhaps the beginnings of the next. It needs only rename and
//! fsync of its file system.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::{Image, Record, Result, Unreadable, cannot};

const RECORD: &str = "weft-checkpoint";
const IMAGES: &str = "weft-images-";
pub(crate) const CUT_OFF: &str = "cut-off-";
/// The most bytes of a record that are read. One takes about a kilobyte a rank, and the unread input.
const LONGEST_RECORD: u64 = 1 << 30;

/// The folder that a job's checkpoints are kept in.
pub struct Folder<'a>(pub &'a Path);

/// Whether checkpoints make a file or folder of this name.
pub(crate) fn is_own_name(name: &str) -> bool {
    [RECORD, IMAGES, CUT_OFF].iter().any(|start| name.starts_with(start))
}

fn create_folder(path: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(cannot("create", path))
}

pub(crate) fn create_file(path: &Path) -> io::Result<File> {
    OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(path)
}

pub(crate) fn sync(path: &Path) -> Result<()> {
    match File::open(path).and_then(|file| file.sync_all()) {
        // Some file systems have no fsync for folders.
        Err(error) if error.kind() == io::ErrorKind::InvalidInput => Ok(()),
        synced => synced.map_err(cannot("write", path)),
    }
}

impl Folder<'_> {
    /// Keeps other jobs from writing here until the file is closed, if the file system has locks.
    pub fn claim(&self) -> Result<File> {
        create_folder(self.0)?;
        let path = self.0.join(RECORD).with_extension("lock");
        let lock = create_file(&path).map_err(cannot("create", path))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => Err(format!(
                "another job keeps its checkpoints in {}; give each its own WEFT_CHECKPOINT_DIR",
                self.0.display()
            )),
            _ => Ok(lock),
        }
    }

    pub fn is_claimed(&self) -> bool {
        let lock = OpenOptions::new().write(true).open(self.0.join(RECORD).with_extension("lock"));
        lock.is_ok_and(|lock| matches!(lock.try_lock(), Err(TryLockError::WouldBlock)))
    }

    /// Returns the name for a new set of images.
    pub fn fresh_name(unique: u64) -> String {
        format!("{IMAGES}{unique:016x}")
    }

    /// Returns the folder of one host's images.
    pub fn images(&self, name: &str, host: usize) -> PathBuf {
        self.0.join(name).join(format!("host-{host}"))
    }

    pub fn create_images(&self, name: &str, host: usize) -> Result<PathBuf> {
        let path = self.images(name, host);
        create_folder(&path).map(|()| path)
    }

    /// Removes every other set of images. What cannot be removed is tried again the next time.
    pub fn remove_images_but(&self, kept: &[String]) {
        for entry in fs::read_dir(self.0).into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            if name.starts_with(IMAGES) && !kept.contains(&name) {
                let _ = fs::remove_dir_all(entry.path());
            }
        }
    }

    /// Replaces the previous checkpoint in one step.
    pub fn commit(&self, record: &Record) -> Result<()> {
        let path = self.0.join(RECORD);
        let draft = self.0.join(RECORD).with_extension("new");
        let written = create_file(&draft).and_then(|mut file| {
            file.write_all(&record.encode())?;
            file.sync_all()
        });
        written.map_err(cannot("write", &draft))?;
        fs::rename(draft, &path).map_err(cannot("replace", &path))?;
        sync(self.0)
    }

    /// Reads the record, or returns `None` if there is none.
    fn load(&self) -> Result<Option<Result<Record, Unreadable>>> {
        let path = self.0.join(RECORD);
        let mut bytes = Vec::new();
        let file = match File::open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            opened => opened.map_err(cannot("read", &path))?,
        };
        // A checkpoint is a program, and it names another to run.
        if file.metadata().map_err(cannot("read", &path))?.uid() != rustix::process::geteuid().as_raw() {
            return Err(format!("{} belongs to another user; only its owner can use it", path.display()));
        }
        file.take(LONGEST_RECORD).read_to_end(&mut bytes).map_err(cannot("read", &path))?;
        Ok(Some(Record::decode(&bytes)))
    }

    fn explain(&self, unreadable: Unreadable) -> String {
        let path = self.0.join(RECORD);
        match unreadable {
            Unreadable::Damaged(how) => damaged(&path, how),
            Unreadable::Format(format) => {
                format!("{} has format {format}, which is of a later Weft; use that release", path.display())
            }
        }
    }

    pub fn read(&self) -> Result<Record> {
        let absent =
            || format!("{} holds no checkpoint; name the job's WEFT_CHECKPOINT_DIR", self.0.display());
        self.load()?.ok_or_else(absent)?.map_err(|unreadable| self.explain(unreadable))
    }

    /// Returns the name of the images that must outlive a failed attempt to replace them.
    pub fn images_in_use(&self) -> Result<Option<String>> {
        match self.load()? {
            None | Some(Err(Unreadable::Damaged(_))) => Ok(None),
            Some(Ok(record)) => Ok(Some(record.images)),
            Some(Err(unreadable)) => Err(self.explain(unreadable)),
        }
    }
}

fn damaged(path: &Path, how: &str) -> String {
    format!("{} is damaged: {how}; restore it from a copy, or start the job afresh", path.display())
}

fn measure(folder: &Path, name: String) -> io::Result<Image> {
    let mut file = File::open(folder.join(&name))?;
    let mut piece = vec![0; 256 << 10];
    let mut sum = crc32fast::Hasher::new();
    let mut len = 0;
    while let count @ 1.. = file.read(&mut piece)? {
        sum.update(&piece[..count]);
        len += count as u64;
    }
    Ok(Image { name, len, crc32: sum.finalize() })
}

/// Has a host's images written to the disk, and describes them.
pub fn seal_images(folder: &Path) -> Result<Vec<Image>> {
    let mut images = Vec::new();
    for entry in fs::read_dir(folder).map_err(cannot("read", folder))? {
        let entry = entry.map_err(cannot("read", folder))?;
        sync(&entry.path())?;
        let name = entry.file_name().to_string_lossy().into();
        images.push(measure(folder, name).map_err(cannot("read", entry.path()))?);
    }
    folder.ancestors().take(3).try_for_each(sync)?;
    Ok(images)
}

/// Checks that a host's images have the lengths and checksums that were recorded.
pub fn check_images(folder: &Path, images: &[Image]) -> Result<()> {
    images.iter().try_for_each(|image| {
        let how = match measure(folder, image.name.clone()) {
            Ok(found) if found == *image => return Ok(()),
            Ok(found) if found.len == image.len => "its checksum is wrong".into(),
            Ok(found) => format!("it has {} bytes in place of {}", found.len, image.len),
            Err(error) => error.to_string(),
        };
        Err(damaged(&folder.join(&image.name), &how))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::tests::example;

    #[test]
    fn a_changed_cut_or_missing_image_is_named() {
        let scratch = tempfile::tempdir().unwrap();
        let folder = Folder(scratch.path()).create_images("weft-images-1", 0).unwrap();
        let page = folder.join("pages-1.img");
        fs::write(&page, "abcd").unwrap();
        let images = seal_images(&folder).unwrap();
        assert_eq!(check_images(&folder, &images), Ok(()));
        let refusal = |how: &str| {
            let said = check_images(&folder, &images).unwrap_err();
            assert!(said.contains(&format!("pages-1.img is damaged: {how}")), "{said}");
        };
        fs::write(&page, "abce").unwrap();
        refusal("its checksum is wrong");
        fs::write(&page, "abc").unwrap();
        refusal("it has 3 bytes in place of 4");
        fs::remove_file(&page).unwrap();
        refusal("No such file");
    }

    #[test]
    fn only_the_owner_can_read_it_and_only_stale_images_are_removed() {
        let scratch = tempfile::tempdir().unwrap();
        let path = scratch.path().join("a é");
        let folder = Folder(&path);
        let _claim = folder.claim().unwrap();
        assert!(folder.is_claimed());
        assert!(folder.claim().unwrap_err().contains("another job"));
        let [used, stale, other] =
            ["weft-images-1", "weft-images-2", "results"].map(|name| folder.create_images(name, 0).unwrap());
        folder.commit(&example()).unwrap();
        folder.remove_images_but(folder.images_in_use().unwrap().as_slice());
        assert!(used.exists() && other.exists() && !stale.exists());
        assert_eq!(folder.read(), Ok(example()));
        for private in [&path, &path.join(RECORD), &used] {
            assert_eq!(private.metadata().unwrap().mode() & 0o077, 0, "{private:?}");
        }
    }
}
