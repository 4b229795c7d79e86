//! Forking, threads, descriptors, and making sure that no descendant is left.

use std::collections::BTreeSet;
use std::os::fd::{BorrowedFd, IntoRawFd, RawFd};
use std::{fs, io};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, set_child_subreaper, wait, waitpid};

/// Forks, and returns the child's pid, or `None` in the child. Call it only before the first thread starts.
pub fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: with a single thread, the child's copy of every lock and of the heap is consistent.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        child => Ok(Pid::from_raw(child)),
    }
}

pub fn start_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> io::Result<()> {
    std::thread::Builder::new().stack_size(256 << 10).spawn(work).map(drop)
}

/// Makes this process a subreaper, so that its orphaned descendants become its children.
pub fn adopt_orphans() -> io::Result<()> {
    Ok(set_child_subreaper(Some(getpid()))?)
}

/// Kills one generation at a time, since the orphans of each become this process's children.
pub fn kill_descendants() {
    // With no child at all, which is usual, this fails and /proc is never read.
    while let Ok(reaped) = wait(WaitOptions::NOHANG) {
        if reaped.is_some() {
            continue;
        }
        // Only a parent can wait for a process, and a child's pid cannot be reused until it has.
        let is_child = |&pid: &Pid| waitpid(Some(pid), WaitOptions::NOHANG).is_ok();
        let children: Vec<_> = processes().filter(is_child).collect();
        let living = |&pid: &Pid| matches!(waitpid(Some(pid), WaitOptions::NOHANG), Ok(None));
        let (living, ended): (Vec<_>, Vec<_>) = children.into_iter().partition(living);
        let killed: Vec<_> =
            living.into_iter().filter(|&pid| kill_process(pid, Signal::KILL).is_ok()).collect();
        if killed.is_empty() && ended.is_empty() {
            // What is left runs as another user.
            return;
        }
        // This waits for any of them, since one that is traced cannot be reaped until its tracer, perhaps a grandchild,
        // is dead.
        if !killed.is_empty() {
            let _ = retry_on_intr(|| wait(WaitOptions::empty()));
        }
    }
}

fn processes() -> impl Iterator<Item = Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))
}

pub fn open_descriptors() -> BTreeSet<RawFd> {
    let entries = fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

/// Closes every other descriptor, in a fork that never returns to their owners. The standard three become `/dev/null`.
pub fn close_all_but(kept: &[RawFd]) {
    let null = fs::File::options().read(true).write(true).open("/dev/null").map(IntoRawFd::into_raw_fd);
    let kept = BTreeSet::from_iter(kept.iter().copied());
    for &descriptor in open_descriptors().difference(&kept) {
        // SAFETY: their owners are never used or dropped again.
        unsafe {
            match null {
                Ok(null) if descriptor <= 2 => libc::dup2(null, descriptor),
                _ => libc::close(descriptor),
            }
        };
    }
}

/// Writes all the bytes, even if another program has made the descriptor nonblocking.
pub fn write_all(sink: BorrowedFd, mut bytes: &[u8]) -> Result<(), Errno> {
    while !bytes.is_empty() {
        match rustix::io::write(sink, bytes) {
            Ok(count) => bytes = &bytes[count..],
            Err(Errno::AGAIN | Errno::INTR) => drop(poll(&mut [PollFd::new(&sink, PollFlags::OUT)], None)),
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
