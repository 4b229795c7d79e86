//! The rank's end of a PMI-1 connection. Slurm reads one request at a time, so each waits for its answer.
//! Only a barrier may be left pending.

mod sessions;

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{SendFlags, send};

use crate::backend::{Backend, World};
use crate::wire::{LONGEST_LINE, Message, excerpt, from_hex, malformed, to_hex};
use crate::{Error, NameAnswer, NameRequest, Presence, Result, descriptors, mapping, names};

/// The most bytes in a request. Hydra and Slurm read one into a buffer of 1,024.
const LONGEST_REQUEST: usize = 1000;

pub struct Connection {
    socket: BorrowedFd<'static>,
    rank: u32,
    store: String,
    longest_value: usize,
    answer: Vec<u8>,
    /// The bytes that have come after the last answer.
    unread: Vec<u8>,
    descriptors: Vec<OwnedFd>,
    is_in_barrier: bool,
    /// Whether the launcher kept memory for sessions when the last barrier ended.
    has_host_memory: bool,
    /// Whether the launcher is Weft's, which offers more than PMI-1.
    pub is_to_weft: bool,
}

impl Connection {
    /// Greets the launcher, and learns the job from it.
    pub fn open(socket: BorrowedFd<'static>, rank: u32, size: u32) -> Result<(Self, World)> {
        let mut connection = Connection {
            socket,
            rank,
            store: String::new(),
            longest_value: 0,
            answer: Vec::new(),
            unread: Vec::new(),
            descriptors: Vec::new(),
            is_in_barrier: false,
            has_host_memory: false,
            is_to_weft: false,
        };
        connection.call("cmd=init pmi_version=1 pmi_subversion=1", "response_to_init")?;

        // Weft's launcher puts every fact into its greeting, which saves five round trips.
        let greeting = connection.answer.clone();
        let greeting = Message::parse(&greeting)?;
        connection.is_to_weft = greeting.field(mapping::KEY).is_some();
        connection.store = connection.fact(greeting, "kvsname", "my_kvsname")?;
        connection.longest_value = connection.fact(greeting, "vallen_max", "maxes")?;
        let app_number: i64 = connection.fact(greeting, "appnum", "appnum")?;
        let universe_size: i64 = connection.fact(greeting, "size", "universe_size")?;
        let placement = match greeting.field(mapping::KEY) {
            Some("") => String::from_utf8(connection.fetch_in_parts("mapping")?).ok(),
            Some(text) => Some(text.into()),
            None => connection.get_word(mapping::KEY)?,
        };
        let world = World {
            name: connection.store.clone(),
            parent_port: greeting.field("parent").and_then(from_hex),
            rank,
            size,
            app_number: app_number.try_into().ok(),
            universe_size: universe_size.try_into().unwrap_or(size),
            hosts: placement.and_then(|text| mapping::parse(&text, size)).unwrap_or_default(),
        };
        Ok((connection, world))
    }

    /// Takes back a finalize, which only Weft's launcher allows.
    pub fn resume(&mut self) -> Result<()> {
        self.call("cmd=resume", "resume_result").map(drop)
    }

    /// Fetches something that may be too long for one answer. Any launcher but Weft's has nothing.
    pub fn fetch_in_parts(&mut self, topic: &str) -> Result<Vec<u8>> {
        let mut whole = Vec::new();
        while self.is_to_weft {
            let answer = self.call(&format!("cmd=get_{topic} from={}", whole.len()), topic)?;
            match answer.field("part").and_then(from_hex) {
                Some(part) if part.is_empty() => break,
                Some(part) => whole.extend(part),
                None => return Err(malformed(&self.answer)),
            }
        }
        Ok(whole)
    }

    /// Tells Weft's launcher that an abort is coming. An exit handler, such as a sanitizer's, may end the process
    /// before it is sent.
    pub fn foretell_abort(&mut self, status: i32) {
        if self.is_to_weft {
            // A launcher that cannot be told has gone.
            let _ = self.send(&format!("cmd=will_abort exitcode={status}"));
        }
    }

    pub fn ask_names(&mut self, request: &NameRequest) -> Result<NameAnswer> {
        let line = request.line();
        if line.len() > LONGEST_REQUEST && !self.is_to_weft {
            return Err(Error::LongPort);
        }
        // Slurm would replace the port of a name that is taken.
        if let NameRequest::Publish { service, .. } = request
            && !self.is_to_weft
            && self.ask_names(&NameRequest::Lookup { service: service.clone() })?.is_some()
        {
            return Ok(None);
        }
        self.ask(&line, request.answer_command()).map(names::read_answer)
    }

    fn fact<T: std::str::FromStr>(&mut self, greeting: Message, field: &str, topic: &str) -> Result<T> {
        greeting.required(field).or_else(|_| self.call(&format!("cmd=get_{topic}"), topic)?.required(field))
    }

    fn get_word(&mut self, key: &str) -> Result<Option<String>> {
        let answer = self.ask(&format!("cmd=get kvsname={} key={key}", self.store), "get_result")?;
        answer.succeeded().then(|| answer.required("value")).transpose()
    }

    fn call(&mut self, request: &str, expected: &str) -> Result<Message<'_>> {
        if !self.ask(request, expected)?.succeeded() {
            return Err(self.refusal(request));
        }
        Message::parse(&self.answer)
    }

    fn ask(&mut self, request: &str, expected: &str) -> Result<Message<'_>> {
        self.send(request)?;
        self.receive()?;
        if self.note_barrier_out()? {
            self.receive()?;
        }
        let answer = Message::parse(&self.answer)?;
        if answer.command == expected { Ok(answer) } else { Err(self.refusal(request)) }
    }

    /// Describes an answer that was not expected. It names only the command, since the rest of a request may hold the
    /// job's secret.
    fn refusal(&self, request: &str) -> Error {
        let answer = excerpt(&self.answer);
        Error::Refused { request: request.split(' ').next().unwrap_or_default().into(), answer }
    }

    fn send(&self, request: &str) -> io::Result<()> {
        if self.is_in_barrier && !self.is_to_weft {
            self.let_launcher_read();
        }
        let line = format!("{request}\n");
        let mut rest = line.as_bytes();
        while !rest.is_empty() {
            rest = &rest
                [when_ready(self.socket, PollFlags::OUT, || send(self.socket, rest, SendFlags::NOSIGNAL))?..];
        }
        Ok(())
    }

    /// Takes the next line into `answer`.
    fn receive(&mut self) -> Result<()> {
        let mut piece = [0; 2048];
        let mut end = self.unread.iter().position(|byte| *byte == b'\n');
        while end.is_none() {
            let socket = self.socket;
            let passed = &mut self.descriptors;
            match when_ready(socket, PollFlags::IN, || descriptors::receive(socket, &mut piece, passed))? {
                0 => return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "it has ended").into()),
                _ if self.unread.len() > LONGEST_LINE => return Err(malformed(&self.unread)),
                count => {
                    end = piece[..count]
                        .iter()
                        .position(|byte| *byte == b'\n')
                        .map(|it| self.unread.len() + it);
                    self.unread.extend_from_slice(&piece[..count]);
                }
            }
        }
        self.answer = self.unread.drain(..end.map_or(0, |end| end + 1)).collect();
        Ok(())
    }
}

/// Repeats a transfer until the socket is ready for it, since the launcher decides whether the socket blocks.
fn when_ready(
    socket: BorrowedFd,
    ready: PollFlags,
    mut transfer: impl FnMut() -> Result<usize, Errno>,
) -> io::Result<usize> {
    loop {
        match retry_on_intr(&mut transfer) {
            Err(Errno::AGAIN) => retry_on_intr(|| poll(&mut [PollFd::new(&socket, ready)], None))?,
            result => return Ok(result?),
        };
    }
}

/// A value is stored as numbered parts, each starting with `+` if another follows and `.` if not.
impl Backend for Connection {
    fn put(&mut self, key: &str, value: &[u8]) -> Result<()> {
        let mut rest = value;
        for part in 0.. {
            let head = format!("cmd=put kvsname={} key={}-{part}-{key} value=", self.store, self.rank);
            let room = self.longest_value.min(LONGEST_REQUEST.saturating_sub(head.len()));
            let (now, later) = rest.split_at(rest.len().min((room.saturating_sub(2) / 2).max(1)));
            let mark = if later.is_empty() { '.' } else { '+' };
            self.call(&format!("{head}{mark}{}", to_hex(now)), "put_result")?;
            if later.is_empty() {
                break;
            }
            rest = later;
        }
        Ok(())
    }

    fn get(&mut self, rank: u32, key: &str) -> Result<Option<Vec<u8>>> {
        let mut value = Vec::new();
        for part in 0.. {
            let Some(word) = self.get_word(&format!("{rank}-{part}-{key}"))? else { return Ok(None) };
            let bytes = word.strip_prefix(['+', '.']).and_then(from_hex);
            value.extend(bytes.ok_or_else(|| malformed(&self.answer))?);
            if word.starts_with('.') {
                break;
            }
        }
        Ok(Some(value))
    }

    fn barrier(&mut self) -> Result<()> {
        self.enter_barrier()?;
        self.receive_barrier_out()
    }

    fn enter_barrier(&mut self) -> Result<()> {
        self.send("cmd=barrier_in")?;
        self.is_in_barrier = true;
        Ok(())
    }

    fn has_left_barrier(&mut self) -> Result<bool> {
        if self.is_in_barrier && self.has_news() {
            self.receive_barrier_out()?;
        }
        Ok(!self.is_in_barrier)
    }

    fn commit(&mut self, round: u32) -> Result<bool> {
        if self.is_to_weft {
            self.call(&format!("cmd=commit rank={} round={round}", self.rank), "commit_result")?;
        }
        Ok(self.is_to_weft)
    }

    fn find(&mut self, rank: u32, round: u32) -> Result<Presence> {
        if !self.is_to_weft {
            return Ok(Presence::Awaited);
        }
        self.call(&format!("cmd=find rank={rank} round={round}"), "find_result")?;
        Presence::of_answer(&self.answer)
    }

    fn lifeline(&self) -> Option<BorrowedFd<'_>> {
        Some(self.socket)
    }

    fn abort(&mut self, status: i32) {
        // The process exits with this status next, which tells a launcher that missed the message.
        let _ = self.send(&format!("cmd=abort exitcode={status}"));
    }

    fn finalize(&mut self) -> Result<()> {
        if !self.has_left_barrier()? {
            return self.finalize_after_barrier();
        }
        self.call("cmd=finalize", "finalize_ack").map(drop)
    }
}
