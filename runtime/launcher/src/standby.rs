//! A process that sends heartbeats for `mpiexec`, a relay or an agent while that one is stopped, as it is in a debugger.
//!
//! The other end of a link cannot tell a stopped process from a dead host, but a neighbour can. The standby shares
//! the link, so every write to a link is a whole frame or whole lines, short enough for a pipe to keep in one piece.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, WaitOptions, waitpid};
use weft_debugger::survey::Process;
use weft_pmi::descriptors;

use crate::heartbeat::Heartbeat;
use crate::{process, signals};

/// A handle to the standby process, which ends when every copy of this is dropped.
pub struct Standby {
    pid: Pid,
    /// The socket for orders. Each is a pid and a number of milliseconds, or zeros that come with a link.
    orders: UnixStream,
}

impl Standby {
    /// Forks the standby, so it comes before the first thread. The links must not block by the time that it watches a
    /// process.
    pub fn start(links: &[BorrowedFd], heartbeat: &[u8]) -> io::Result<Standby> {
        let (received, orders) = UnixStream::pair()?;
        if let Some(pid) = process::fork()? {
            return Ok(Standby { pid, orders });
        }
        drop(orders);
        let kept = Vec::from_iter(links.iter().map(AsRawFd::as_raw_fd).chain([received.as_raw_fd()]));
        process::close_all_but(&kept);
        std::process::exit(run(&received, links, heartbeat).is_err().into());
    }

    /// Has the standby send heartbeats for the calling process, in place of any earlier one.
    pub fn watch_me(&self, host_timeout: Duration) -> io::Result<()> {
        // In a new PID namespace, only the old /proc gives the pid by which the standby knows this process.
        let pid = std::fs::read_link("/proc/self")?.to_string_lossy().parse().map_err(io::Error::other)?;
        let milliseconds = (host_timeout / Heartbeat::BEATS).as_millis() as u32;
        self.order([pid, milliseconds], &[])
    }

    /// Has the standby send heartbeats on this link too.
    pub fn add_link(&self, link: BorrowedFd) -> io::Result<()> {
        self.order([0, 0], &[link])
    }

    fn order(&self, words: [u32; 2], links: &[BorrowedFd]) -> io::Result<()> {
        Ok(descriptors::send(&self.orders, words.map(u32::to_ne_bytes).as_flattened(), links).map(drop)?)
    }

    pub fn dismiss(self) {
        signals::send(self.pid.as_raw_pid(), libc::SIGKILL);
        let _ = waitpid(Some(self.pid), WaitOptions::empty());
    }
}

/// Sends the heartbeat whenever the watched process is stopped, until the socket for orders closes.
fn run(orders: &UnixStream, links: &[BorrowedFd], heartbeat: &[u8]) -> io::Result<()> {
    // A signal that stops its parent's group, or every process of that name, must miss it.
    rustix::process::setsid()?;
    rustix::thread::set_name(c"weft-standby")?;
    let mut watched = Process(0);
    let mut interval = None;
    let mut added = Vec::new();
    loop {
        if retry_on_intr(|| poll(&mut [PollFd::new(orders, PollFlags::IN)], interval.as_ref()))? > 0 {
            let mut order = [[0; 4]; 2];
            if descriptors::receive(orders, order.as_flattened_mut(), &mut added)? == 0 {
                return Ok(());
            }
            if let [pid @ (1..), milliseconds] = order.map(u32::from_ne_bytes) {
                watched = Process(pid);
                interval = Timespec::try_from(Duration::from_millis(milliseconds.into())).ok();
            }
        } else if matches!(watched.state(), Some('T' | 't')) {
            let links = Vec::from_iter(links.iter().copied().chain(added.iter().map(AsFd::as_fd)));
            // A link that is full has bytes on their way already.
            let closed = links.iter().filter(|link| rustix::io::write(link, heartbeat) == Err(Errno::PIPE));
            if closed.count() == links.len() && !links.is_empty() {
                // The job is over, and the process must run to clear up.
                signals::send(watched.0 as i32, libc::SIGCONT);
            }
        }
    }
}
