//! Hands the host's shared memory to its ranks.
//!
//! The lowest rank makes a `memfd` and listens on an abstract Unix socket, whose name and password it publishes
//! through the launcher. Neither has a name in any file system, so nothing can be left behind.

use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

use rustix::fs::{MemfdFlags, ftruncate, memfd_create};
use rustix::io::retry_on_intr;
use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, SendAncillaryBuffer, SendAncillaryMessage,
};

use crate::{Context, Fault, Job, Peer, random_word};

const KEY: &str = "shm";

/// A socket's name and its password.
pub type Invitation = [u8; 16];

pub struct Meeting {
    /// The host's ranks, ascending.
    pub ranks: Vec<Peer>,
    host: Option<(UnixListener, Invitation)>,
}

pub fn abstract_address(name: u64) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("weft-{name:016x}"))
}

impl Meeting {
    /// Comes before the launcher's barrier.
    pub fn announce(job: &Job, ranks: Vec<Peer>) -> Result<Meeting, Fault> {
        if ranks[0] != job.rank {
            return Ok(Meeting { ranks, host: None });
        }
        let (listener, invitation) = listen()?;
        job.launcher().put(KEY, &invitation)?;
        Ok(Meeting { ranks, host: Some((listener, invitation)) })
    }

    /// Comes after the barrier. The memory is `len` zero bytes, of which only those touched take up room.
    pub fn share(&self, job: &Job, len: usize) -> Result<OwnedFd, Fault> {
        let Some((listener, invitation)) = &self.host else {
            let card = job.launcher().get(self.ranks[0], KEY)?;
            return fetch(&card).cannot(&format!("get shared memory from rank {}", self.ranks[0]));
        };
        let memory = create(len)?;
        let mut waiting = self.ranks.len() - 1;
        while waiting > 0 {
            let (caller, _) = listener.accept().cannot("accept one of this host's ranks")?;
            waiting -= usize::from(hand_over(caller, invitation, &memory).is_ok());
        }
        Ok(memory)
    }
}

pub fn listen() -> Result<(UnixListener, Invitation), Fault> {
    let (name, password) = (random_word()?, random_word()?);
    let listener = abstract_address(name).and_then(|address| UnixListener::bind_addr(&address));
    let invitation = (u128::from(password) << 64 | u128::from(name)).to_le_bytes();
    Ok((listener.cannot("listen for this host's ranks")?, invitation))
}

pub fn create(len: usize) -> Result<OwnedFd, Fault> {
    let memory = memfd_create("weft", MemfdFlags::CLOEXEC).cannot("create shared memory")?;
    ftruncate(&memory, len as u64).cannot(&format!("size shared memory to {len} bytes (see ulimit -f)"))?;
    Ok(memory)
}

fn require_same_user(socket: &UnixStream) -> io::Result<()> {
    let same = net::sockopt::socket_peercred(socket)?.uid == rustix::process::geteuid();
    if same { Ok(()) } else { Err(io::ErrorKind::PermissionDenied.into()) }
}

pub fn hand_over(mut caller: UnixStream, invitation: &Invitation, memory: &OwnedFd) -> io::Result<()> {
    require_same_user(&caller)?;
    let mut given = [0; 8];
    caller.read_exact(&mut given)?;
    if given != invitation[8..] {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    let descriptors = [memory.as_fd()];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut rights = SendAncillaryBuffer::new(&mut space);
    rights.push(SendAncillaryMessage::ScmRights(&descriptors));
    retry_on_intr(|| net::sendmsg(&caller, &[IoSlice::new(b"m")], &mut rights, net::SendFlags::NOSIGNAL))?;
    Ok(())
}

pub fn fetch(card: &[u8]) -> io::Result<OwnedFd> {
    let (name, password) = card.split_first_chunk().ok_or(io::ErrorKind::InvalidData)?;
    let mut host = UnixStream::connect_addr(&abstract_address(u64::from_le_bytes(*name))?)?;
    require_same_user(&host)?;
    host.write_all(password)?;
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut rights = RecvAncillaryBuffer::new(&mut space);
    let flags = net::RecvFlags::CMSG_CLOEXEC;
    retry_on_intr(|| net::recvmsg(&host, &mut [IoSliceMut::new(&mut [0])], &mut rights, flags))?;
    match rights.drain().next() {
        Some(RecvAncillaryMessage::ScmRights(mut descriptors)) => descriptors.next(),
        _ => None,
    }
    .ok_or_else(|| io::ErrorKind::ConnectionAborted.into())
}
