//! A rank's own reads and writes. A write touches only the bytes that it was given, with one system call for each
//! stretch of them. A read takes nearby stretches in one call, gaps and all.

use super::{Direction, File, Storage, Transfer};
use crate::Result;

/// Memory that the kernel cannot use as it is goes through copies of this length.
const STAGE: usize = 4 << 20;
/// The widest gap that a read takes along, since that costs less than another system call.
pub const WIDEST_GAP: u64 = 16 << 10;
const WIDEST_SIEVE: u64 = 1 << 20;

impl File {
    /// Carries out a transfer without the other ranks, and returns the bytes that were moved.
    pub(super) async fn transfer_independently(&self, transfer: &Transfer) -> Result<usize> {
        if !self.atomic.get() || transfer.data.is_empty() {
            return transfer.carry_out();
        }
        let bytes = transfer.view.reach(transfer.start..transfer.end()).unwrap_or(0..u64::MAX);
        let work = || {
            transfer.storage.distrust_cache();
            let moved = transfer.carry_out();
            transfer.storage.publish().and(moved)
        };
        self.shared.holding(bytes, work).await
    }
}

impl Transfer {
    fn carry_out(&self) -> Result<usize> {
        let step = if self.data.is_lendable() { usize::MAX } else { STAGE };
        let mut done = 0;
        while done < self.data.len() {
            let part = self.data.slice(done..done + step.min(self.data.len() - done));
            let moved = match self.direction {
                Direction::Read => part.lend_mut(|into| self.read(self.start + done, into))?,
                Direction::Write => part.lend(|from| self.write(self.start + done, from))?,
            };
            done += moved;
            if moved < part.len() {
                break;
            }
        }
        Ok(done)
    }

    fn write(&self, position: usize, from: &[u8]) -> Result<usize> {
        let mut result = Ok(0);
        self.view.pieces(position..position + from.len(), |offset, len| {
            if let Ok(done) = result {
                result = self.storage.write(offset, &from[done..done + len]).map(|()| done + len);
            }
        });
        result
    }

    fn read(&self, position: usize, into: &mut [u8]) -> Result<usize> {
        let positions = position..position + into.len();
        let (pieces, spare) = Default::default();
        let mut sieve = Sieve { storage: &self.storage, into, filled: 0, pieces, spare, ending: None };
        self.view.pieces(positions, |offset, len| sieve.add(offset, len));
        sieve.flush();
        sieve.ending.unwrap_or(Ok(())).map(|()| sieve.filled)
    }
}

/// A read that takes nearby stretches together: data sieving.
struct Sieve<'a> {
    storage: &'a Storage,
    into: &'a mut [u8],
    filled: usize,
    /// The stretches that wait to be read, ascending.
    pieces: Vec<(u64, usize)>,
    spare: Vec<u8>,
    /// The end of the file, or a failure.
    ending: Option<Result<()>>,
}

impl Sieve<'_> {
    fn add(&mut self, offset: u64, len: usize) {
        if let (Some((first, _)), Some((last, last_len))) = (self.pieces.first(), self.pieces.last()) {
            let is_near = offset.checked_sub(last + *last_len as u64).is_some_and(|gap| gap <= WIDEST_GAP);
            if !is_near || offset + len as u64 - first > WIDEST_SIEVE {
                self.flush();
            }
        }
        self.pieces.extend(self.ending.is_none().then_some((offset, len)));
    }

    fn flush(&mut self) {
        let wanted = self.filled + self.pieces.iter().map(|(_, len)| len).sum::<usize>();
        let result = self.read_pieces();
        if result.is_err() || self.filled < wanted {
            self.ending = Some(result);
        }
        self.pieces.clear();
    }

    fn read_pieces(&mut self) -> Result<()> {
        match self.pieces[..] {
            [] => {}
            [(offset, len)] => {
                self.filled += self.storage.read(offset, &mut self.into[self.filled..][..len])?
            }
            [(first, _), .., (last, last_len)] => {
                self.spare.resize((last - first) as usize + last_len, 0);
                let found = self.storage.read(first, &mut self.spare)?;
                for (offset, len) in &self.pieces {
                    let start = (offset - first) as usize;
                    let piece = &self.spare[start.min(found)..(start + len).min(found)];
                    self.into[self.filled..][..piece.len()].copy_from_slice(piece);
                    self.filled += piece.len();
                }
            }
        }
        Ok(())
    }
}
