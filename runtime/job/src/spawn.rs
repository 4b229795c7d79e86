//! The jobs that a rank spawns. Each has an `mpiexec` of its own, and a thread here that listens to it.

use std::io::{BufRead, BufReader};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;

use rustix::io::retry_on_intr;
use rustix::net::{SendFlags, send};
use weft_pmi::NameRequest;
use weft_pmi::spawn::{Ended, FLAG, Program, Spawn};

use crate::{Context, Fault, Job, background};

/// The state of one spawned job, which the rank and the listening thread share.
#[derive(Default)]
pub struct SpawnStatus {
    ended: OnceLock<Ended>,
    /// Set once the job has connected to its parents. Until then a failure is an error of the call, and from then on
    /// one of the job.
    has_joined: OnceLock<()>,
}

impl SpawnStatus {
    /// Returns why the job will never connect to its parents, if it has ended.
    pub fn failure(&self) -> Option<&str> {
        let reason = &self.ended.get()?.reason;
        Some(if reason.is_empty() { "they ended without calling MPI_Init" } else { reason })
    }

    /// Records that the job has connected to its parents.
    pub fn note_joined(&self) {
        self.has_joined.get_or_init(|| ());
    }
}

struct SpawnedJob {
    size: u32,
    status: Arc<SpawnStatus>,
    listener: JoinHandle<()>,
}

/// The jobs that this rank has spawned and that may still be running.
pub struct SpawnedJobs(Vec<SpawnedJob>);

impl SpawnedJobs {
    pub const NONE: SpawnedJobs = SpawnedJobs(Vec::new());

    fn running(&mut self) -> u32 {
        self.0.retain(|spawned| spawned.status.ended.get().is_none() || !spawned.listener.is_finished());
        self.0.iter().map(|spawned| spawned.size).sum()
    }

    /// Returns how many more processes the universe has slots for, as far as this rank knows.
    pub fn room(&mut self, job: &Job) -> u32 {
        let universe = job.launcher().universe_size();
        universe.saturating_sub(job.size + self.running())
    }

    /// Starts `programs` as a new job, which will connect to `port`.
    pub fn spawn(
        &mut self,
        job: &Job,
        mpiexec: &Path,
        programs: Vec<Program>,
        port: &str,
    ) -> Result<Arc<SpawnStatus>, Fault> {
        let size = programs.iter().map(|program| program.count).fold(0, u32::saturating_add);
        let universe = job.launcher().universe()?;
        let busy = self.running() + if universe.is_empty() { job.size } else { 0 };
        let universe_size = job.launcher().universe_size();
        let request = Spawn { programs, port: port.into(), universe, universe_size, busy };

        job.names().hold();
        let (near, far) = UnixStream::pair().cannot("make a socket")?;
        let launcher = Command::new(mpiexec).arg(FLAG).stdin(OwnedFd::from(far)).spawn();
        let launcher = launcher
            .map_err(|error| weft_settings::limits::explain_spawn(&error))
            .cannot(&format!("run {}, which starts new processes", mpiexec.display()))?;
        let status = Arc::<SpawnStatus>::default();
        let job = job.clone();
        let shared = status.clone();
        let listener =
            background::spawn("weft-spawn", move || follow(&job, launcher, near, &request, &shared));
        let listener = listener.cannot("start a thread")?;
        self.0.push(SpawnedJob { size, status: status.clone(), listener });
        Ok(status)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Waits for all the jobs to end. They would be killed if this process left first.
    pub fn wait(&mut self) {
        for spawned in self.0.drain(..) {
            let _ = spawned.listener.join();
        }
    }
}

fn follow(job: &Job, mut launcher: Child, socket: UnixStream, request: &Spawn, status: &SpawnStatus) {
    tell(&socket, &request.lines());
    let ended =
        serve(job, &socket).unwrap_or_else(|| Ended { status: 1, reason: "their mpiexec was killed".into() });
    if ended.status != 0 && status.has_joined.get().is_some() {
        job.say(format!("among the processes that it spawned, {}", ended.reason));
        job.note_failed_spawned_job(ended.status);
    }
    status.ended.get_or_init(|| ended);
    drop(socket);
    // The program may have reaped it.
    let _ = launcher.wait();
}

/// Answers the job's name requests until it has ended.
fn serve(job: &Job, socket: &UnixStream) -> Option<Ended> {
    for line in BufReader::new(socket).lines() {
        let line = line.ok()?;
        let Ok(request) = NameRequest::parse(line.as_bytes()) else {
            return Ended::parse(line.as_bytes()).ok();
        };
        let answer = job.names().ask(&request).unwrap_or_default();
        tell(socket, &request.answer_line(answer));
    }
    None
}

/// Sends `text` to the job's launcher. One that has gone is noticed where its answers are read.
fn tell(socket: &UnixStream, text: &str) {
    let mut rest = text.as_bytes();
    while !rest.is_empty()
        && let Ok(count) = retry_on_intr(|| send(socket, rest, SendFlags::NOSIGNAL))
    {
        rest = &rest[count..];
    }
}
