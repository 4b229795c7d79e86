//! A host's shared memory, for ranks that start alone and in any order.
//!
//! Weft's launcher keeps it for them. Under any other, the first rank to bind a socket with the job's name makes it.
//! A client gets that socket along with the memory and answers later clients too, so both last for as long as any
//! rank uses them.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use weft_job::{Alarm, Context, Job, Secret, background};
use weft_pmi::descriptors;

use super::handover::{self, Handed};
use crate::Fault;

const ACTION: &str = "get this host's shared memory";
const RETRY_AFTER: Duration = Duration::from_millis(1);
/// The time after which a name that is taken, while nobody answers, is known not to be a rank's.
const TIMEOUT: Duration = Duration::from_secs(10);

/// The thread that hands the memory on, until this is dropped.
pub struct Server {
    stop: Arc<Alarm>,
    thread: Option<JoinHandle<()>>,
    process: u32,
}

/// Returns the memory that a session on this host already uses, if any does. The rank must have passed the barrier.
pub fn find(job: &Job) -> Result<Option<Handed>, Fault> {
    if job.launcher().is_under_weft() {
        return from_launcher(job, false);
    }
    match connect(name(job)) {
        // Anyone can take the name, but that must not stop a job that opens no session.
        Err(error) if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::WouldBlock) => Ok(None),
        fetched => Ok(fetched.cannot(ACTION)?.map(|[memory, _]| Handed { memory, doorbell: None })),
    }
}

/// Returns this host's memory, which is `len` bytes long, and the server that hands it on if the launcher does not.
pub fn find_or_create(job: &Job, len: usize) -> Result<(Handed, Option<Server>), Fault> {
    if let Some(handed) = from_launcher(job, true)? {
        handover::extend(&handed.memory, len as u64)?;
        return Ok((handed, None));
    }
    let name = name(job);
    let began = Instant::now();
    let (memory, listener) = loop {
        if let Some([memory, listener]) = connect(name).cannot(ACTION)? {
            break (memory, listener.into());
        }
        match handover::abstract_address(name).and_then(|address| UnixListener::bind_addr(&address)) {
            Err(error) if error.kind() == ErrorKind::AddrInUse && began.elapsed() < TIMEOUT => {
                std::thread::sleep(RETRY_AFTER);
            }
            bound => break (handover::create_memory(len)?, bound.cannot(ACTION)?),
        }
    };
    let server = Server::start(&memory, listener).cannot("start the thread that hands on shared memory")?;
    Ok((Handed { memory, doorbell: None }, Some(server)))
}

fn from_launcher(job: &Job, may_create: bool) -> Result<Option<Handed>, Fault> {
    let passed = job.launcher().host_memory(may_create).map_err(|error| match error {
        weft_pmi::Error::Lost(error) => Err::<(), _>(error).cannot(ACTION).unwrap_err(),
        error => error.into(),
    })?;
    Ok(passed.map(|[memory, doorbell]| Handed { memory, doorbell: Some(doorbell.into()) }))
}

fn name(job: &Job) -> u64 {
    let user = rustix::process::geteuid().as_raw();
    Secret::PUBLIC.digest(format!("{user} {}", job.launcher().local_name()).as_bytes())
}

/// Fetches the memory and the listening socket. Returns `None` if no rank answers, or the last one exits meanwhile.
fn connect(name: u64) -> io::Result<Option<[OwnedFd; 2]>> {
    let socket = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
    let socket = UnixStream::from(socket);
    // This also bounds a wait for room in the listener's queue.
    socket.set_write_timeout(Some(TIMEOUT))?;
    let address = SocketAddrUnix::new_abstract_name(handover::abstract_name(name).as_bytes())?;
    let mut passed = Vec::new();
    let fetched = rustix::io::retry_on_intr(|| net::connect(&socket, &address))
        .map_err(io::Error::from)
        .and_then(|()| handover::require_same_user(&socket))
        .and_then(|()| Ok(descriptors::receive(&socket, &mut [0], &mut passed)?));
    match fetched {
        Err(error) if !matches!(error.kind(), ErrorKind::ConnectionRefused | ErrorKind::ConnectionReset) => {
            Err(error)
        }
        _ => Ok(passed.try_into().ok()),
    }
}

impl Server {
    fn start(memory: &OwnedFd, listener: UnixListener) -> io::Result<Server> {
        listener.set_nonblocking(true)?;
        let memory = memory.try_clone()?;
        let stop = Arc::new(Alarm::new()?);
        let stopped = stop.clone();
        let thread = background::spawn("weft-memory", move || serve(&memory, &listener, &stopped))?;
        Ok(Server { stop, thread: Some(thread), process: std::process::id() })
    }
}

fn serve(memory: &OwnedFd, listener: &UnixListener, stop: &Alarm) {
    loop {
        let mut watched = [PollFd::new(stop, PollFlags::IN), PollFd::new(listener, PollFlags::IN)];
        if poll(&mut watched, None).is_ok() && !watched[0].revents().is_empty() {
            return;
        }
        match listener.accept() {
            Ok((client, _)) if handover::require_same_user(&client).is_ok() => {
                // A rank that gets nothing connects again.
                let _ = descriptors::send(client, b"m", &[memory.as_fd(), listener.as_fd()]);
            }
            Ok(_) => {}
            // Another rank has answered, or will if this one has no descriptor to spare.
            Err(_) => std::thread::sleep(RETRY_AFTER),
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // A fork of the rank has no such thread.
        if let Some(thread) = self.thread.take().filter(|_| self.process == std::process::id()) {
            self.stop.ring();
            let _ = thread.join();
        }
    }
}
