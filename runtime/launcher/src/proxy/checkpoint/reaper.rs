//! The parent of a host's ranks in a job that can be checkpointed. CRIU saves one tree, and the agent cannot be its
//! root, since it must go on talking to the head.

use std::io;
use std::os::fd::{AsFd, AsRawFd};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::process::{WaitOptions, setsid, wait};
use serde::{Deserialize, Serialize};
use weft_pmi::checkpoint::Line;

use crate::job::Job;
use crate::process::{adopt_orphans, close_all_but, fork};
use crate::proxy::channels::Channels;
use crate::proxy::spawn::{Spawner, StartFailure};
use crate::signals::Signals;

/// A message from the reaper to the agent.
#[derive(Serialize, Deserialize)]
pub enum ReaperReport {
    /// A rank has started with this pid. One comes for each rank, in order.
    Started(i32),
    Refused(StartFailure),
    Ended {
        pid: i32,
        wait_status: i32,
    },
}

/// Waits for the reaper's next report. It returns `None` once the reaper has gone.
pub fn listen(line: &Line) -> Option<ReaperReport> {
    postcard::from_bytes(&line.receive()?).ok()
}

/// Forks the reaper, which starts the ranks, and returns its pid.
pub fn start(
    job: &Job,
    spawner: &Spawner,
    ranks: Vec<Channels>,
    agent: Line,
    signals: &Signals,
) -> io::Result<i32> {
    match fork()? {
        Some(reaper) => Ok(reaper.as_raw_pid()),
        None => std::process::exit(run(job, spawner, ranks, &agent, signals).is_err().into()),
    }
}

fn run(
    job: &Job,
    spawner: &Spawner,
    ranks: Vec<Channels>,
    agent: &Line,
    signals: &Signals,
) -> io::Result<()> {
    let tell =
        |report: ReaperReport| agent.send(&postcard::to_allocvec(&report).expect("it has a known length"));
    setsid()?;
    rustix::thread::set_name(c"weft-reaper")?;
    adopt_orphans()?;
    for (index, channels) in ranks.into_iter().enumerate() {
        tell(spawner.launch(job, index, channels).map_or_else(ReaperReport::Refused, ReaperReport::Started));
    }
    close_all_but(&[agent.as_fd().as_raw_fd(), signals.0.as_raw_fd()]);
    std::env::set_current_dir("/")?;
    loop {
        // With no child left, this fails and the reaper ends.
        while let Some((pid, status)) = wait(WaitOptions::NOHANG)? {
            tell(ReaperReport::Ended { pid: pid.as_raw_pid(), wait_status: status.as_raw() });
        }
        let mut sources = [PollFd::new(agent, PollFlags::IN), PollFd::new(&signals.0, PollFlags::IN)];
        retry_on_intr(|| poll(&mut sources, None))?;
        // The agent sends nothing, so it has gone.
        if !sources[0].revents().is_empty() {
            return Ok(());
        }
        signals.wait()?;
    }
}
