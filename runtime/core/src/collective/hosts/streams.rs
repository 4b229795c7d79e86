//! Blocks of any lengths, sent from one rank to another as a stream of bounded chunks.
//!
//! A block is a word with its length, and then its bytes unless they go another way. A run of empty blocks is one word,
//! which has their number and [`EMPTY_RUN`]. No word is split between chunks. The reader knows how many blocks will come.

use std::ops::Range;

use crate::Span;
use crate::collective::Team;

const CHUNK: usize = 128 << 10;
const WORD: usize = size_of::<u64>();
const EMPTY_RUN: u64 = 1 << 63;

pub struct Writer<'a> {
    team: Team<'a>,
    /// The reader. With none, the stream is thrown away.
    to: Option<u32>,
    chunk: Span,
    filled: usize,
    /// The empty blocks that have yet to be written.
    empties: u64,
    pub has_data: bool,
}

impl<'a> Writer<'a> {
    pub fn new(team: Team<'a>, to: Option<u32>) -> Writer<'a> {
        Writer { team, to, chunk: team.scratch(CHUNK), filled: 0, empties: 0, has_data: false }
    }

    async fn flush(&mut self) {
        let filled = std::mem::take(&mut self.filled);
        if let Some(to) = self.to {
            self.team.send(to, &self.chunk.slice(0..filled)).await;
        }
    }

    async fn word(&mut self, word: u64) {
        if self.filled + WORD > CHUNK {
            self.flush().await;
        }
        self.chunk.write(self.filled, &word.to_le_bytes());
        self.filled += WORD;
    }

    async fn end_run(&mut self) {
        let empties = std::mem::take(&mut self.empties);
        if empties > 0 {
            self.word(EMPTY_RUN | empties).await;
        }
    }

    /// Begins a block.
    pub async fn length(&mut self, len: usize) {
        if len == 0 {
            self.empties += 1;
            return;
        }
        self.has_data = true;
        self.end_run().await;
        self.word(len as u64).await;
    }

    pub async fn write(&mut self, data: &Span) {
        let mut done = 0;
        while done < data.len() {
            if self.filled == CHUNK {
                self.flush().await;
            }
            let len = (data.len() - done).min(CHUNK - self.filled);
            self.team.copy_bytes((data, done), (&self.chunk, self.filled), len);
            self.filled += len;
            done += len;
        }
    }

    /// Ends a stream that has at least one block.
    pub async fn finish(mut self) {
        self.end_run().await;
        self.flush().await;
    }
}

pub struct Reader<'a> {
    team: Team<'a>,
    from: u32,
    chunk: Span,
    unread: Range<usize>,
    /// The empty blocks that are left of a run.
    empties: u64,
}

impl<'a> Reader<'a> {
    pub fn new(team: Team<'a>, from: u32) -> Reader<'a> {
        Reader { team, from, chunk: team.scratch(CHUNK), unread: 0..0, empties: 0 }
    }

    /// Takes at least `least` bytes and at most `most`. A chunk that has too few comes of a revocation or of another
    /// collective. It fails the call, and all later blocks are empty.
    async fn take(&mut self, least: usize, most: usize) -> Option<Span> {
        if self.unread.is_empty() {
            self.unread = 0..self.team.receive_within(self.from, self.chunk.clone()).await;
        }
        if self.unread.len() < least {
            self.team.call.check_fit(usize::MAX, CHUNK);
            self.empties = u64::MAX;
            return None;
        }
        let start = self.unread.start;
        self.unread.start += most.min(self.unread.len());
        Some(self.chunk.slice(start..self.unread.start))
    }

    /// Begins the next block, and returns its length.
    pub async fn length(&mut self) -> usize {
        if self.empties == 0 {
            let mut word = [0; WORD];
            if let Some(bytes) = self.take(WORD, WORD).await {
                bytes.read(0, &mut word);
            }
            match u64::from_le_bytes(word) {
                len @ ..EMPTY_RUN => return len as usize,
                run => self.empties = run - EMPTY_RUN,
            }
        }
        self.empties = self.empties.saturating_sub(1);
        0
    }

    /// Reads a block into a buffer, with the checks that a message would get.
    pub async fn read(&mut self, len: usize, into: &Span) {
        self.team.call.check_fit(len, into.len());
        let mut done = 0;
        while done < len
            && let Some(piece) = self.take(1, len - done).await
        {
            let start = done.min(into.len());
            self.team.copy_bytes((&piece, 0), (into, start), piece.len().min(into.len() - start));
            done += piece.len();
        }
    }

    /// Passes the next block on. `is_direct` tells from its length whether its bytes go another way.
    pub async fn pass(&mut self, to: &mut Writer<'_>, is_direct: impl FnOnce(usize) -> bool) {
        let len = self.length().await;
        to.length(len).await;
        let mut left = if is_direct(len) { 0 } else { len };
        while left > 0
            && let Some(piece) = self.take(1, left).await
        {
            to.write(&piece).await;
            left -= piece.len();
        }
    }
}
