//! What the transport asks the kernel about a connection.

use std::net::TcpStream;
use std::os::fd::AsRawFd;

/// Sends an acknowledgement that is due, and goes on delaying later ones.
pub fn acknowledge(socket: &TcpStream) {
    // An even value means "just this once", which a boolean cannot say.
    let once: libc::c_int = 2;
    let value = (&raw const once).cast();
    let len = size_of_val(&once) as libc::socklen_t;
    // SAFETY: the value is live and has that length. After a failure the kernel's timer acknowledges.
    unsafe { libc::setsockopt(socket.as_raw_fd(), libc::IPPROTO_TCP, libc::TCP_QUICKACK, value, len) };
}

/// Counts every segment, keep-alive probes and their answers among them. `None` if the kernel does not.
pub fn segments_received(socket: &TcpStream) -> Option<u32> {
    /// The word of `struct tcp_info` that is `tcpi_segs_in`.
    const SEGMENTS_IN: usize = 35;
    let mut info = [0u32; SEGMENTS_IN + 1];
    let value = info.as_mut_ptr().cast();
    let mut len = size_of_val(&info) as libc::socklen_t;
    // SAFETY: the kernel writes at most `len` bytes.
    unsafe { libc::getsockopt(socket.as_raw_fd(), libc::IPPROTO_TCP, libc::TCP_INFO, value, &mut len) };
    Some(info[SEGMENTS_IN]).filter(|count| *count > 0)
}

/// Whether the peer's kernel has everything that was written.
pub fn is_acknowledged(socket: &TcpStream) -> bool {
    let mut unacknowledged: libc::c_int = 0;
    // SAFETY: the request writes one `int`.
    unsafe { libc::ioctl(socket.as_raw_fd(), libc::TIOCOUTQ, &mut unacknowledged) };
    unacknowledged == 0
}
