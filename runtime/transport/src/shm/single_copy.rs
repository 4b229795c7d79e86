//! Reads another rank's memory through the kernel.

use std::io;
use std::sync::atomic::Ordering::Relaxed;

use rustix::process::{PTracer, getppid, set_ptracer};

use super::segment::Mailbox;
use crate::Region;

/// Lets the host's other ranks find and read this process. `witness` must stay where it is.
pub fn allow(mailbox: &Mailbox, witness: &u64) {
    // Under Yama only descendants of a named process may read this one. Without Yama the call fails harmlessly.
    let _ = getppid().map(|launcher| set_ptracer(PTracer::ProcessID(launcher)));
    mailbox.pid.store(std::process::id(), Relaxed);
    mailbox.witness_address.store(std::ptr::from_ref(witness).addr() as u64, Relaxed);
    mailbox.witness_value.store(*witness, Relaxed);
}

/// Fails if reading is forbidden, or if the owner is in another PID namespace and its number means someone else.
pub fn check(owner: &Mailbox) -> io::Result<()> {
    let mut seen = 0u64;
    // SAFETY: `seen` is not used otherwise until the read has returned.
    let into = unsafe { Region::new((&raw mut seen).cast(), size_of::<u64>()) };
    read(owner, owner.witness_address.load(Relaxed), into)?;
    if seen == owner.witness_value.load(Relaxed) {
        Ok(())
    } else {
        Err(io::Error::other("another PID namespace"))
    }
}

pub fn read(owner: &Mailbox, address: u64, into: Region) -> io::Result<()> {
    let mut done = 0;
    // One call moves at most 2 GiB.
    while done < into.len() {
        let iov_len = into.len() - done;
        let local = libc::iovec { iov_base: into.start().wrapping_add(done).cast(), iov_len };
        let remote = libc::iovec { iov_base: (address as usize + done) as *mut _, iov_len };
        // SAFETY: the local range is the rest of a valid region, and the kernel checks the remote one.
        match unsafe { libc::process_vm_readv(owner.pid.load(Relaxed) as _, &local, 1, &remote, 1, 0) } {
            moved @ 1.. => done += moved as usize,
            _ => return Err(io::Error::last_os_error()),
        }
    }
    Ok(())
}
