//! The sending half of a connection.
//!
//! Frames go straight to the socket. What it will not take waits in a backlog, which the rank's polls write out. The
//! connection manager's thread does so too, since a send may return with its last bytes still here.

use std::collections::VecDeque;
use std::io::IoSlice;
use std::net::{Shutdown, TcpStream};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::io::Errno;
use rustix::net::{SendAncillaryBuffer, SendFlags, send, sendmsg};
use weft_job::connect::PendingWrites;

use super::frame::{Header, Kind, LONGEST_PIECE};
use super::splice::SplicePipe;
use crate::Region;

/// The backlog at which a connection is full.
const MOST_WAITING: usize = 64 << 10;
/// The length from which lending pages costs less than copying them.
const LEND_FROM: usize = 128 << 10;

/// A socket and its backlog, which the rank shares with the connection manager's thread.
pub struct Wire {
    pub socket: TcpStream,
    backlog: Mutex<Backlog>,
}

struct Exposed(Region);

// SAFETY: the memory is only read, by the kernel, and stays valid until the peer has received all of it.
unsafe impl Send for Exposed {}

/// How far a stream is from its end.
#[derive(Default, Clone, Copy, PartialEq, Eq)]
enum Stage {
    #[default]
    Open,
    /// It takes nothing new.
    Parting,
    /// Its last frame is in the backlog.
    Ending,
    Ended,
}

/// What has yet to be written. On the wire, `ahead` comes first, then `piece` bytes of the first region, then
/// `behind`.
#[derive(Default)]
struct Backlog {
    ahead: VecDeque<u8>,
    piece: Option<usize>,
    behind: VecDeque<u8>,
    regions: VecDeque<Exposed>,
    /// The pipe that lends the regions' pages, while there are regions and that is possible.
    pipe: Option<SplicePipe>,
    error: Option<Errno>,
    /// Whether the connection manager's thread is writing this backlog too.
    is_with_manager: bool,
    writes: u64,
    stage: Stage,
    /// Whether the rank has been promised that it may send one more frame.
    is_claimed: bool,
}

impl From<TcpStream> for Wire {
    fn from(socket: TcpStream) -> Wire {
        Wire { socket, backlog: Mutex::default() }
    }
}

impl Wire {
    fn backlog(&self) -> MutexGuard<'_, Backlog> {
        self.backlog.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn is_full(&self) -> bool {
        let backlog = self.backlog();
        backlog.ahead.len() + backlog.behind.len() >= MOST_WAITING
    }

    /// Returns whether a frame may be sent. If so, the stream does not end before [`Wire::send`].
    pub fn claim(&self) -> bool {
        let mut backlog = self.backlog();
        backlog.is_claimed = backlog.stage == Stage::Open;
        backlog.is_claimed
    }

    /// Sends a frame, and returns whether all has been written. If not, or after an error, [`Wire::flush`] must
    /// follow.
    pub fn send(&self, mut frame: &[u8]) -> bool {
        let mut backlog = self.backlog();
        backlog.is_claimed = false;
        if backlog.is_empty() {
            let written = send(&self.socket, frame, SendFlags::NOSIGNAL);
            frame = &frame[backlog.count(written)..];
            if frame.is_empty() {
                return true;
            }
        }
        match (backlog.error, backlog.piece) {
            (Some(_), _) => {}
            (None, Some(_)) => backlog.behind.extend(frame),
            (None, None) => backlog.ahead.extend(frame),
        }
        false
    }

    /// Queues exposed memory that the peer has requested, unless the stream is ending. [`Wire::flush`] must follow.
    pub fn queue(&self, data: Region) {
        let mut backlog = self.backlog();
        if backlog.stage != Stage::Open {
            return;
        }
        if backlog.pipe.is_none() && data.len() >= LEND_FROM {
            backlog.pipe = SplicePipe::open();
        }
        backlog.regions.push_back(Exposed(data));
    }

    /// Writes about a piece at most, and returns whether nothing is left.
    pub fn flush(&self) -> Result<bool, Errno> {
        let mut backlog = self.backlog();
        let mut written = 0;
        while backlog.error.is_none() && !backlog.is_empty() && written < LONGEST_PIECE {
            match backlog.write(&self.socket) {
                0 => break,
                count => written += count,
            }
        }
        backlog.error.map_or(Ok(backlog.is_empty()), Err)
    }

    /// Marks the backlog as the connection manager's too. Returns whether the manager has yet to be told.
    pub fn hand_to_manager(&self) -> bool {
        !std::mem::replace(&mut self.backlog().is_with_manager, true)
    }

    pub fn writes(&self) -> u64 {
        self.backlog().writes
    }
}

impl AsFd for Wire {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl PendingWrites for Wire {
    /// Writes on the rank's behalf, unless the rank is writing itself.
    fn write_pending(&self) -> bool {
        let Ok(mut backlog) = self.backlog.try_lock() else { return true };
        while backlog.has_frames() && backlog.write(&self.socket) > 0 {}
        backlog.is_with_manager = backlog.has_frames();
        backlog.is_with_manager
    }

    fn part(&self) {
        let mut backlog = self.backlog();
        if backlog.stage == Stage::Open {
            backlog.stage = Stage::Parting;
        }
    }
}

impl Backlog {
    fn is_empty(&self) -> bool {
        self.ahead.is_empty() && self.regions.is_empty() && !self.owes_end()
    }

    fn owes_end(&self) -> bool {
        matches!(self.stage, Stage::Parting | Stage::Ending)
    }

    fn has_frames(&self) -> bool {
        self.error.is_none() && (!self.ahead.is_empty() || !self.behind.is_empty() || self.owes_end())
    }

    fn count(&mut self, written: Result<usize, Errno>) -> usize {
        match written {
            Ok(_) => self.writes += 1,
            Err(Errno::AGAIN | Errno::INTR) => {}
            Err(error) => self.error = Some(error),
        }
        written.unwrap_or(0)
    }

    fn write(&mut self, socket: &TcpStream) -> usize {
        if self.stage == Stage::Parting
            && !self.is_claimed
            && self.ahead.is_empty()
            && self.regions.is_empty()
        {
            self.ahead.extend(Header::new(Kind::Part, 0).encode());
            self.stage = Stage::Ending;
        }
        let mut data: &[u8] = &[];
        if let Some(Exposed(region)) = self.regions.front() {
            let len = *self.piece.get_or_insert_with(|| {
                let len = region.len().min(LONGEST_PIECE);
                self.ahead.extend(Header::new(Kind::Piece, len).encode());
                len
            });
            // SAFETY: the region stays exposed until the peer has received all of it.
            data = unsafe { region.first(len).bytes() };
        }
        let written = self.lend(socket, data).unwrap_or_else(|| {
            // With a pipe, the data follows in the next write.
            let (data, flags) = match self.pipe {
                Some(_) if !data.is_empty() => (&[][..], SendFlags::NOSIGNAL | SendFlags::MORE),
                _ => (data, SendFlags::NOSIGNAL),
            };
            let (first, second) = self.ahead.as_slices();
            sendmsg(
                socket,
                &[first, second, data].map(IoSlice::new),
                &mut SendAncillaryBuffer::default(),
                flags,
            )
        });
        let count = self.count(written);

        let of_frames = count.min(self.ahead.len());
        self.ahead.drain(..of_frames);
        if self.ahead.is_empty() {
            self.advance_piece(count - of_frames);
            if self.stage == Stage::Ending {
                self.stage = Stage::Ended;
                // This rouses the peer's connection manager. A socket that refuses it has been reset.
                let _ = socket.shutdown(Shutdown::Write);
            }
        }
        count
    }

    fn lend(&mut self, socket: &TcpStream, data: &[u8]) -> Option<Result<usize, Errno>> {
        let pipe = self.pipe.as_mut().filter(|_| self.ahead.is_empty())?;
        let sent = pipe.send(socket, data);
        if sent.is_none() {
            self.pipe = None;
        }
        sent
    }

    fn advance_piece(&mut self, count: usize) {
        let (Some(piece), Some(Exposed(region))) = (self.piece, self.regions.front_mut()) else {
            // An idle connection holds no buffer.
            (self.ahead, self.behind) = Default::default();
            return;
        };
        *region = region.after(count);
        self.piece = Some(piece - count).filter(|left| *left > 0);
        if self.piece.is_none() {
            if region.is_empty() {
                self.regions.pop_front();
                if self.regions.is_empty() {
                    self.pipe = None;
                }
            }
            std::mem::swap(&mut self.ahead, &mut self.behind);
        }
    }
}
