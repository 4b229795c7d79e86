//! What a process can tell of another on its host, when either may be in a container.

use std::io;
use std::num::NonZeroU32;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::MetadataExt;

/// Names the calling thread's namespace of this kind, such as `net` or `pid`, among those of its host. It is zero
/// where `/proc` does not say.
pub fn identity(kind: &str) -> u64 {
    std::fs::metadata(format!("/proc/thread-self/ns/{kind}")).map_or(0, |namespace| namespace.ino())
}

/// The process at the other end of a Unix socket, by the numbers that it has in this process's namespaces.
pub struct Credentials {
    /// The process's number, or `None` if it is outside this PID namespace.
    pub pid: Option<NonZeroU32>,
    pub uid: u32,
}

impl Credentials {
    /// Asks the kernel for the peer of `socket`. rustix's `socket_peercred` must not be used: its type cannot hold
    /// the pid of zero that the kernel gives.
    #[allow(unsafe_code)]
    pub fn of_peer(socket: impl AsFd) -> io::Result<Credentials> {
        let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
        let socket = socket.as_fd().as_raw_fd();
        let mut len = size_of_val(&peer) as libc::socklen_t;
        let value = (&raw mut peer).cast();
        // SAFETY: the kernel writes at most `len` bytes, which is the size of `peer`.
        if unsafe { libc::getsockopt(socket, libc::SOL_SOCKET, libc::SO_PEERCRED, value, &mut len) } != 0 {
            return Err(io::Error::last_os_error());
        }
        Ok(Credentials { pid: NonZeroU32::new(peer.pid as u32), uid: peer.uid })
    }

    pub fn has_pid(&self, pid: u32) -> bool {
        self.pid.is_some_and(|own| own.get() == pid)
    }
}
