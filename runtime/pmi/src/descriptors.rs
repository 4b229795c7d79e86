//! Passes open files over a Unix socket, beside some bytes.

use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::io::{Errno, Result, retry_on_intr};
use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, SendAncillaryBuffer, SendAncillaryMessage,
};

const ROOM: usize = rustix::cmsg_space!(ScmRights(2));

/// Sends at least one byte, with at most two descriptors.
pub fn send(socket: impl AsFd, bytes: &[u8], descriptors: &[BorrowedFd]) -> Result<usize> {
    let mut space = [MaybeUninit::uninit(); ROOM];
    let mut rights = SendAncillaryBuffer::new(&mut space);
    rights.push(SendAncillaryMessage::ScmRights(descriptors));
    retry_on_intr(|| net::sendmsg(&socket, &[IoSlice::new(bytes)], &mut rights, net::SendFlags::NOSIGNAL))
}

/// Returns how many bytes came, and adds the descriptors that came with them.
pub fn receive(socket: impl AsFd, bytes: &mut [u8], descriptors: &mut Vec<OwnedFd>) -> Result<usize> {
    let mut space = [MaybeUninit::uninit(); ROOM];
    let mut rights = RecvAncillaryBuffer::new(&mut space);
    let flags = net::RecvFlags::CMSG_CLOEXEC;
    let received =
        retry_on_intr(|| net::recvmsg(&socket, &mut [IoSliceMut::new(bytes)], &mut rights, flags))?;
    // This is all that the kernel says when it has no number for a descriptor.
    if received.flags.contains(net::ReturnFlags::CTRUNC) {
        return Err(Errno::MFILE);
    }
    if let Some(RecvAncillaryMessage::ScmRights(passed)) = rights.drain().next() {
        descriptors.extend(passed);
    }
    Ok(received.bytes)
}
