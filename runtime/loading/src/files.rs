//! Files and paths, through raw system calls, which no other library can intercept and which leave `errno` alone.

use alloc::format;
use alloc::vec::Vec;
use core::ffi::c_void;
use core::{ptr, slice};

use rustix::fd::AsRawFd;
use rustix::fs::{self, Access, FileType, Mode, OFlags};
use rustix::mm::{self, MapFlags, ProtFlags};

/// A device and an inode.
pub type Identity = (u64, u64);

/// A regular file that is not empty, mapped for reading.
pub struct File {
    pub path: Vec<u8>,
    pub identity: Identity,
    /// Whether it is set-user-ID or set-group-ID.
    pub is_privileged: bool,
    start: *mut c_void,
    length: usize,
}

impl File {
    pub fn open(path: &[u8]) -> Option<File> {
        // Opening a FIFO would wait for its writer.
        let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
        let file = fs::open(path, flags, Mode::empty()).ok()?;
        let status = fs::fstat(&file).ok().filter(is_regular)?;
        let length = usize::try_from(status.st_size).ok()?;
        // SAFETY: the kernel chooses the place, so nothing is replaced.
        let start =
            unsafe { mm::mmap(ptr::null_mut(), length, ProtFlags::READ, MapFlags::PRIVATE, &file, 0) };
        let start = start.ok()?;
        let is_privileged = Mode::from_raw_mode(status.st_mode).intersects(Mode::SUID | Mode::SGID);
        Some(File {
            path: path.into(),
            identity: (status.st_dev, status.st_ino),
            is_privileged,
            start,
            length,
        })
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the mapping lasts as long as this value. Like the loader, this trusts that nobody shortens the file.
        unsafe { slice::from_raw_parts(self.start.cast(), self.length) }
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and nothing borrows it any more.
        let _ = unsafe { mm::munmap(self.start, self.length) };
    }
}

fn is_regular(status: &fs::Stat) -> bool {
    FileType::from_raw_mode(status.st_mode) == FileType::RegularFile
}

pub fn identity(path: &[u8]) -> Option<Identity> {
    fs::stat(path).ok().map(|status| (status.st_dev, status.st_ino))
}

pub fn is_readable(path: &[u8]) -> bool {
    fs::access(path, Access::READ_OK).is_ok()
}

/// Finds the file that `execvp` would run.
pub fn find_program(name: &[u8], search_path: Option<&[u8]>, folder: &[u8]) -> Option<Vec<u8>> {
    if name.contains(&b'/') {
        return Some(join(folder, name));
    }
    let folders = search_path.unwrap_or(b"/bin:/usr/bin").split(|&byte| byte == b':');
    let mut candidates = folders.map(|listed| join(folder, &join(listed, name)));
    candidates.find(|file| {
        fs::access(&file[..], Access::EXEC_OK).is_ok() && fs::stat(&file[..]).is_ok_and(|it| is_regular(&it))
    })
}

/// Joins a folder and a path. An empty folder is the current one.
pub fn join(folder: &[u8], path: &[u8]) -> Vec<u8> {
    match (folder, path) {
        ([], _) | (_, [b'/', ..]) => path.into(),
        ([.., b'/'], _) => [folder, path].concat(),
        _ => [folder, b"/", path].concat(),
    }
}

pub fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}

pub fn parent(path: &[u8]) -> &[u8] {
    match path.iter().rposition(|&byte| byte == b'/') {
        Some(slash) => &path[..slash.max(1)],
        None => b".",
    }
}

/// Returns a path to the same file whose last part is no link.
pub fn follow_links(path: &[u8]) -> Vec<u8> {
    const MOST_LINKS: usize = 40;
    let mut path = path.to_vec();
    for _ in 0..MOST_LINKS {
        let Ok(target) = fs::readlink(&path[..], Vec::new()) else { break };
        path = join(parent(&path), target.as_bytes());
    }
    path
}

/// Returns the path with its folder's real name, where `/proc` can tell that, for use in a message.
pub fn tidy(path: &[u8]) -> Vec<u8> {
    let folder = fs::open(parent(path), OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
    let real =
        folder.and_then(|folder| fs::readlink(format!("/proc/self/fd/{}", folder.as_raw_fd()), Vec::new()));
    real.map_or_else(|_| path.into(), |real| join(real.as_bytes(), file_name(path)))
}

/// The C string at `offset`.
pub(crate) fn string_at(bytes: &[u8], offset: usize) -> Option<&[u8]> {
    let rest = bytes.get(offset..)?;
    Some(&rest[..memchr::memchr(0, rest)?])
}
