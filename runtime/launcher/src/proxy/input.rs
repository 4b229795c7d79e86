//! The pipe that is a rank's standard input, when the head relays it.

use std::io;
use std::os::fd::OwnedFd;

use super::uplink::Outbox;

#[derive(Default)]
pub struct Input {
    pub pipe: Option<Outbox>,
    /// A piece that came before its rank had started.
    early: Option<Vec<u8>>,
    received: u64,
}

impl Input {
    pub fn open(&mut self, pipe: OwnedFd) -> io::Result<()> {
        self.pipe = Some(Outbox::new(pipe)?);
        self.early.take().into_iter().for_each(|piece| self.add(piece));
        Ok(())
    }

    /// An empty piece is the end.
    pub fn add(&mut self, piece: Vec<u8>) {
        match &mut self.pipe {
            Some(_) if piece.is_empty() => self.pipe = None,
            Some(pipe) => {
                self.received += piece.len() as u64;
                pipe.unsent.extend(piece);
            }
            None => self.early = Some(piece),
        }
    }

    /// Whether the last of a piece has now gone into the pipe. A rank that closes its input gets no more.
    pub fn feed(&mut self) -> bool {
        let Some(pipe) = self.pipe.as_mut().filter(|pipe| !pipe.unsent.is_empty()) else { return false };
        if pipe.flush().is_ok() {
            return pipe.unsent.is_empty();
        }
        self.pipe = None;
        false
    }

    /// How many bytes have gone into the pipe.
    pub fn written(&self) -> u64 {
        self.received - self.pipe.as_ref().map_or(0, |pipe| pipe.unsent.len() as u64)
    }
}
