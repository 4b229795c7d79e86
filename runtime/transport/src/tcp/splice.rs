//! Sends memory without copying it, by lending its pages to the socket through a pipe.
//!
//! The pages must not change until the peer has them. Exposed memory does not: its send ends only when the
//! receiver says that it has everything.

use std::mem::MaybeUninit;
use std::net::TcpStream;
use std::os::fd::OwnedFd;
use std::ptr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rustix::io::Errno;
use rustix::pipe::{IoSliceRaw, PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, splice, vmsplice};

const CAPACITY: usize = 1 << 20;
/// The most pipes that a process has open. They count against a budget for each user, which is 64 MiB by default.
const MOST_OPEN: usize = 2;
static OPEN: AtomicUsize = AtomicUsize::new(0);

pub struct SplicePipe {
    outlet: OwnedFd,
    inlet: OwnedFd,
    /// How much of the start of the data the pipe holds.
    held: usize,
}

impl SplicePipe {
    /// Opens a pipe. With `None` the caller copies the data.
    pub fn open() -> Option<SplicePipe> {
        if OPEN.load(Relaxed) >= MOST_OPEN {
            return None;
        }
        let (outlet, inlet) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK).ok()?;
        fcntl_setpipe_size(&inlet, CAPACITY).ok()?;
        OPEN.fetch_add(1, Relaxed);
        Some(SplicePipe { outlet, inlet, held: 0 })
    }

    /// Sends as `send` does; the next call must go on where this one ended. Returns `None` if these pages cannot be
    /// lent.
    pub fn send(&mut self, socket: &TcpStream, data: &[u8]) -> Option<Result<usize, Errno>> {
        if self.held == 0 {
            // SAFETY: at the pipe's writing end the memory is only read.
            self.held =
                unsafe { vmsplice(&self.inlet, &[IoSliceRaw::from_slice(data)], SpliceFlags::NONBLOCK) }
                    .ok()?;
        }
        let sent =
            without_sigpipe(|| splice(&self.outlet, None, socket, None, self.held, SpliceFlags::NONBLOCK));
        match sent {
            // The system forbids the call.
            Err(Errno::PERM | Errno::NOSYS | Errno::INVAL) => return None,
            Err(_) => {}
            Ok(count) => self.held -= count,
        }
        Some(sent)
    }
}

impl Drop for SplicePipe {
    fn drop(&mut self) {
        OPEN.fetch_sub(1, Relaxed);
    }
}

/// Runs `write` without raising `SIGPIPE`, since `splice` has no `MSG_NOSIGNAL`.
fn without_sigpipe(write: impl FnOnce() -> Result<usize, Errno>) -> Result<usize, Errno> {
    let [mut sigpipe, mut before, mut pending] = [MaybeUninit::uninit(); 3];
    // SAFETY: each set is filled before it is read.
    unsafe {
        libc::sigemptyset(sigpipe.as_mut_ptr());
        libc::sigaddset(sigpipe.as_mut_ptr(), libc::SIGPIPE);
        libc::pthread_sigmask(libc::SIG_BLOCK, sigpipe.as_ptr(), before.as_mut_ptr());
        let is_the_programs = libc::sigismember(before.as_ptr(), libc::SIGPIPE) == 1
            && libc::sigpending(pending.as_mut_ptr()) == 0
            && libc::sigismember(pending.as_ptr(), libc::SIGPIPE) == 1;
        let written = write();
        // A write that breaks off half way raises it too.
        if written != Err(Errno::AGAIN) && !is_the_programs {
            libc::sigtimedwait(sigpipe.as_ptr(), ptr::null_mut(), &libc::timespec { tv_sec: 0, tv_nsec: 0 });
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut());
        written
    }
}
