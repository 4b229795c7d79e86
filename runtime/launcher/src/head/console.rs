//! The head's output. It has a thread, so a slow reader never delays the job's control.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, IsTerminal};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FileType, fstat};
use rustix::stdio::stdin;

use super::Event;
use super::sinks::Sinks;
use crate::protocol::{OUTPUT_WINDOW, Stream};

/// The most bytes of an unfinished line that are held back. A longer line is written in pieces.
const LONGEST_HELD: usize = 1 << 20;
const PROMPT_DELAY_AT_TERMINAL: Duration = Duration::from_millis(100);
const PROMPT_DELAY_AT_PIPE: Duration = Duration::from_secs(1);

/// What the console's thread is asked to write.
pub enum Print {
    Output {
        host: usize,
        rank: u32,
        stream: Stream,
        bytes: Vec<u8>,
    },
    /// A line for standard error that is not a rank's.
    Line(String),
    /// Write what is held and this line, if any, and answer [`Event::Flushed`].
    Last(Option<String>),
}

/// Writes the ranks' output in whole lines.
pub struct Console {
    sinks: Sinks,
    /// Whether the job has one rank. With nobody to interleave with, nothing is held back.
    single_rank: bool,
    /// The one rank whose unfinished line may be a prompt.
    input_rank: Option<u32>,
    prompt_since: Option<Instant>,
    held: BTreeMap<(u32, Stream), Vec<u8>>,
    failed: [bool; 2],
    events: Sender<Event>,
}

impl Console {
    pub fn new(sinks: Sinks, ranks: usize, input_rank: Option<u32>, events: Sender<Event>) -> Console {
        Console {
            sinks,
            single_rank: ranks == 1,
            input_rank,
            prompt_since: None,
            held: BTreeMap::new(),
            failed: [false; 2],
            events,
        }
    }

    /// Writes until the head drops its sender.
    pub fn run(mut self, prints: Receiver<Print>) {
        let at_terminal = io::stdout().is_terminal();
        let delay = if at_terminal { PROMPT_DELAY_AT_TERMINAL } else { PROMPT_DELAY_AT_PIPE };
        let mut written = HashMap::<usize, usize>::new();
        loop {
            let wait = self.prompt_since.map_or(Duration::MAX, |since| delay.saturating_sub(since.elapsed()));
            match prints.recv_timeout(wait) {
                Ok(Print::Output { host, rank, stream, bytes }) => {
                    self.take(rank, stream, &bytes);
                    let total = written.entry(host).or_default();
                    *total += bytes.len();
                    if *total >= OUTPUT_WINDOW / 4 {
                        let _ = self.events.send(Event::Written { host, bytes: std::mem::take(total) });
                    }
                }
                Ok(Print::Line(line)) => self.write(None, Stream::Error, format!("{line}\n").as_bytes()),
                Ok(Print::Last(line)) => {
                    self.release(|_| true);
                    if let Some(line) = line {
                        self.write(None, Stream::Error, format!("{line}\n").as_bytes());
                    }
                    let _ = self.events.send(Event::Flushed);
                }
                Err(RecvTimeoutError::Timeout) => {
                    let input_rank = self.input_rank.filter(|_| at_terminal || input_may_come());
                    self.release(|rank| Some(rank) == input_rank);
                    self.prompt_since = None;
                }
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    fn take(&mut self, rank: u32, stream: Stream, bytes: &[u8]) {
        let mut text = self.held.remove(&(rank, stream)).unwrap_or_default();
        let whole = if self.single_rank || bytes.is_empty() || text.len() + bytes.len() > LONGEST_HELD {
            text.len() + bytes.len()
        } else {
            bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| text.len() + end + 1)
        };
        text.extend_from_slice(bytes);
        self.write(Some(rank), stream, &text[..whole]);
        text.drain(..whole);
        if Some(rank) == self.input_rank && (whole > 0 || self.prompt_since.is_none()) {
            self.prompt_since = Some(Instant::now());
        }
        if !text.is_empty() {
            self.held.insert((rank, stream), text);
        }
    }

    /// Writes the unfinished lines of the chosen ranks.
    fn release(&mut self, chosen: impl Fn(u32) -> bool) {
        for ((rank, stream), text) in
            self.held.extract_if(.., |(rank, _), _| chosen(*rank)).collect::<Vec<_>>()
        {
            self.write(Some(rank), stream, &text);
        }
    }

    fn write(&mut self, rank: Option<u32>, stream: Stream, text: &[u8]) {
        // Standard error may still take the exit reason when a rank's file has failed.
        if text.is_empty() || self.failed[stream as usize] && rank.is_some() {
            return;
        }
        if let Err(error) = self.sinks.write(rank, stream, text)
            && !std::mem::replace(&mut self.failed[stream as usize], true)
        {
            let _ = self.events.send(Event::OutputFailed(error));
        }
    }
}

/// Whether someone may be waiting for a prompt before writing to standard input.
fn input_may_come() -> bool {
    let kind = fstat(stdin()).map(|file| FileType::from_raw_mode(file.st_mode));
    let mut input = [PollFd::from_borrowed_fd(stdin(), PollFlags::IN)];
    let is_stream = matches!(kind, Ok(FileType::Fifo | FileType::Socket)) || io::stdin().is_terminal();
    is_stream && poll(&mut input, Some(&Timespec::default())) == Ok(0)
}
