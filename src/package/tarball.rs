//! Compressed tar archives that hold no owner, time or order of the machine that made them.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::GzEncoder;
use tar::{Builder, EntryType, Header};

use super::contents::Entry;

pub fn archive(
    entries: &BTreeMap<PathBuf, &Entry>,
    time: u32,
    mode: fn(&Path, &Entry) -> u16,
) -> io::Result<Vec<u8>> {
    let mut archive = Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    for (path, entry) in entries {
        let path = path.strip_prefix("/").unwrap_or(path);
        let mut header = Header::new_gnu();
        header.set_mode(mode(path, entry).into());
        header.set_mtime(time.into());
        header.set_size(entry.bytes().len() as u64);
        header.set_uid(0);
        header.set_gid(0);
        header.set_username("root")?;
        header.set_groupname("root")?;
        match entry {
            Entry::Folder => {
                header.set_entry_type(EntryType::Directory);
                archive.append_data(&mut header, path.join(""), io::empty())?;
            }
            Entry::File { bytes, .. } => {
                header.set_entry_type(EntryType::Regular);
                archive.append_data(&mut header, path, bytes.as_slice())?;
            }
            Entry::Link(target) => {
                header.set_entry_type(EntryType::Symlink);
                archive.append_link(&mut header, path, target)?;
            }
        }
    }
    archive.into_inner()?.finish()
}

pub fn gzip(text: &str) -> io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
    encoder.write_all(text.as_bytes())?;
    encoder.finish()
}
