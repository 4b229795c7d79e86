//! How a new connection proves itself. Every step has a fixed length, so a stranger chooses nothing.
//!
//! 1. The caller sends a greeting: the protocol's name, its rank and a challenge.
//! 2. The called rank sends a challenge of its own, and its proof.
//! 3. The caller checks that, and only then sends its proof.
//! 4. The higher rank offers the connection.
//! 5. The lower rank takes the first that is offered. So one remains, however many either rank began.
//!
//! A proof signs, with the called rank's secret, the prover's role, both challenges, the caller's rank and the
//! address called. It is therefore of no use on any other connection.

use std::io::{self, ErrorKind, Read};
use std::net::{IpAddr, SocketAddr, TcpStream};
use std::time::Instant;

use rustix::event::PollFlags;
use rustix::net::{SendFlags, send};

use crate::Secret;

/// What a process goes by: within a job, its rank.
pub type ProcessId = u64;

pub const PROTOCOL: &[u8; 8] = b"weft-tcp";
const CHALLENGE: usize = 16;
const PROOF: usize = 16;
pub const GREETING: usize = PROTOCOL.len() + size_of::<ProcessId>() + CHALLENGE;
const AGREED: u8 = b'+';

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Awaits {
    Connection,
    Answer,
    Greeting,
    Proof,
    Agreement,
}

pub(crate) struct Handshake {
    pub socket: TcpStream,
    pub awaits: Awaits,
    pub since: Instant,
    /// The address that this rank called, if it is the caller.
    pub target: Option<SocketAddr>,
    /// Only a claim while a proof is awaited.
    peer: ProcessId,
    rank: ProcessId,
    secret: Secret,
    /// All that a proof signs but the role.
    transcript: Vec<u8>,
    heard: Vec<u8>,
}

fn unauthenticated() -> io::Error {
    io::Error::new(ErrorKind::InvalidData, "another program answered")
}

fn challenge() -> io::Result<[u8; CHALLENGE]> {
    Secret::random().map(Secret::to_bytes).map_err(io::Error::other)
}

impl Handshake {
    pub fn connect(
        socket: TcpStream,
        address: SocketAddr,
        rank: ProcessId,
        peer: ProcessId,
        theirs: Secret,
    ) -> Handshake {
        let accepting = Handshake::accept(socket, address.ip(), rank, theirs);
        Handshake { awaits: Awaits::Connection, target: Some(address), peer, ..accepting }
    }

    pub fn accept(socket: TcpStream, address: IpAddr, rank: ProcessId, secret: Secret) -> Handshake {
        Handshake {
            socket,
            awaits: Awaits::Greeting,
            since: Instant::now(),
            target: None,
            peer: rank,
            rank,
            secret,
            transcript: format!("{address} ").into(),
            heard: Vec::new(),
        }
    }

    /// `None` for a caller that has proved nothing yet.
    pub fn peer(&self) -> Option<ProcessId> {
        (!matches!(self.awaits, Awaits::Greeting | Awaits::Proof)).then_some(self.peer)
    }

    pub fn interest(&self) -> PollFlags {
        if self.awaits == Awaits::Connection { PollFlags::OUT } else { PollFlags::IN }
    }

    /// Call when the socket is ready. Returns the peer once only [`Handshake::finish`] is left.
    pub fn step(&mut self) -> io::Result<Option<ProcessId>> {
        if !self.hear()? {
            return Ok(None);
        }
        let heard = std::mem::take(&mut self.heard);
        self.awaits = match self.awaits {
            Awaits::Connection => {
                let greeting = [&PROTOCOL[..], &self.rank.to_le_bytes(), &challenge()?].concat();
                self.say(&greeting)?;
                self.transcript.extend(greeting);
                Awaits::Answer
            }
            Awaits::Greeting => {
                let claim =
                    heard.strip_prefix(PROTOCOL).and_then(<[u8]>::first_chunk).ok_or_else(unauthenticated)?;
                self.peer = ProcessId::from_le_bytes(*claim);
                let challenge = challenge()?;
                self.transcript.extend(heard.iter().chain(&challenge));
                self.say(&[challenge, self.proof(b"server")].concat())?;
                Awaits::Proof
            }
            Awaits::Answer => {
                let (challenge, proof) = heard.split_at(CHALLENGE);
                self.transcript.extend(challenge);
                self.check(b"server", proof)?;
                self.say(&self.proof(b"client"))?;
                self.offer()?
            }
            Awaits::Proof => {
                self.check(b"client", &heard)?;
                self.offer()?
            }
            Awaits::Agreement if heard == [AGREED] => return Ok(Some(self.peer)),
            Awaits::Agreement => return Err(unauthenticated()),
        };
        Ok(None)
    }

    pub fn finish(&self) -> io::Result<()> {
        if self.rank < self.peer { self.say(&[AGREED]) } else { Ok(()) }
    }

    fn offer(&self) -> io::Result<Awaits> {
        if self.rank > self.peer {
            self.say(&[AGREED])?;
        }
        Ok(Awaits::Agreement)
    }

    /// Reads no further than this step, since frames follow the last. Returns whether the step is whole.
    fn hear(&mut self) -> io::Result<bool> {
        let len = match self.awaits {
            Awaits::Connection => return self.socket.take_error()?.map_or(Ok(true), Err),
            Awaits::Greeting => GREETING,
            Awaits::Answer => CHALLENGE + PROOF,
            Awaits::Proof => PROOF,
            Awaits::Agreement => 1,
        };
        match (&self.socket).take((len - self.heard.len()) as u64).read_to_end(&mut self.heard) {
            Ok(_) if self.heard.len() == len => Ok(true),
            Ok(_) => Err(io::Error::new(ErrorKind::ConnectionReset, "it hung up")),
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// A new socket always has room for the few bytes of a handshake.
    fn say(&self, bytes: &[u8]) -> io::Result<()> {
        let sent = send(&self.socket, bytes, SendFlags::NOSIGNAL)?;
        if sent == bytes.len() { Ok(()) } else { Err(ErrorKind::ConnectionReset.into()) }
    }

    fn proof(&self, role: &[u8; 6]) -> [u8; PROOF] {
        self.secret.sign(&[role, &self.transcript[..]].concat())
    }

    /// The comparison's timing tells nothing, since each guess faces a new challenge.
    fn check(&self, role: &[u8; 6], proof: &[u8]) -> io::Result<()> {
        if proof == self.proof(role) { Ok(()) } else { Err(unauthenticated()) }
    }
}
