//! The socket that a program lends to `MPI_Comm_join`.

use std::io;
use std::os::fd::RawFd;

/// An exchange of two messages of the same length over that socket. It never blocks, and never reads past the
/// message's end.
pub struct JoinExchange {
    socket: RawFd,
    ours: Vec<u8>,
    sent: usize,
    theirs: Vec<u8>,
    received: usize,
}

/// Returns how many bytes `send` or `recv` moved, given its result.
fn moved(outcome: isize) -> io::Result<usize> {
    match usize::try_from(outcome).map_err(|_| io::Error::last_os_error()) {
        Ok(0) => Err(io::Error::other("the other end has closed it")),
        Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => Ok(0),
        outcome => outcome,
    }
}

impl JoinExchange {
    pub fn new(socket: RawFd, ours: Vec<u8>) -> JoinExchange {
        JoinExchange { socket, theirs: vec![0; ours.len()], ours, sent: 0, received: 0 }
    }

    /// Sends and receives what the socket allows. Returns the other end's message once both are through.
    pub fn advance(&mut self) -> io::Result<Option<Vec<u8>>> {
        if let rest @ [_, ..] = &self.ours[self.sent..] {
            let flags = libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL;
            // SAFETY: the slice is live, and a number that is no socket gives an error.
            self.sent += moved(unsafe { libc::send(self.socket, rest.as_ptr().cast(), rest.len(), flags) })?;
        }
        if let rest @ [_, ..] = &mut self.theirs[self.received..] {
            let room = rest.as_mut_ptr().cast();
            let len = rest.len();
            // SAFETY: as above.
            self.received += moved(unsafe { libc::recv(self.socket, room, len, libc::MSG_DONTWAIT) })?;
        }
        Ok((self.sent.min(self.received) == self.ours.len()).then(|| self.theirs.clone()))
    }
}
