//! A host's running ranks: their PMI requests, their output and their ends.

use std::collections::HashMap;
use std::io;
use std::os::fd::OwnedFd;

use rustix::io::ioctl_fionbio;
use rustix::process::{WaitOptions, wait};
use weft_pmi::{Entry, LONGEST_LINE, Request, Server};
use weft_topology::allowed_processors;

use super::library::LibraryMonitor;
use super::sessions::Sessions;
use super::spawn::Spawned;
use super::uplink::{Uplink, read_some};
use super::watch::Watch;
use crate::job::Job;
use crate::protocol::{Ending, OUTPUT_WINDOW, Report, Stage, Stream};
use crate::session_state::SessionUpdate;
use crate::{Result, signals};

struct Rank {
    number: u32,
    pid: i32,
    program: u32,
    connection: Option<OwnedFd>,
    request: Vec<u8>,
    stage: Stage,
    was_told_to_end: bool,
    /// The code of an abort that it has begun and not yet sent.
    coming_abort: Option<i32>,
    waiting: bool,
}

struct Output {
    pipe: OwnedFd,
    in_mid_line: bool,
}

/// The ranks that have started on this host, in ascending order.
pub struct Ranks {
    /// A descriptor that is readable when a rank has a request.
    pub requests: Watch,
    /// A descriptor that is readable when a rank has output.
    pub outputs: Watch,
    /// Bytes of output that the head has not yet written.
    pub unwritten: usize,
    pub library_monitor: LibraryMonitor,
    all: Vec<Rank>,
    /// The pipes that are still open. The key is twice the rank's index, plus one for standard error.
    open_outputs: HashMap<usize, Output>,
    running: HashMap<i32, usize>,
    server: Server,
    /// The requests that wait for the head's value of a key, each with its rank's index.
    lookups: HashMap<String, Vec<(usize, Vec<u8>)>>,
    sessions: Sessions,
    expected: usize,
    waiting: usize,
}

impl Ranks {
    pub fn new(job: &Job, expected: usize) -> io::Result<Ranks> {
        let facts =
            weft_pmi::Job { name: &job.name, universe_size: job.universe_size, hosts: &job.host_of_rank };
        // A spawned job gets this job's processors, since the rank that spawns it may be bound to fewer.
        let processors = postcard::to_stdvec(&allowed_processors()).map_err(io::Error::other)?;
        Ok(Ranks {
            requests: Watch::new()?,
            outputs: Watch::new()?,
            unwritten: 0,
            library_monitor: LibraryMonitor::default(),
            all: Vec::new(),
            open_outputs: HashMap::new(),
            running: HashMap::new(),
            server: Server::new(&facts).with_spawn_info(job.parent_port.as_deref(), &processors),
            lookups: HashMap::new(),
            sessions: Sessions::default(),
            expected,
            waiting: 0,
        })
    }

    pub fn started(&self) -> usize {
        self.all.len()
    }

    pub fn any_running(&self) -> bool {
        !self.running.is_empty()
    }

    pub fn any_output_open(&self) -> bool {
        !self.open_outputs.is_empty()
    }

    pub fn add(&mut self, number: u32, program: u32, stage: Stage, spawned: Spawned) -> io::Result<()> {
        let index = self.all.len();
        watch(&self.requests, &spawned.channels.connection, index)?;
        for (key, pipe) in (2 * index..).zip(spawned.channels.outputs) {
            watch(&self.outputs, &pipe, key)?;
            self.open_outputs.insert(key, Output { pipe, in_mid_line: false });
        }
        self.running.insert(spawned.pid, index);
        let connection = Some(spawned.channels.connection);
        let request = Vec::new();
        self.all.push(Rank {
            number,
            pid: spawned.pid,
            program,
            connection,
            request,
            stage,
            was_told_to_end: false,
            coming_abort: None,
            waiting: false,
        });
        Ok(())
    }

    /// Signals the running ranks. Each leads a process group, so this also reaches a program that a script has started.
    pub fn signal(&self, signal: i32) {
        self.running.keys().for_each(|&pid| signals::send(-pid, signal));
    }

    /// Signals the ranks to end. One whose connection has already hung up is dying for a reason of its own.
    pub fn tell_to_end(&mut self, signal: i32) {
        self.all.iter_mut().for_each(|rank| rank.was_told_to_end |= rank.connection.is_some());
        self.signal(signal);
        self.signal(libc::SIGCONT);
    }

    pub fn reap(&mut self, uplink: &mut Uplink, scratch: &mut [u8]) {
        while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
            self.note_end(pid.as_raw_pid(), status.as_raw(), uplink, scratch);
        }
    }

    /// Reports the end of a process, if it is a rank.
    pub fn note_end(&mut self, pid: i32, wait_status: i32, uplink: &mut Uplink, scratch: &mut [u8]) {
        let Some(index) = self.running.remove(&pid) else { return };
        // Its last request may be an abort.
        self.serve(index, uplink, scratch);
        if let Some(code) = self.all[index].coming_abort {
            self.all[index].abort(code, uplink);
        }
        let Rank { number: rank, stage, was_told_to_end, .. } = self.all[index];
        let ending = Ending { rank, wait_status, stage, was_told_to_end };
        self.library_monitor.note_end(ending, uplink);
        uplink.report(Report::Ended(ending));
    }

    pub fn serve_requests(&mut self, uplink: &mut Uplink, scratch: &mut [u8]) {
        for index in self.requests.ready() {
            self.serve(index, uplink, scratch);
        }
    }

    fn serve(&mut self, index: usize, uplink: &mut Uplink, scratch: &mut [u8]) {
        let Some(connection) = &self.all[index].connection else { return };
        let outcome = read_some(connection, scratch).map(|bytes| self.take_bytes(index, bytes, uplink));
        match outcome {
            Some(Ok(())) => {}
            Some(Err(problem)) => self.all[index].refuse(&problem, uplink),
            None => self.all[index].connection = None,
        }
    }

    fn take_bytes(&mut self, index: usize, bytes: &[u8], uplink: &mut Uplink) -> Result<()> {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            let rank = &mut self.all[index];
            rank.request.extend_from_slice(piece);
            if rank.request.len() > LONGEST_LINE {
                return Err("the request is too long".into());
            } else if !piece.ends_with(b"\n") {
                break;
            }
            let line = std::mem::take(&mut rank.request);
            if !self.library_monitor.take_line(rank.number, rank.pid, &line, uplink) {
                self.answer(index, line, uplink)?;
            }
        }
        Ok(())
    }

    fn answer(&mut self, index: usize, line: Vec<u8>, uplink: &mut Uplink) -> Result<()> {
        let rank = &mut self.all[index];
        match self.server.handle(&line, rank.program).map_err(|error| error.to_string())? {
            Request::Init(answer) => {
                self.sessions.note_start(rank.number, uplink);
                rank.reply(Stage::Initialized, &answer);
            }
            Request::Resume(answer) => rank.reply(Stage::Initialized, &answer),
            Request::Query(answer) => rank.reply(rank.stage, &answer),
            Request::Lookup(key) => {
                let waiting = self.lookups.entry(key).or_insert_with_key(|key| {
                    uplink.report(Report::Lookup(key.clone()));
                    Vec::new()
                });
                waiting.push((index, line));
            }
            Request::Session(request) => {
                if let Some(connection) = &rank.connection {
                    self.sessions.serve(rank.number, request, connection, uplink);
                }
            }
            Request::Finalize(answer) => {
                self.sessions.note_finalize(rank.number, uplink);
                rank.reply(Stage::Finalized, &answer);
            }
            Request::Names(request) => {
                uplink.report(Report::Names { rank: rank.number, line: request.line() });
            }
            Request::WillAbort(code) => rank.coming_abort = Some(code),
            Request::Abort(code) => rank.abort(code, uplink),
            Request::Barrier if rank.waiting => return Err("it entered one barrier twice".into()),
            Request::Barrier => {
                rank.waiting = true;
                self.waiting += 1;
                if self.waiting == 1 {
                    uplink.report(Report::Waiting { rank: rank.number });
                }
                if self.waiting == self.expected {
                    uplink.report(Report::Barrier(self.server.take_new_entries()));
                }
            }
        }
        Ok(())
    }

    /// Takes the head's answer to a lookup, and answers the requests that have waited for it.
    pub fn take_found(&mut self, key: String, entries: Vec<Entry>, uplink: &mut Uplink) {
        let waiting = self.lookups.remove(&key).unwrap_or_default();
        self.server.learn(key, entries);
        for (index, line) in waiting {
            if let Err(problem) = self.answer(index, line, uplink) {
                self.all[index].refuse(&problem, uplink);
            }
        }
    }

    /// Gives a rank the name service's answer, unless the rank is another host's.
    pub fn pass_on(&mut self, number: u32, answer: &str) {
        if let Ok(index) = self.all.binary_search_by_key(&number, |rank| rank.number) {
            let rank = &mut self.all[index];
            rank.reply(rank.stage, answer);
        }
    }

    pub fn take_session_update(&mut self, update: SessionUpdate) {
        self.sessions.take_session_update(update, &mut self.server);
    }

    /// Lets the ranks out of the barrier.
    pub fn end_barrier(&mut self) {
        self.server.end_barrier();
        self.waiting = 0;
        for rank in &mut self.all {
            rank.waiting = false;
            rank.reply(rank.stage, self.sessions.barrier_answer());
        }
    }

    pub fn forward_output(&mut self, uplink: &mut Uplink, scratch: &mut [u8]) {
        for key in self.outputs.ready() {
            self.forward(key, uplink, scratch);
        }
    }

    /// Whether there is room for more output on its way to the head.
    pub fn head_keeps_up(&self) -> bool {
        self.unwritten < OUTPUT_WINDOW
    }

    /// Forwards what the pipes still hold, once their writers are dead.
    pub fn drain_output(&mut self, uplink: &mut Uplink, scratch: &mut [u8]) {
        for key in 0..2 * self.all.len() {
            while self.forward(key, uplink, scratch) {}
        }
    }

    /// Forwards one read of one pipe, and returns whether there was anything.
    fn forward(&mut self, key: usize, uplink: &mut Uplink, scratch: &mut [u8]) -> bool {
        let Some(output) = self.open_outputs.get_mut(&key) else { return false };
        let rank = self.all[key / 2].number;
        let stream = [Stream::Out, Stream::Error][key % 2];
        match read_some(&output.pipe, scratch) {
            Some([]) => false,
            Some(bytes) => {
                output.in_mid_line = !bytes.ends_with(b"\n");
                self.unwritten += bytes.len();
                uplink.report(Report::Output { rank, stream, bytes: bytes.into() });
                true
            }
            None => {
                if output.in_mid_line {
                    uplink.report(Report::Output { rank, stream, bytes: Vec::new() });
                }
                self.open_outputs.remove(&key);
                false
            }
        }
    }
}

impl Rank {
    fn refuse(&mut self, problem: &str, uplink: &mut Uplink) {
        let reason = format!("rank {} misused PMI_FD, its connection to mpiexec: {problem}", self.number);
        uplink.report(Report::Failed { status: 1, reason });
        self.connection = None;
    }

    fn abort(&mut self, code: i32, uplink: &mut Uplink) {
        self.stage = Stage::Aborted;
        self.coming_abort = None;
        uplink.report(Report::Aborted { rank: self.number, code });
    }

    fn reply(&mut self, stage: Stage, answer: &str) {
        self.stage = stage;
        // A rank waits for each answer, so there is room for it unless the rank has died, which is reported.
        if let Some(connection) = &self.connection {
            let _ = rustix::io::write(connection, answer.as_bytes());
        }
    }
}

fn watch(set: &Watch, source: &OwnedFd, key: usize) -> io::Result<()> {
    ioctl_fionbio(source, true)?;
    set.add(source, key)
}
