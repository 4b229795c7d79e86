//! How the two ends of a new connection authenticate each other. Every step has a fixed length, so an
//! unauthenticated peer chooses nothing.
//!
//! 1. The connector sends a greeting: the protocol's name, its rank and a challenge.
//! 2. The acceptor sends a challenge of its own, and its proof.
//! 3. The connector checks that, and only then sends its proof.
//! 4. The higher rank proposes to keep the connection, once it has room for it.
//! 5. The lower rank takes the first that is proposed, once it has room too. So one remains, however many either rank
//!    began. A rank keeps room only while it waits for a lower one, so these waits form no circle.
//!
//! A proof signs, with the acceptor's secret, the prover's role, both challenges, the connector's rank and the
//! address that it connected to. It is therefore of no use on any other connection.

use std::io::{self, ErrorKind, Read};
use std::net::{IpAddr, SocketAddr, TcpStream};
use std::time::Instant;

use rustix::event::PollFlags;
use rustix::net::{SendFlags, send};

use crate::Secret;

/// The number by which a process identifies itself. Within a job it is the rank.
pub type ProcessId = u64;

/// The bytes that start a greeting.
pub const PROTOCOL: &[u8; 8] = b"weft-tcp";
const CHALLENGE: usize = 16;
const PROOF: usize = 16;
/// The length of a greeting.
pub const GREETING: usize = PROTOCOL.len() + size_of::<ProcessId>() + CHALLENGE;
const TERMS: usize = 5;

/// What each side says in proposing or taking a connection.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Terms {
    /// How many connections the pair has had. It gives away a proposal that was delayed for a whole connection's life.
    pub generation: u32,
    /// Whether the side may close the connection to make room for another.
    pub may_part: bool,
}

impl Terms {
    fn encode(self) -> Vec<u8> {
        [&self.generation.to_le_bytes()[..], &[self.may_part.into()]].concat()
    }

    fn decode(bytes: &[u8]) -> Option<Terms> {
        let (generation, &[may_part @ (0 | 1)]) = bytes.split_first_chunk()? else { return None };
        Some(Terms { generation: u32::from_le_bytes(*generation), may_part: may_part == 1 })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Awaits {
    Connection,
    Answer,
    Greeting,
    Proof,
    /// This side's turn to propose or take the connection.
    Room,
    Agreement,
    Nothing,
}

/// One connection that is being authenticated.
pub(crate) struct Handshake {
    pub socket: TcpStream,
    pub awaits: Awaits,
    pub since: Instant,
    /// The address that this side connected to, unless it is the acceptor.
    pub target: Option<SocketAddr>,
    /// The other side's terms, once it has said them.
    pub theirs: Option<Terms>,
    /// The other side's number, which is only a claim while its proof is awaited.
    peer: ProcessId,
    rank: ProcessId,
    secret: Secret,
    /// Everything that a proof signs, but for the role.
    transcript: Vec<u8>,
    heard: Vec<u8>,
}

fn unauthenticated() -> io::Error {
    io::Error::new(ErrorKind::InvalidData, "another program answered")
}

fn hung_up() -> io::Error {
    io::Error::new(ErrorKind::ConnectionReset, "it hung up")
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
            theirs: None,
            peer: rank,
            rank,
            secret,
            transcript: format!("{address} ").into(),
            heard: Vec::new(),
        }
    }

    /// Returns the other side's number, or `None` for a connector that has proved nothing yet.
    pub fn peer(&self) -> Option<ProcessId> {
        (!matches!(self.awaits, Awaits::Greeting | Awaits::Proof)).then_some(self.peer)
    }

    /// Whether the other side has proved itself.
    pub fn is_authenticated(&self) -> bool {
        matches!(self.awaits, Awaits::Room | Awaits::Agreement | Awaits::Nothing)
    }

    /// Whether this side has said its terms, and so must keep room for the connection.
    pub fn has_spoken(&self) -> bool {
        self.awaits == Awaits::Nothing || self.awaits == Awaits::Agreement && self.proposes()
    }

    fn proposes(&self) -> bool {
        self.rank > self.peer
    }

    pub fn interest(&self) -> PollFlags {
        if self.awaits == Awaits::Connection { PollFlags::OUT } else { PollFlags::IN }
    }

    /// Takes the next step, once the socket is ready.
    pub fn step(&mut self) -> io::Result<()> {
        if !self.hear()? {
            return Ok(());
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
                self.first_turn()
            }
            Awaits::Proof => {
                self.check(b"client", &heard)?;
                self.first_turn()
            }
            Awaits::Agreement => {
                self.theirs = Some(Terms::decode(&heard).ok_or_else(unauthenticated)?);
                if self.proposes() { Awaits::Nothing } else { Awaits::Room }
            }
            Awaits::Room | Awaits::Nothing => return Err(unauthenticated()),
        };
        Ok(())
    }

    fn first_turn(&self) -> Awaits {
        if self.proposes() { Awaits::Room } else { Awaits::Agreement }
    }

    /// Proposes or takes the connection, for which there is room.
    pub fn agree(&mut self, terms: Terms) -> io::Result<()> {
        if self.theirs.is_some_and(|theirs| theirs.generation != terms.generation) {
            return Err(hung_up());
        }
        self.say(&terms.encode())?;
        self.awaits = if self.proposes() { Awaits::Agreement } else { Awaits::Nothing };
        Ok(())
    }

    /// Reads no further than this step, since frames follow the last. Returns whether the step is whole.
    fn hear(&mut self) -> io::Result<bool> {
        let len = match self.awaits {
            Awaits::Connection => return self.socket.take_error()?.map_or(Ok(true), Err),
            Awaits::Greeting => GREETING,
            Awaits::Answer => CHALLENGE + PROOF,
            Awaits::Proof => PROOF,
            Awaits::Agreement => TERMS,
            // Only a hang-up can come.
            Awaits::Room | Awaits::Nothing => 1,
        };
        match (&self.socket).take((len - self.heard.len()) as u64).read_to_end(&mut self.heard) {
            Ok(_) if self.heard.len() == len => Ok(true),
            Ok(_) => Err(hung_up()),
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Sends one step's bytes. A new socket always has room for so few.
    pub fn say(&self, bytes: &[u8]) -> io::Result<()> {
        let sent = send(&self.socket, bytes, SendFlags::NOSIGNAL)?;
        if sent == bytes.len() { Ok(()) } else { Err(ErrorKind::ConnectionReset.into()) }
    }

    fn proof(&self, role: &[u8; 6]) -> [u8; PROOF] {
        self.secret.sign(&[role, &self.transcript[..]].concat())
    }

    /// Checks the other side's proof. The comparison's timing tells nothing, since each guess faces a new challenge.
    fn check(&self, role: &[u8; 6], proof: &[u8]) -> io::Result<()> {
        if proof == self.proof(role) { Ok(()) } else { Err(unauthenticated()) }
    }
}
