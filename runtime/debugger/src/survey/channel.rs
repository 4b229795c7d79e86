//! How `weft inspect` asks `mpiexec` for a survey: it connects to an abstract Unix socket named after the process,
//! and reads to the end. It sends nothing, and each side checks who the other is.

use std::io::{self, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::Duration;

use weft_settings::namespaces::Credentials;

use super::{Process, Survey};
use crate::records::VERSION;

/// The purpose of this socket, which is part of its name. Other requests to `mpiexec` have sockets of the same kind.
pub const SURVEYS: &str = "job";
const TIMEOUT: Duration = Duration::from_secs(10);

fn address(purpose: &str, process: Process) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("weft-{purpose}-{}", process.0))
}

pub fn listen(purpose: &str) -> io::Result<UnixListener> {
    UnixListener::bind_addr(&address(purpose, Process(std::process::id()))?)
}

/// Accepts a client. It returns `None` for one that is neither the job's owner nor root.
pub fn accept(listener: &UnixListener) -> io::Result<Option<UnixStream>> {
    let (client, _) = listener.accept()?;
    let user = Credentials::of_peer(&client)?.uid;
    client.set_write_timeout(Some(TIMEOUT))?;
    Ok((user == 0 || user == rustix::process::getuid().as_raw()).then_some(client))
}

/// Lists the processes that seem to be listening.
pub fn listeners() -> Vec<Process> {
    let table = std::fs::read("/proc/net/unix").unwrap_or_default();
    let pid = |line: &str| line.rsplit_once(&format!(" @weft-{SURVEYS}-"))?.1.parse().ok().map(Process);
    let all: std::collections::BTreeSet<_> =
        String::from_utf8_lossy(&table).lines().filter_map(pid).collect();
    all.into_iter().collect()
}

/// Connects to a launcher's socket, and checks that the launcher itself is at the other end.
pub fn connect(purpose: &str, launcher: Process) -> io::Result<UnixStream> {
    connect_to(&address(purpose, launcher)?, launcher)
}

pub(super) fn connect_to(address: &SocketAddr, owner: Process) -> io::Result<UnixStream> {
    let stream = UnixStream::connect_addr(address)?;
    if !Credentials::of_peer(&stream)?.has_pid(owner.0) {
        return Err(io::Error::other("another process has taken its socket"));
    }
    Ok(stream)
}

/// Asks a launcher for a survey of its whole job.
pub fn ask(launcher: Process) -> io::Result<Survey> {
    decode(&read_all(connect(SURVEYS, launcher)?)?)
}

pub(super) fn read_all(mut stream: UnixStream) -> io::Result<Vec<u8>> {
    stream.set_read_timeout(Some(TIMEOUT))?;
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Sends a survey. A client that has left needs no answer.
pub fn answer(mut client: UnixStream, survey: &Survey) {
    let _ = client.write_all(&encode(survey));
}

pub fn encode(survey: &Survey) -> Vec<u8> {
    postcard::to_extend(&(VERSION, survey), Vec::new()).expect("every list has a known length")
}

pub fn decode(bytes: &[u8]) -> io::Result<Survey> {
    match postcard::take_from_bytes(bytes) {
        Ok((VERSION, rest)) => {
            postcard::from_bytes(rest).map_err(|_| io::Error::other("its answer is damaged"))
        }
        Ok(_) => Err(io::Error::other("it is of another release; use that release's weft")),
        Err(_) => Err(io::Error::other("it gave no answer")),
    }
}
