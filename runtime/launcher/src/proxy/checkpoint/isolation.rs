//! Restored processes need the pids that they had, and clocks that have not gone back. Namespaces give them both,
//! on any host.

use std::{fs, io, ptr};

use rustix::time::{ClockId, clock_gettime};
use weft_checkpoint::Host;

/// Reads the monotonic and boot clocks, rounded up to seconds.
pub fn clocks() -> [i64; 2] {
    [ClockId::Monotonic, ClockId::Boottime].map(|clock| clock_gettime(clock).tv_sec + 1)
}

fn unshare(flags: i32) -> bool {
    // SAFETY: the process has one thread, and none of these flags changes its memory or descriptors.
    unsafe { libc::unshare(flags) == 0 }
}

/// Makes the namespaces for this process's next child. It returns false without the right to, and then the saved pids
/// must be free.
pub fn prepare(saved: &Host) -> io::Result<bool> {
    if !unshare(libc::CLONE_NEWPID) {
        return Ok(false);
    }
    // Linux has had these since 5.6.
    if unshare(libc::CLONE_NEWTIME) {
        let [monotonic, boot] = clocks();
        let [then, boot_then] = saved.clocks;
        let offsets = format!("monotonic {} 0\nboottime {} 0\n", then - monotonic + 1, boot_then - boot + 1);
        fs::write("/proc/self/timens_offsets", offsets)?;
    }
    Ok(true)
}

/// Gives the first process in those namespaces its own `/proc` and session.
pub fn enter(saved: &Host) -> io::Result<()> {
    // SAFETY: the names are strings, and the mounts are this process's own by then.
    let has_own_proc = unshare(libc::CLONE_NEWNS)
        && unsafe {
            let proc = c"proc".as_ptr();
            let flags = libc::MS_NOSUID | libc::MS_NODEV | libc::MS_NOEXEC;
            libc::mount(ptr::null(), c"/".as_ptr(), ptr::null(), libc::MS_REC | libc::MS_SLAVE, ptr::null())
                == 0
                && libc::mount(proc, c"/proc".as_ptr(), proc, flags, ptr::null()) == 0
        };
    if !has_own_proc {
        return Err(io::Error::last_os_error());
    }
    // CRIU cannot describe a session that is led from outside.
    rustix::process::setsid()?;
    // New pids start above the saved ones, so that neither the worker nor CRIU takes one that is needed.
    fs::write("/proc/sys/kernel/ns_last_pid", saved.highest_pid.to_string())
}
