//! Reads and writes another rank's memory through the kernel.

use std::io;
use std::sync::atomic::Ordering::Relaxed;

use libc::{c_ulong, iovec};
use rustix::process::{PTracer, getppid, set_ptracer};
use weft_settings::namespaces;

use super::segment::Mailbox;
use crate::Region;

/// Lets the host's other ranks find and read this process. `cookie` must stay where it is.
pub fn allow(mailbox: &Mailbox, cookie: &u64) {
    // Under Yama only descendants of a named process may read this one. Without Yama the call fails harmlessly.
    if let Some(launcher) = getppid() {
        let _ = set_ptracer(PTracer::ProcessID(launcher));
    }
    mailbox.pid.store(std::process::id(), Relaxed);
    mailbox.pid_namespace.store(namespaces::identity("pid"), Relaxed);
    mailbox.cookie_address.store(std::ptr::from_ref(cookie).addr() as u64, Relaxed);
    mailbox.cookie_value.store(*cookie, Relaxed);
}

/// Fails if reading is forbidden, or if the owner is in another PID namespace and its number means someone else.
pub fn check(owner: &Mailbox) -> io::Result<()> {
    let ours = namespaces::identity("pid");
    let theirs = owner.pid_namespace.load(Relaxed);
    // Where /proc does not tell, the cookie does.
    if ours != theirs && ours != 0 && theirs != 0 {
        return Err(io::Error::other("another PID namespace"));
    }
    let mut seen = 0u64;
    // SAFETY: `seen` is not used otherwise until the read has returned.
    let into = unsafe { Region::new((&raw mut seen).cast(), size_of::<u64>()) };
    read(owner, owner.cookie_address.load(Relaxed) as usize, into)?;
    if seen == owner.cookie_value.load(Relaxed) {
        Ok(())
    } else {
        Err(io::Error::other("another PID namespace"))
    }
}

pub fn read(owner: &Mailbox, address: usize, into: Region) -> io::Result<()> {
    (0..into.len()).step_by(Neighbour::LONGEST).try_for_each(|done| {
        let piece = into.after(done).first(Neighbour::LONGEST);
        Neighbour::of(owner).read([(address + done, piece.len())].into_iter(), piece)
    })
}

/// A process on this host. Its memory is named by blocks, each an address and a length, which together are as long
/// as the local region.
#[derive(Clone, Copy)]
pub struct Neighbour(libc::pid_t);

type Move = unsafe extern "C" fn(libc::pid_t, *const iovec, c_ulong, *const iovec, c_ulong, c_ulong) -> isize;

impl Neighbour {
    /// The longest local region, in bytes. The kernel moves less than 2 GiB at a time.
    pub const LONGEST: usize = 1 << 30;

    pub(super) fn of(mailbox: &Mailbox) -> Neighbour {
        Neighbour(mailbox.pid.load(Relaxed) as _)
    }

    pub fn read(self, blocks: impl Iterator<Item = (usize, usize)>, into: Region) -> io::Result<()> {
        self.transfer(libc::process_vm_readv, blocks, into)
    }

    pub fn write(self, blocks: impl Iterator<Item = (usize, usize)>, from: Region) -> io::Result<()> {
        self.transfer(libc::process_vm_writev, blocks, from)
    }

    fn transfer(
        self,
        call: Move,
        blocks: impl Iterator<Item = (usize, usize)>,
        mut rest: Region,
    ) -> io::Result<()> {
        let blocks: Vec<_> =
            blocks.map(|(address, iov_len)| iovec { iov_base: address as *mut _, iov_len }).collect();
        for remote in blocks.chunks(libc::UIO_MAXIOV as usize) {
            let piece = rest.first(remote.iter().map(|block| block.iov_len).sum());
            let local = iovec { iov_base: piece.start().cast(), iov_len: piece.len() };
            // SAFETY: the local range is part of a valid region, and the kernel checks the remote ones.
            match unsafe { call(self.0, &local, 1, remote.as_ptr(), remote.len() as _, 0) } {
                -1 => return Err(io::Error::last_os_error()),
                moved if moved as usize == piece.len() => rest = rest.after(piece.len()),
                _ => return Err(io::Error::from_raw_os_error(libc::EFAULT)),
            }
        }
        Ok(())
    }
}
