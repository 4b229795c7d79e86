//! Feeds standard input to its ranks. It holds each byte until a job's only reader has read it, so that a
//! checkpoint can save the rest.

use std::collections::{HashSet, VecDeque};
use std::fs::{self, File};
use std::io::{self, IsTerminal, Seek, SeekFrom};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::stdio::stdin;
use weft_checkpoint::{Input, Rest};
use weft_settings::limits::explain;

use super::{Event, Head, start_thread};
use crate::links;
use crate::protocol::Order;

const PIECE: usize = 64 << 10;
/// How far a checkpoint reads a pipe ahead of the rank, in the hope of reaching the end.
const MOST_AHEAD: usize = 64 << 20;
/// How far it reads ahead in a file. A restart opens a longer file again.
const MOST_AHEAD_IN_FILE: usize = 1 << 20;
/// Reading ahead stops when the writer pauses for the first of these, or after the second.
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_READ_AHEAD: Duration = Duration::from_secs(2);

/// The head's standard input on its way to the ranks, one piece at a time.
pub struct Feed {
    /// What has been read from the source, and perhaps not by the rank.
    held: VecDeque<u8>,
    /// How many bytes the rank is known to have read, and how many of those held have been sent.
    read_by_rank: u64,
    sent: usize,
    rest: Rest,
    /// The hosts that have yet to take the last piece. None answers the empty one at the end.
    awaited: HashSet<usize>,
    /// The permits for the reader thread, which reads one piece for each.
    permits: Sender<()>,
    is_reading: bool,
    last_arrival: Instant,
    reads_ahead_since: Option<Instant>,
}

impl Head {
    pub(super) fn take_input(&mut self, bytes: Vec<u8>) {
        if let Some(feed) = &mut self.feed {
            feed.add(bytes);
        }
    }

    /// Notes that a host needs no more time for the last piece.
    pub(super) fn note_input_taken(&mut self, host: usize) {
        if let Some(feed) = &mut self.feed {
            feed.awaited.remove(&host);
        }
    }

    /// Notes how many bytes the input rank has read in all.
    pub(super) fn note_input_read(&mut self, total: u64) {
        if let Some(feed) = &mut self.feed {
            feed.note_read(total);
        }
    }

    /// Sends the next piece if the hosts have taken the last.
    pub(super) fn feed_input(&mut self) {
        let Some((feed, rank)) = self.feed.as_mut().zip(self.job.input_rank) else { return };
        if self.job.streams.readers.is_some() {
            let running = (0..self.hosts.len()).filter(|&host| !self.hosts[host].is_over);
            if let Some(piece) = feed.advance(running) {
                feed.note_read(u64::MAX);
                self.tell_all(Order::Input(piece));
            }
            return;
        }
        let host = self.job.host_of_rank[rank as usize] as usize;
        // srun copies a piece to every host. Pieces that piled up for a stopped one would cut off the others.
        let shared = self.links.to(host).filter(|link| link.is_shared());
        let agents = shared.map_or(std::slice::from_ref(&host), |link| &link.hosts);
        match feed.advance(agents.iter().copied()).map(Order::Input) {
            Some(piece) if shared.is_some() => self.links.send_towards(host, &links::encode(&piece)),
            Some(piece) => self.tell(host, piece),
            None => {}
        }
    }
}

impl Feed {
    /// Starts the reader thread. A restarted job goes on from what was `saved`.
    pub fn start(saved: Option<Input>, events: Sender<Event>) -> io::Result<Feed> {
        let is_restart = saved.is_some();
        let Input { unread, rest } = saved.unwrap_or_else(|| Input { unread: Vec::new(), rest: own_input() });
        let file = match &rest {
            Rest::File { path, offset, .. } if is_restart => {
                Some(reopen(path, *offset).map_err(|error| {
                    let path = path.display();
                    let error = explain(&error);
                    io::Error::other(format!(
                        "cannot go on reading {path}, its standard input: {error}; restore it"
                    ))
                })?)
            }
            _ => None,
        };
        let (permits, granted) = channel();
        start_thread(move || read_pieces(file.as_ref().map_or(stdin(), File::as_fd), &granted, &events))?;
        Ok(Feed {
            held: unread.into(),
            read_by_rank: 0,
            sent: 0,
            rest,
            awaited: HashSet::new(),
            permits,
            is_reading: false,
            last_arrival: Instant::now(),
            reads_ahead_since: None,
        })
    }

    /// Holds what the thread has read. No bytes mean the end.
    fn add(&mut self, bytes: Vec<u8>) {
        self.is_reading = false;
        self.last_arrival = Instant::now();
        match &mut self.rest {
            rest if bytes.is_empty() => *rest = Rest::Nothing,
            Rest::File { offset, .. } | Rest::Stream { offset } => {
                *offset = offset.saturating_add(bytes.len() as u64)
            }
            Rest::Nothing | Rest::Terminal => {}
        }
        self.held.extend(bytes);
    }

    fn note_read(&mut self, total: u64) {
        let count = total.saturating_sub(self.read_by_rank).min(self.sent as u64);
        self.held.drain(..count as usize);
        self.sent -= count as usize;
        self.read_by_rank += count;
    }

    /// Has more read if it is wanted, and returns the piece to send now, if any.
    fn advance(&mut self, agents: impl Iterator<Item = usize>) -> Option<Vec<u8>> {
        let unsent = self.held.len() - self.sent;
        let has_ended = self.rest == Rest::Nothing;
        let is_wanted = unsent == 0 && self.awaited.is_empty()
            || self.reads_ahead_until().is_some_and(|until| Instant::now() < until);
        if is_wanted && !has_ended && !self.is_reading {
            self.is_reading = self.permits.send(()).is_ok();
        }
        if !self.awaited.is_empty() || unsent == 0 && !has_ended {
            return None;
        }
        let piece = Vec::from_iter(self.held.range(self.sent..).take(PIECE).copied());
        self.sent += piece.len();
        self.awaited = agents.collect();
        Some(piece)
    }

    /// Starts reading ahead of the rank. A pipe's bytes cannot be had again later, so a checkpoint takes what it can.
    pub fn read_ahead(&mut self) {
        self.last_arrival = Instant::now();
        self.reads_ahead_since = Some(self.last_arrival);
    }

    /// Returns when reading ahead will be given up, if it is under way. The time may have passed.
    pub fn reads_ahead_until(&self) -> Option<Instant> {
        let until = (self.reads_ahead_since? + LONGEST_READ_AHEAD).min(self.last_arrival + LONGEST_PAUSE);
        let most = match self.rest {
            Rest::Stream { .. } => MOST_AHEAD,
            Rest::File { .. } => MOST_AHEAD_IN_FILE,
            Rest::Nothing | Rest::Terminal => 0,
        };
        (self.held.len() < most).then_some(until)
    }

    /// Returns the input for a checkpoint. The rank must be stopped, and its agent must have said how much it has read.
    pub fn save(&mut self) -> Input {
        self.reads_ahead_since = None;
        Input { unread: self.held.clone().into(), rest: self.rest.clone() }
    }
}

/// Returns what the user must know before a job goes on from this input.
pub fn warning(saved: &Input) -> Option<String> {
    match &saved.rest {
        Rest::Stream { offset } => Some(format!(
            "the job's standard input had not ended at the checkpoint, which has its first {offset} bytes; what \
             followed them must come from this mpiexec's standard input"
        )),
        Rest::File { path, modified, .. } if fs::metadata(path).is_ok_and(|now| now.mtime() != *modified) => {
            Some(format!("{}, the job's standard input, has changed since the job began", path.display()))
        }
        _ => None,
    }
}

fn own_input() -> Rest {
    let as_file = || {
        let path = fs::read_link("/proc/self/fd/0").ok()?;
        let facts = fs::metadata("/proc/self/fd/0").ok().filter(|it| it.is_file() && it.nlink() > 0)?;
        Some(Rest::File {
            path: path.into(),
            offset: rustix::fs::tell(stdin()).ok()?,
            modified: facts.mtime(),
        })
    };
    if io::stdin().is_terminal() { Rest::Terminal } else { as_file().unwrap_or(Rest::Stream { offset: 0 }) }
}

fn reopen(path: &std::ffi::OsStr, offset: u64) -> io::Result<File> {
    let mut file = File::open(path)?;
    if file.metadata()?.len() < offset {
        return Err(io::Error::other(format!("it no longer has the {offset} bytes that were read")));
    }
    file.seek(SeekFrom::Start(offset))?;
    Ok(file)
}

fn read_pieces(source: BorrowedFd, permits: &Receiver<()>, events: &Sender<Event>) {
    let mut bytes = vec![0; PIECE];
    for () in permits {
        let count = loop {
            let _ = poll(&mut [PollFd::new(&source, PollFlags::IN)], None);
            match rustix::io::read(source, &mut bytes[..]) {
                Err(Errno::AGAIN | Errno::INTR) => {}
                // The job is in the background, and nothing announces its return to the foreground.
                Err(Errno::IO) if source.is_terminal() => std::thread::sleep(Duration::from_millis(200)),
                result => break result.unwrap_or(0),
            }
        };
        let _ = events.send(Event::Input(bytes[..count].into()));
    }
}
