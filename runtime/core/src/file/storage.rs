//! One rank's descriptor of a file, and all that is assumed of the file system: see docs/io.md.
//!
//! Other threads may call MPI during a system call here.

use std::cell::Cell;
use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{Advice, FallocateFlags, OFlags, fadvise, fallocate, statfs};
use rustix::io::Errno;
use weft_settings::limits;

use crate::{Class, Error, Gate, Result};

/// The file systems in which a read sees every write that has returned, by `statfs`'s numbers.
const COHERENT: [u32; 12] = [
    0xef53,      // ext2, ext3, ext4
    0x5846_5342, // XFS
    0x9123_683e, // Btrfs
    0x2fc1_2fc1, // ZFS
    0xf2f5_2010, // F2FS
    0x0102_1994, // tmpfs
    0x8584_58f6, // ramfs
    0x794c_7630, // overlayfs
    0x0bd0_0bd0, // Lustre
    0x4750_4653, // GPFS
    0x00c3_6400, // CephFS
    0x0116_1970, // GFS2
];

pub struct Storage {
    file: fs::File,
    pub path: PathBuf,
    /// Whether a read sees every write that has returned. Otherwise each host has a cache of its own, as with NFS.
    pub coherent: bool,
    /// How often another host may have written what this one has cached, and how many of those times are made good.
    doubts: Cell<u64>,
    settled: Cell<u64>,
    unsynced: Cell<bool>,
}

pub fn failure(doing: &str, path: &Path, cause: io::Error) -> Error {
    let class = match Errno::from_io_error(&cause) {
        Some(Errno::NOENT) => Class::NoSuchFile,
        Some(Errno::EXIST) => Class::FileExists,
        Some(Errno::ACCESS | Errno::PERM) => Class::Access,
        Some(Errno::ROFS) => Class::ReadOnly,
        Some(Errno::NOSPC) => Class::NoSpace,
        Some(Errno::DQUOT) => Class::Quota,
        Some(Errno::BUSY | Errno::TXTBSY) => Class::FileInUse,
        Some(Errno::NAMETOOLONG | Errno::NOTDIR | Errno::ISDIR | Errno::LOOP) => Class::BadFile,
        _ => Class::Io,
    };
    Error::new(class, format_args!("cannot {doing} {}: {}", path.display(), limits::explain(&cause)))
}

/// Fails past the limit on file size, where the kernel would end the rank with `SIGXFSZ`. Devices have no such limit.
fn may_reach(file: &fs::File, end: u64) -> io::Result<()> {
    limits::allows_file_of(end)
        .or_else(|refusal| if file.metadata()?.is_file() { Err(refusal) } else { Ok(()) })
}

impl Storage {
    /// Opens the file. `coherent` overrules what the kind of file system says.
    pub fn open(path: &Path, options: &mut OpenOptions, coherent: Option<bool>) -> Result<Storage> {
        let opened = Gate::opened(|| {
            let path = std::path::absolute(path).map_err(|_| Errno::NOENT)?;
            let folder = path.parent().unwrap_or(&path);
            let coherent = coherent.unwrap_or_else(|| {
                let system = statfs(&path).or_else(|_| statfs(folder));
                system.is_ok_and(|system| COHERENT.contains(&(system.f_type as u32)))
            });
            if !coherent {
                // The host may remember that the name was missing. Opening its folder makes it ask again.
                let _ = fs::File::open(folder);
                // Otherwise Linux's NFS client widens a write to a whole cached page, over other hosts' bytes.
                options.custom_flags(OFlags::DSYNC.bits() as i32);
            }
            let file = options.open(&path)?;
            if file.metadata()?.is_dir() {
                return Err(Errno::ISDIR.into());
            }
            // With another descriptor of the file open, the client keeps what it has cached.
            let (doubts, settled) = (Cell::new(1), Cell::new(0));
            Ok(Storage { file, path, coherent, doubts, settled, unsynced: Cell::new(false) })
        });
        opened.map_err(|cause| failure("open", path, cause))
    }

    fn attempt<T>(&self, doing: &str, work: impl FnOnce(&fs::File) -> io::Result<T>) -> Result<T> {
        Gate::opened(|| work(&self.file)).map_err(|cause| failure(doing, &self.path, cause))
    }

    /// Makes the next read see what other hosts have written by now.
    pub fn distrust_cache(&self) {
        self.doubts.update(|count| count + 1);
    }

    /// Opens the file again, which makes a client ask its server. The descriptor's link still leads to a renamed file.
    fn revalidate(&self) -> Result<()> {
        self.attempt("open again", |file| {
            let writes_only = rustix::fs::fcntl_getfl(file)?.contains(OFlags::WRONLY);
            let link = format!("/proc/self/fd/{}", file.as_raw_fd());
            OpenOptions::new().read(!writes_only).write(writes_only).open(link).map(drop)
        })
    }

    pub fn size(&self) -> Result<u64> {
        if !self.coherent {
            self.revalidate()?;
        }
        self.attempt("get the size of", |file| Ok(file.metadata()?.len()))
    }

    pub fn block_size(&self) -> Result<u64> {
        self.attempt("get the block size of", |file| Ok(file.metadata()?.blksize()))
    }

    /// Fills `into`, and returns how many bytes there were before the end of the file.
    pub fn read(&self, offset: u64, into: &mut [u8]) -> Result<usize> {
        let doubts = self.doubts.get();
        if !self.coherent && self.settled.get() < doubts {
            self.revalidate()?;
            // A client that is writing the file too cannot tell others' changes from its own.
            self.attempt("drop the cache of", |file| Ok(fadvise(file, 0, None, Advice::DontNeed)?))?;
            self.settled.update(|settled| settled.max(doubts));
        }
        self.attempt("read", |file| {
            let mut filled = 0;
            while filled < into.len() {
                match file.read_at(&mut into[filled..], offset + filled as u64) {
                    Ok(0) => break,
                    Ok(more) => filled += more,
                    Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
                    Err(cause) => return Err(cause),
                }
            }
            Ok(filled)
        })
    }

    pub fn write(&self, offset: u64, from: &[u8]) -> Result<()> {
        self.unsynced.set(true);
        self.attempt("write", |file| {
            if !from.is_empty() {
                may_reach(file, offset.saturating_add(from.len() as u64))?;
            }
            file.write_all_at(from, offset)
        })
    }

    pub fn set_size(&self, size: u64) -> Result<()> {
        self.unsynced.set(true);
        self.attempt("resize", |file| {
            if size > file.metadata()?.len() {
                may_reach(file, size)?;
            }
            file.set_len(size)
        })
    }

    pub fn preallocate(&self, size: u64) -> Result<()> {
        const ZEROS: usize = 1 << 20;
        let present = self.size()?;
        if size > present {
            self.attempt("reserve space for", |file| may_reach(file, size))?;
        }
        self.unsynced.set(true);
        self.attempt("reserve space for", |file| match fallocate(file, FallocateFlags::empty(), 0, size) {
            _ if size == 0 => Ok(()),
            // NFS has no such request before version 4.2.
            Err(Errno::OPNOTSUPP) => {
                let zeros = vec![0; ZEROS];
                let fill = |at| file.write_all_at(&zeros[..ZEROS.min((size - at) as usize)], at);
                (present..size).step_by(ZEROS).try_for_each(fill)
            }
            result => Ok(result?),
        })
    }

    pub fn sync(&self) -> Result<()> {
        if !self.unsynced.take() {
            return Ok(());
        }
        self.attempt("finish writing", |file| match file.sync_data() {
            // A device such as /dev/null has nothing to keep.
            Err(cause) if cause.kind() == ErrorKind::InvalidInput => Ok(()),
            result => result,
        })
    }
}
