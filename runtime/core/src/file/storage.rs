//! One rank's descriptor of a file, and all that is assumed of the file system: see docs/io.md.
//!
//! Other threads may call MPI during a system call here.

use std::cell::Cell;
use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{Advice, FallocateFlags, OFlags, fadvise, fallocate};
use rustix::io::Errno;
use weft_settings::limits;

use super::domains::Stripes;
use super::file_system::{Consistency, FileSystem};
use super::lustre::{self, Striping};
use crate::{Class, Error, Gate, Result};

pub struct Storage {
    file: fs::File,
    pub path: PathBuf,
    system: FileSystem,
    consistency: Consistency,
    /// How often another host may have written what this one has cached, and how many of those times are made good.
    doubts: Cell<u64>,
    settled: Cell<u64>,
    unsynced: Cell<bool>,
    /// Whether this host may hold writes that the others cannot see yet.
    unpublished: Cell<bool>,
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

/// Closes a descriptor, for which the file system sends the host's writes and reports their failure.
fn close(file: fs::File) -> io::Result<()> {
    Ok(nix::unistd::close(file)?)
}

/// Opens a file on Lustre, with this layout if it is new. If that is refused, it returns the reason too.
fn open_striped(
    path: &Path,
    options: &OpenOptions,
    flags: OFlags,
    striping: Striping,
) -> io::Result<(fs::File, Option<io::Error>)> {
    let file = options.clone().custom_flags((flags | lustre::DELAY_LAYOUT).bits() as i32).open(path)?;
    let Err(refusal) = striping.apply(&file) else { return Ok((file, None)) };
    // The likeliest fault is a first target that does not exist. Failing that, a plain opening gives the usual layout.
    let file = match (Striping { first_target: None, ..striping }).apply(&file) {
        Ok(()) => file,
        Err(_) => options.clone().create_new(false).open(path)?,
    };
    Ok((file, Some(refusal)))
}

impl Storage {
    /// Opens the file. `coherent` overrules what the kind of file system says. If `striping` is refused, the file is
    /// opened all the same, and the reason comes with it.
    pub fn open(
        path: &Path,
        options: &mut OpenOptions,
        coherent: Option<bool>,
        striping: Striping,
    ) -> Result<(Storage, Option<io::Error>)> {
        let opened = Gate::opened(|| {
            let path = std::path::absolute(path).map_err(|_| Errno::NOENT)?;
            let system = FileSystem::of(&path);
            let consistency = system.consistency(coherent);
            if consistency != Consistency::Coherent {
                // The host may remember that the name was missing. Opening its folder makes it ask again.
                let _ = fs::File::open(path.parent().unwrap_or(&path));
            }
            let flags = if consistency == Consistency::WholePages { OFlags::DSYNC } else { OFlags::empty() };
            options.custom_flags(flags.bits() as i32);
            let (file, refusal) = if system.is_lustre() && striping != Striping::default() {
                open_striped(&path, options, flags, striping)?
            } else {
                (options.open(&path)?, None)
            };
            if file.metadata()?.is_dir() {
                return Err(Errno::ISDIR.into());
            }
            // With another descriptor of the file open, the client keeps what it has cached.
            let doubts = Cell::new(1);
            let (settled, unsynced, unpublished) = Default::default();
            Ok((Storage { file, path, system, consistency, doubts, settled, unsynced, unpublished }, refusal))
        });
        opened.map_err(|cause| failure("open", path, cause))
    }

    pub fn is_coherent(&self) -> bool {
        self.consistency == Consistency::Coherent
    }

    /// Returns the components of a striped file.
    pub fn layout(&self) -> Vec<Stripes> {
        if self.system.is_lustre() { Gate::opened(|| lustre::layout(&self.file)) } else { Vec::new() }
    }

    fn attempt<T>(&self, doing: &str, work: impl FnOnce(&fs::File) -> io::Result<T>) -> Result<T> {
        Gate::opened(|| work(&self.file)).map_err(|cause| failure(doing, &self.path, cause))
    }

    /// Makes the next read see what other hosts have written by now.
    pub fn distrust_cache(&self) {
        self.doubts.update(|count| count + 1);
    }

    /// Lets other hosts see what this rank has written. Unlike [`Storage::sync`], it waits for no disk.
    pub fn publish(&self) -> Result<()> {
        if !self.unpublished.take() {
            return Ok(());
        }
        self.attempt("finish writing", |file| close(file.try_clone()?))
    }

    /// Makes a change to the file, and remembers that it has yet to leave the host.
    fn change(&self, doing: &str, work: impl FnOnce(&fs::File) -> io::Result<()>) -> Result<()> {
        self.unsynced.set(true);
        let result = self.attempt(doing, work);
        self.unpublished.set(!self.is_coherent());
        result
    }

    /// Opens the file again, which makes a client ask its server. The descriptor's link still leads to a renamed file.
    fn revalidate(&self) -> Result<()> {
        self.attempt("open again", |file| {
            let writes_only = rustix::fs::fcntl_getfl(file)?.contains(OFlags::WRONLY);
            let link = format!("/proc/self/fd/{}", file.as_raw_fd());
            close(OpenOptions::new().read(!writes_only).write(writes_only).open(link)?)
        })
    }

    pub fn size(&self) -> Result<u64> {
        if !self.is_coherent() {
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
        if !self.is_coherent() && self.settled.get() < doubts {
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
        self.change("write", |file| {
            if !from.is_empty() {
                may_reach(file, offset.saturating_add(from.len() as u64))?;
            }
            file.write_all_at(from, offset)
        })
    }

    pub fn set_size(&self, size: u64) -> Result<()> {
        self.change("resize", |file| {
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
        self.change("reserve space for", |file| match fallocate(file, FallocateFlags::empty(), 0, size) {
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
