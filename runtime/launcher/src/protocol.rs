//! What the head and the proxies say to each other.
//!
//! A message is its length in four bytes, then its fields. One `srun` carries every host's link: it copies its
//! input to all of them, so each [`Order`] must be harmless to hosts that it is not meant for, and it merges
//! their output by lines, so a remote proxy wraps its bytes in short lines that carry its name. Lines without
//! the mark, such as a login script's, are only text. Orders for a remote proxy travel in short frames, between
//! which a [standby](crate::standby) may put empty ones. A relay takes orders and writes lines as a proxy does, but its
//! messages are [`News`] of many hosts.

use std::ffi::OsString;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use weft_debugger::survey::Survey;
use weft_pmi::Entry;

use crate::Result;
use crate::checkpoints::{Progress, Step};
use crate::excerpt::Excerpt;
use crate::session_state::SessionUpdate;
use crate::tree::Tree;

/// A proxy stops reading its ranks' output while this many bytes of it wait to be written.
pub const OUTPUT_WINDOW: usize = 256 << 10;
const LONGEST_MESSAGE: usize = 1 << 30;
const MARK: &str = "\u{1e}weft ";
/// How many bytes one line carries. With the mark and a host name it stays under the 1,024 at which Slurm splits a
/// line.
const BYTES_PER_LINE: usize = 540;
/// How many bytes one frame carries. With its lengths it stays under `PIPE_BUF`.
const BYTES_PER_FRAME: usize = 4000;

/// A message from the head to proxies.
#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    /// Be the relay of this tree, and start your own host's proxy if you have one. Only a first order can say so.
    Relay {
        own_host: Option<usize>,
        tree: Tree,
        host_timeout: Option<Duration>,
    },
    Start(Box<Excerpt>),
    /// An order for this host alone.
    For(usize, Box<Order>),
    /// Every host has entered the barrier, so what was looked up before may have changed.
    BarrierOver,
    /// The answer to a [`Report::Lookup`]: the key's entry and the others of its owner, or none.
    Found {
        key: String,
        entries: Vec<Entry>,
    },
    /// Answer with [`Report::Confirmed`], to show that all earlier orders have been read.
    Confirm,
    /// The answer to a rank's [`Report::Names`].
    Answer {
        rank: u32,
        line: String,
    },
    /// The answer to a host's [`Report::Subscribe`], which is sent again at each change.
    SessionState(SessionUpdate),
    /// The next piece of standard input. An empty one is the end.
    Input(Vec<u8>),
    /// So many more bytes of this host's output have left the [`OUTPUT_WINDOW`].
    OutputWritten(usize),
    Signal(i32),
    /// Stop the ranks until the next signal.
    Suspend,
    /// Send this signal, and KILL after the grace period.
    End(i32),
    Ping,
    /// Watch the ranks for a moment.
    Survey,
    /// The answer to a host's [`Report::Asked`].
    Surveyed(Survey),
    Checkpoint(Step),
    /// Nothing more is expected of these hosts, so a relay need not keep its links to them.
    GiveUp(Vec<usize>),
    /// Every host is done.
    Dismiss,
}

/// A message from a proxy to the head.
#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    /// A rank has written these bytes. None mean that the stream ended in the middle of a line.
    Output {
        rank: u32,
        stream: Stream,
        bytes: Vec<u8>,
    },
    /// The host is ready for the next piece of input.
    InputTaken,
    /// How many bytes the input rank has read since it started or resumed.
    InputRead(u64),
    /// All of the host's ranks have been started.
    Started(Vec<Started>),
    Survey(Survey),
    /// `weft inspect` has asked for a survey on this host.
    Asked,
    /// The first of a host's ranks has entered the barrier.
    Waiting {
        rank: u32,
    },
    /// All of the host's ranks have entered the barrier, and have put these entries.
    Barrier(Vec<Entry>),
    /// One of the host's ranks needs the value of this key.
    Lookup(String),
    Confirmed,
    /// One of the host's ranks has committed, left, or started another program.
    SessionState(SessionUpdate),
    /// One of the host's ranks needs the session state of this rank.
    Subscribe {
        rank: u32,
    },
    /// A request to the name service.
    Names {
        rank: u32,
        line: String,
    },
    Aborted {
        rank: u32,
        code: i32,
    },
    Ended(Ending),
    /// The answer to a step of a checkpoint or restart.
    Checkpoint(Result<Progress>),
    /// A rank has asked for a checkpoint.
    CheckpointWanted,
    Notice(String),
    /// A notice that other hosts may send too. Of all those on one topic, the first is printed.
    NoticeOnce {
        topic: String,
        text: String,
    },
    Failed {
        status: u8,
        reason: String,
    },
    Suspended,
    Alive,
    /// No process of the job is left on the host.
    Done,
}

/// What a link tells of the hosts behind it, and a relay passes up. Hosts go by their numbers.
#[derive(Debug, Serialize, Deserialize)]
pub enum News {
    Report(usize, Report),
    /// These hosts are out of reach, for this reason.
    Lost(Vec<usize>, String),
    /// These hosts are alive as far as is known, but their agent or relay is stopped.
    Stopped(Vec<usize>),
    /// The command that led to these hosts has ended.
    Closed(Vec<usize>),
    /// A relay has started no proxy on these hosts, and will not. `why` is about the first.
    Unreached {
        hosts: Vec<usize>,
        why: String,
    },
    /// A line of text that is no message, such as a login script's.
    Stray(String),
}

/// What a line with the mark says of its sender.
#[derive(Debug, PartialEq)]
pub enum Line {
    /// It has started, and takes orders.
    Ready,
    /// It is stopped. This is its standby's heartbeat.
    Stopped,
    /// Its agent has gone.
    Gone,
    Bytes(Vec<u8>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Stream {
    Out,
    Error,
}

/// How far a rank has come with MPI, as its PMI requests show.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Stage {
    Started,
    Initialized,
    Finalized,
    Aborted,
}

/// A rank's process, for debuggers.
#[derive(Debug, Serialize, Deserialize)]
pub struct Started {
    pub rank: u32,
    pub program: OsString,
    pub pid: i32,
}

/// How a rank's process ended.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Ending {
    pub rank: u32,
    pub wait_status: i32,
    pub stage: Stage,
    /// Whether it was still running when the job was told to end.
    pub was_told_to_end: bool,
}

pub fn encode(message: &impl Serialize) -> Vec<u8> {
    let mut bytes = postcard::to_extend(message, vec![0; 4]).expect("every message has a known length");
    let length = bytes.len() as u32 - 4;
    bytes[..4].copy_from_slice(&length.to_le_bytes());
    bytes
}

/// Collects a stream's bytes into messages.
#[derive(Default)]
pub struct Decoder(Vec<u8>);

impl Decoder {
    /// Adds bytes, and returns the messages that they complete.
    pub fn feed<T: DeserializeOwned>(&mut self, bytes: &[u8]) -> Result<Vec<T>> {
        self.0.extend_from_slice(bytes);
        let mut messages = Vec::new();
        let mut rest = &self.0[..];
        while let Some((length, after)) = rest.split_first_chunk() {
            let length = u32::from_le_bytes(*length) as usize;
            if length > LONGEST_MESSAGE {
                return Err(format!("it announced a message of {length} bytes"));
            }
            let Some((body, after)) = after.split_at_checked(length) else { break };
            messages.push(postcard::from_bytes(body).map_err(|_| "it sent a damaged message")?);
            rest = after;
        }
        self.0.drain(..self.0.len() - rest.len());
        Ok(messages)
    }
}

/// Cuts bytes into frames, each of which is a message that holds the next of them.
pub fn frames(bytes: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    bytes.chunks(BYTES_PER_FRAME).map(|part| encode(&part))
}

/// Returns the heartbeat that the head's standby sends.
pub fn empty_frame() -> Vec<u8> {
    encode(&Vec::<u8>::new())
}

/// Writes what a remote proxy or relay says as lines that carry its name. No word here is valid Base64.
pub fn line(name: &str, line: Line) -> String {
    match line {
        Line::Ready => format!("{MARK}{name} ready\n"),
        Line::Stopped => format!("{MARK}{name} stopped\n"),
        // The agent may have gone in the middle of a line.
        Line::Gone => format!("\n{MARK}{name} \n"),
        Line::Bytes(bytes) => {
            let parts = bytes.chunks(BYTES_PER_LINE);
            parts.map(|part| format!("{MARK}{name} {}\n", BASE64_STANDARD.encode(part))).collect()
        }
    }
}

/// Splits a line into stray text and, if it has the mark, its sender's name and what that says.
pub fn unwrap(line: &str) -> (&str, Option<(&str, Line)>) {
    let Some((text, marked)) = line.split_once(MARK) else { return (line.trim_end(), None) };
    let read = |word| match word {
        "ready" => Some(Line::Ready),
        "stopped" => Some(Line::Stopped),
        "" => Some(Line::Gone),
        digits => BASE64_STANDARD.decode(digits).ok().map(Line::Bytes),
    };
    (text, marked.split_once(' ').and_then(|(name, word)| Some((name, read(word.trim_end())?))))
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn an_oversized_length_is_refused_at_once() {
        assert!(Decoder::default().feed::<Report>(&[0xff; 4]).is_err());
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn messages_survive_wrapping_and_stray_text(payloads in vec(vec(any::<u8>(), 0..1500), 0..4), stray in "[ -~]{0,9}") {
            let host = "h".repeat(253);
            let sent: Vec<u8> = payloads.iter().flat_map(encode).collect();
            let mut decoder = Decoder::default();
            let mut received = Vec::<Vec<u8>>::new();
            for line in line(&host, Line::Bytes(sent)).lines() {
                prop_assert!(line.len() < 1024);
                let line = format!("{stray}{line}");
                let (text, Some((name, Line::Bytes(bytes)))) = unwrap(&line) else { panic!() };
                prop_assert_eq!((text, name), (&*stray, &*host));
                received.extend(decoder.feed(&bytes).unwrap());
            }
            prop_assert_eq!(received, payloads);
        }

        #[test]
        fn a_cut_message_is_refused(bytes in vec(any::<u8>(), 1..200), cut in 0..200usize) {
            let whole = encode(&Report::Output { rank: 3, stream: Stream::Out, bytes });
            let body = &whole[4..4 + cut % (whole.len() - 4)];
            let framed = [&(body.len() as u32).to_le_bytes(), body].concat();
            prop_assert!(Decoder::default().feed::<Report>(&framed).is_err());
        }
    }
}
