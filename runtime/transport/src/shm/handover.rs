//! Hands a `memfd` to other processes of the host, over a Unix socket that checks its clients.
//!
//! The socket has an abstract name, so nothing can be left behind. For a client in another network namespace it also
//! has a name in a folder that both see, until the handover is dropped. Such a client is given a datagram socket of
//! the maker's namespace as well, by which it can ring its neighbours' doorbells and be rung.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener, UnixStream};

use rustix::fs::{FallocateFlags, MemfdFlags, fallocate, ftruncate, memfd_create};
use weft_job::{Context, Sleep, random_word};
use weft_pmi::{Naming, Place};
use weft_settings::limits;
use weft_settings::namespaces::Credentials;

use crate::{Fault, Wake};

/// A socket's name and its password.
pub type Invitation = [u8; 16];

/// The server that gives the memory to the processes that bring its invitation.
pub struct Handover {
    pub invitation: Invitation,
    listeners: Vec<(Naming, UnixListener)>,
    pub(super) memory: OwnedFd,
}

/// What a client gets from a handover.
pub struct Handed {
    pub memory: OwnedFd,
    pub doorbell: Option<UnixDatagram>,
}

pub fn abstract_name(name: u64) -> String {
    format!("weft-{name:016x}")
}

pub fn abstract_address(name: u64) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(abstract_name(name))
}

/// Creates `len` zero bytes of shared memory, of which only those touched take up room.
pub fn create_memory(len: usize) -> Result<OwnedFd, Fault> {
    let memory = memfd_create("weft", MemfdFlags::CLOEXEC).cannot("create shared memory")?;
    let len = len as u64;
    grow(len, || ftruncate(&memory, len))?;
    Ok(memory)
}

/// Makes the memory at least `len` bytes long. Setting its size instead could cut off what another rank has added.
pub fn extend(memory: &OwnedFd, len: u64) -> Result<(), Fault> {
    grow(len, || rustix::io::retry_on_intr(|| fallocate(memory, FallocateFlags::empty(), len - 1, 1)))
}

fn grow(len: u64, resize: impl FnOnce() -> rustix::io::Result<()>) -> Result<(), Fault> {
    let sized = limits::allows_file_of(len).and_then(|()| Ok(resize()?));
    sized.cannot(&format!("make {} KiB of shared memory", len.div_ceil(1024)))
}

fn address(invitation: &Invitation, naming: Naming) -> io::Result<SocketAddr> {
    let name = u128::from_le_bytes(*invitation) as u64;
    match naming {
        Naming::Abstract => abstract_address(name),
        Naming::InFolder(folder) => SocketAddr::from_pathname(format!("{folder}/.weft-{name:016x}")),
    }
}

/// Returns how the processes at these two places reach each other's sockets.
pub fn naming(one: &Place, other: &Place) -> Result<Naming, Fault> {
    one.naming_for(other).ok_or_else(|| {
        Fault::new(
            "ranks of one host cannot share memory, since they share neither a network namespace nor /dev/shm, /tmp \
             or a working folder that they may write to; give their containers one of these in common",
        )
    })
}

impl Handover {
    /// Creates `len` zero bytes, of which only those touched take up room, and starts listening.
    pub fn new(len: usize) -> Result<Handover, Fault> {
        let memory = create_memory(len)?;
        let invitation = (u128::from(random_word()?) << 64 | u128::from(random_word()?)).to_le_bytes();
        let mut handover = Handover { invitation, listeners: Vec::new(), memory };
        handover.listen(Naming::Abstract)?;
        Ok(handover)
    }

    /// Listens wherever the processes at the places `clients` can connect. Call it once, with all of them.
    pub fn expect(&mut self, own: &Place, clients: &[Place]) -> Result<(), Fault> {
        let namings = clients.iter().map(|client| naming(own, client)).collect::<Result<BTreeSet<_>, _>>()?;
        namings.into_iter().filter(|it| *it != Naming::Abstract).try_for_each(|it| self.listen(it))
    }

    fn listen(&mut self, naming: Naming) -> Result<(), Fault> {
        let action = match naming {
            Naming::Abstract => "listen for this host's ranks".into(),
            Naming::InFolder(folder) => format!("listen in {folder} for ranks in other network namespaces"),
        };
        let listener = address(&self.invitation, naming).and_then(|it| UnixListener::bind_addr(&it));
        let listener = listener.cannot(&action)?;
        let unblocked = listener.set_nonblocking(true);
        self.listeners.push((naming, listener));
        unblocked.cannot(&action)
    }

    /// Answers the clients that have connected so far, and counts them. After a fault the owner drops the handover,
    /// which turns the others away.
    pub fn serve(&self) -> Result<usize, Fault> {
        const ACTION: &str = "hand shared memory to another rank";
        let mut served = 0;
        for (naming, listener) in &self.listeners {
            loop {
                let client = match listener.accept() {
                    Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                    Err(error) if error.kind() == ErrorKind::ConnectionAborted => continue,
                    accepted => accepted.cannot(ACTION)?.0,
                };
                let doorbell = (*naming != Naming::Abstract).then(UnixDatagram::unbound);
                // A rank that gets nothing says so itself.
                served += usize::from(self.answer(client, doorbell.transpose().cannot(ACTION)?).is_ok());
            }
        }
        Ok(served)
    }

    /// Lets a new client end `sleep`.
    pub(super) fn arm(&self, sleep: &mut Sleep) {
        for (_, listener) in &self.listeners {
            sleep.until(Wake::OnReadable(listener.as_fd()));
        }
    }

    fn answer(&self, mut client: UnixStream, doorbell: Option<UnixDatagram>) -> io::Result<()> {
        require_same_user(&client)?;
        let mut password = [0; 8];
        client.read_exact(&mut password)?;
        if password != self.invitation[8..] {
            return Err(ErrorKind::PermissionDenied.into());
        }
        let descriptors =
            Vec::from_iter([self.memory.as_fd()].into_iter().chain(doorbell.as_ref().map(AsFd::as_fd)));
        weft_pmi::descriptors::send(&client, b"m", &descriptors)?;
        Ok(())
    }
}

impl Drop for Handover {
    fn drop(&mut self) {
        for address in self.listeners.iter().filter_map(|(_, listener)| listener.local_addr().ok()) {
            if let Some(path) = address.as_pathname() {
                // Whoever else removed it has done no harm.
                let _ = std::fs::remove_file(path);
            }
        }
    }
}

pub fn require_same_user(socket: &UnixStream) -> io::Result<()> {
    if Credentials::of_peer(socket)?.uid == rustix::process::geteuid().as_raw() {
        Ok(())
    } else {
        Err(io::Error::new(ErrorKind::PermissionDenied, "it runs as another user"))
    }
}

pub fn connect(invitation: &Invitation, naming: Naming) -> io::Result<UnixStream> {
    UnixStream::connect_addr(&address(invitation, naming)?)
}

/// Fetches the memory from `maker`, to which this process has connected, and waits until it is served.
pub fn fetch(mut maker: UnixStream, invitation: &Invitation) -> io::Result<Handed> {
    require_same_user(&maker)?;
    maker.write_all(&invitation[8..])?;
    let mut descriptors = Vec::new();
    weft_pmi::descriptors::receive(&maker, &mut [0], &mut descriptors)?;
    let mut descriptors = descriptors.into_iter();
    let memory = descriptors.next().ok_or(ErrorKind::ConnectionAborted)?;
    Ok(Handed { memory, doorbell: descriptors.next().map(UnixDatagram::from) })
}
