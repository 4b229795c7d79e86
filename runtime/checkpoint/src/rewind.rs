//! Cuts back the files that a job was writing, since the restarted job writes their ends again.
//!
//! An end is on the disk as a copy before its file is cut, and a marker stays there until the job has resumed. So any
//! process that outlives a failed restart can put the ends back. Hosts that share a file may do either at once: the
//! first to cut has the whole end, and all put back the same bytes at the same place.

use std::collections::BTreeSet;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use weft_settings::limits::{allows_file_of, explain};

use crate::folder::{CUT_OFF, create_file, sync};
use crate::inventory::look_at;
use crate::{Folder, Host, Inventory, OpenFile, Record, Result, cannot};

/// One host's part in one restart.
pub struct Rewind<'a> {
    pub folder: &'a Path,
    pub record: &'a Record,
    pub host: usize,
    /// A name that no other restart has.
    pub name: &'a str,
}

/// The two rounds of cutting. The first host that has a path cuts it in the first, so the end of a shared file is
/// copied only once.
#[derive(Clone, Copy, PartialEq)]
pub enum Round {
    First,
    Second,
}

impl Rewind<'_> {
    pub fn saved(&self) -> &Host {
        &self.record.hosts[self.host]
    }

    pub fn images(&self) -> PathBuf {
        Folder(self.folder).images(&self.record.images, self.host)
    }

    fn marker(&self) -> PathBuf {
        self.images().join(format!("restarting-{}", self.name))
    }

    /// Returns where the end of a file is kept. Others may have appended to a file too, so such an end outlasts the
    /// images.
    fn copy(&self, number: usize, is_appended: bool) -> PathBuf {
        let name = Path::new(&self.saved().open_files[number].path).file_name().unwrap_or_default();
        let name = format!("{CUT_OFF}{}-{}-{number}-{:.50}", self.name, self.host, name.to_string_lossy());
        if is_appended { self.folder.join(name) } else { self.images().join(name) }
    }

    /// Refuses what would make the restart fail after other files have been cut.
    pub fn check(&self, inventory: &Inventory) -> Result<()> {
        self.saved().open_files.iter().try_for_each(|OpenFile { path, len }| {
            let how = match look_at(path) {
                Ok((_, now)) if now.len() >= *len || inventory.is_appended(path) => return Ok(()),
                Ok((_, now)) => format!("has {} bytes in place of {len}", now.len()),
                Err(error) => format!("cannot be found: {error}"),
            };
            Err(format!("{}, which the job was writing, {how}; restore it from a copy", path.display()))
        })
    }

    /// Cuts back the files that are due in this round, and keeps a copy of each end.
    pub fn cut(&self, round: Round) -> Result<()> {
        let inventory = Inventory::load(&self.images(), self.saved())?;
        create_file(&self.marker()).map_err(cannot("create", self.marker()))?;
        let earlier = self.record.hosts[..self.host].iter().flat_map(|host| &host.open_files);
        let earlier = BTreeSet::from_iter(earlier.map(|file| &file.path));
        for (number, file) in self.saved().open_files.iter().enumerate() {
            let is_due = earlier.contains(&file.path) == (round == Round::Second);
            let has_grown = || look_at(&file.path).is_ok_and(|(_, now)| now.len() > file.len);
            if is_due && has_grown() && inventory.may_cut(&file.path) {
                cut_back(file, &self.copy(number, inventory.is_appended(&file.path))).map_err(|error| {
                    format!(
                        "cannot cut {} back to {} bytes: {}",
                        file.path.display(),
                        file.len,
                        explain(&error)
                    )
                })?;
            }
        }
        Ok(())
    }

    /// Whether files may have been cut for a job that has not resumed.
    pub fn is_pending(&self) -> bool {
        self.marker().exists()
    }

    /// Makes the cuts final.
    pub fn settle(&self) {
        // The marker is absent if nothing was cut, or if another process was first.
        let _ = fs::remove_file(self.marker());
    }

    /// Puts the ends back. No process of the job may be left. The error names each file that stays cut, and where its
    /// end is.
    pub fn undo(&self) -> Result<()> {
        let mut failures = Vec::new();
        for (number, file) in self.saved().open_files.iter().enumerate() {
            for copy in [true, false].map(|is_appended| self.copy(number, is_appended)) {
                if copy.exists()
                    && let Err(error) = put_back(file, &copy)
                {
                    failures.push(format!(
                        "cannot put back the end of {}: {}; what followed its first {} bytes is in {}",
                        file.path.display(),
                        explain(&error),
                        file.len,
                        copy.display()
                    ));
                }
            }
        }
        self.settle();
        if failures.is_empty() { Ok(()) } else { Err(failures.join("; ")) }
    }
}

fn open_at_cut(file: &OpenFile) -> io::Result<File> {
    let mut whole = OpenOptions::new().read(true).write(true).open(&file.path)?;
    whole.seek(SeekFrom::Start(file.len))?;
    Ok(whole)
}

fn cut_back(file: &OpenFile, copy: &Path) -> io::Result<()> {
    let mut whole = open_at_cut(file)?;
    // Otherwise the end could not be put back.
    allows_file_of(whole.metadata()?.len())?;
    let mut end = create_file(copy)?;
    io::copy(&mut whole, &mut end)?;
    end.sync_all()?;
    copy.parent().map_or(Ok(()), sync).map_err(io::Error::other)?;
    // Another job may have appended to a shared log during those syncs.
    io::copy(&mut whole, &mut end)?;
    whole.set_len(file.len)?;
    end.sync_all()
}

/// Appends a kept end to its file, which may be uncut, or partly put back already.
fn put_back(file: &OpenFile, copy: &Path) -> io::Result<()> {
    let mut whole = open_at_cut(file)?;
    let mut end = File::open(copy)?;
    let changed = || io::Error::other("it has been written to since it was cut");
    let present = whole.metadata()?.len().checked_sub(file.len).ok_or_else(changed)?;
    let mut uncompared = present.min(end.metadata()?.len());
    while uncompared > 0 {
        let mut pieces = [(); 2].map(|()| vec![0; uncompared.min(1 << 20) as usize]);
        whole.read_exact(&mut pieces[0])?;
        end.read_exact(&mut pieces[1])?;
        if pieces[0] != pieces[1] {
            return Err(changed());
        }
        uncompared -= pieces[0].len() as u64;
    }
    io::copy(&mut end, &mut whole)?;
    whole.sync_all()?;
    fs::remove_file(copy)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::tests::example;

    #[test]
    fn an_end_is_put_back_from_any_point_but_never_over_other_bytes() {
        for (meanwhile, expected) in [("ab", "abcde"), ("abc", "abcde"), ("abcdef", "abcdef"), ("abX", "abX")]
        {
            let scratch = tempfile::tempdir().unwrap();
            let mut record = example();
            let path = scratch.path().join("results");
            record.hosts[0].open_files = vec![OpenFile { path: path.clone().into(), len: 2 }];
            Folder(scratch.path()).create_images(&record.images, 0).unwrap();
            let rewind = Rewind { folder: scratch.path(), record: &record, host: 0, name: "it" };
            fs::write(&path, "abcde").unwrap();
            rewind.cut(Round::First).unwrap();
            assert!(rewind.is_pending() && fs::read(&path).unwrap() == b"ab");
            fs::write(&path, meanwhile).unwrap();
            let undone = rewind.undo();
            assert_eq!(fs::read_to_string(&path).unwrap(), expected);
            assert_eq!(undone.is_err_and(|why| why.contains("cut-off-it-0-0-results")), meanwhile == "abX");
            assert_eq!((rewind.is_pending(), rewind.copy(0, false).exists()), (false, meanwhile == "abX"));
        }
    }
}
