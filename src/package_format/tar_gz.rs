//! Compressed tar archives that hold no owner, time or order of the machine that made them.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use flate2::write::{DeflateEncoder, GzEncoder};
use flate2::{Compression, Crc, CrcWriter};
use tar::{Builder, EntryType, Header};

use super::contents::Entry;

/// The level of compression. A debug build of `weft` and its runtime are too large to be worth packing tightly.
pub const LEVEL: u32 = if cfg!(debug_assertions) { 1 } else { 6 };

/// A large file that goes into many archives, and is compressed for the first.
pub struct Packed {
    pub bytes: Vec<u8>,
    deflated: OnceLock<(Vec<u8>, Crc)>,
}

impl Packed {
    pub fn new(bytes: Vec<u8>) -> Packed {
        Packed { bytes, deflated: OnceLock::new() }
    }

    fn deflated(&self) -> &(Vec<u8>, Crc) {
        self.deflated.get_or_init(|| {
            let mut blocks = Blocks::new();
            blocks.write_all(&self.bytes).and_then(|()| blocks.end()).expect("memory takes every write")
        })
    }
}

/// Deflate blocks that refer to nothing before them and end on a byte, so that such runs can be joined.
struct Blocks(CrcWriter<DeflateEncoder<Vec<u8>>>);

impl Blocks {
    fn new() -> Blocks {
        Blocks(CrcWriter::new(DeflateEncoder::new(Vec::new(), Compression::new(LEVEL))))
    }

    /// What has been written since the last call.
    fn end(&mut self) -> io::Result<(Vec<u8>, Crc)> {
        let Blocks(mut writer) = std::mem::replace(self, Blocks::new());
        writer.flush()?;
        let mut crc = Crc::new();
        crc.combine(writer.crc());
        Ok((std::mem::take(writer.get_mut().get_mut()), crc))
    }
}

impl Write for Blocks {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Writes `entries` as a compressed tar, with this `time` and each one's `mode`.
pub fn archive(
    entries: &BTreeMap<PathBuf, &Entry>,
    time: u32,
    mode: fn(&Path, &Entry) -> u16,
) -> io::Result<Vec<u8>> {
    // RFC 1952's header, with no name, time or system.
    let mut gzip = vec![0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
    let mut crc = Crc::new();
    let mut join = |(blocks, their_crc): &(Vec<u8>, Crc)| {
        gzip.extend(blocks);
        crc.combine(their_crc);
    };
    let mut archive = Builder::new(Blocks::new());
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
        header.set_entry_type(EntryType::Regular);
        match entry {
            Entry::Folder => {
                header.set_entry_type(EntryType::Directory);
                archive.append_data(&mut header, path.join(""), io::empty())?;
            }
            Entry::File { bytes, .. } => archive.append_data(&mut header, path, bytes.as_slice())?,
            Entry::Program(packed) => {
                archive.append_data(&mut header, path, io::empty())?;
                join(&archive.get_mut().end()?);
                join(packed.deflated());
                let length = packed.bytes.len();
                archive.get_mut().write_all(&[0; 512][..length.next_multiple_of(512) - length])?;
            }
            Entry::Link(target) => {
                header.set_entry_type(EntryType::Symlink);
                archive.append_link(&mut header, path, target)?;
            }
        }
    }
    join(&archive.into_inner()?.end()?);
    // An empty last block, and the trailer.
    gzip.extend([3, 0].into_iter().chain(crc.sum().to_le_bytes()).chain(crc.amount().to_le_bytes()));
    Ok(gzip)
}

pub fn gzip(text: &str) -> io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
    encoder.write_all(text.as_bytes())?;
    encoder.finish()
}
