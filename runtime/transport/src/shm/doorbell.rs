//! Wakes a sleeping rank. A datagram socket, unlike a futex, can be waited on together with the networks.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixDatagram;

use rustix::net::SocketAddrUnix;

use super::handover::{abstract_address, abstract_name};

pub struct Doorbell(UnixDatagram);

impl Doorbell {
    /// Binds the doorbell called `name`. A socket takes and finds abstract names in the network namespace where it
    /// was made. So a rank that is in another than its neighbours is `given` one of theirs.
    pub fn new(name: u64, given: Option<UnixDatagram>) -> io::Result<Doorbell> {
        let socket = given.map_or_else(UnixDatagram::unbound, Ok)?;
        rustix::net::bind(&socket, &SocketAddrUnix::new_abstract_name(abstract_name(name).as_bytes())?)?;
        socket.set_nonblocking(true)?;
        Ok(Doorbell(socket))
    }

    pub fn ring(&self, name: u64) {
        // If this fails the bell has been rung already, its owner has gone, or its sleep will time out.
        let _ = abstract_address(name).and_then(|address| self.0.send_to_addr(&[0], &address));
    }

    pub fn silence(&self) {
        // Bounded, since any process on the host can ring.
        for _ in 0..16 {
            if self.0.recv(&mut [0]).is_err() {
                break;
            }
        }
    }

    pub fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
