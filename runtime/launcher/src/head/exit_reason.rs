//! Why a job ended, in words and as an exit status.

use std::collections::HashSet;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::time::Duration;

use weft_debugger::survey::name_ranks;

use crate::job::Job;
use crate::protocol::{Ending, Stage};
use crate::signals;

/// The status of `timeout`.
const TIMED_OUT: u8 = 124;
/// The status of a job stopped at a checkpoint. It is `EX_TEMPFAIL`, so a script does not take the job for finished.
const CHECKPOINTED: u8 = 75;

/// The kinds of reason that the head treats differently.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    /// A rank aborted. Ranks also do so on finding a peer dead, and that news can overtake the death's own report.
    Abort,
    Failure,
    /// The rank that spawned this world, and would have reported its end, has gone.
    Orphaned,
    Signal(i32),
}

/// Why `mpiexec` exits with a status other than zero.
pub struct ExitReason {
    pub kind: Kind,
    pub status: u8,
    /// The message, which is empty when there is nothing to say.
    pub text: String,
}

impl ExitReason {
    pub fn failure(status: u8, text: String) -> ExitReason {
        ExitReason { kind: Kind::Failure, status, text }
    }

    /// Explains a rank's end. It returns `None` for a rank that ended well, or whose abort has been reported.
    pub fn of_ending(job: &Job, ending: Ending) -> Option<ExitReason> {
        let exit = ExitStatus::from_raw(ending.wait_status);
        let (status, what) = match (exit.signal(), exit.code().unwrap_or(1), ending.stage) {
            (_, _, Stage::Aborted) | (None, 0, Stage::Started | Stage::Finalized) => return None,
            (Some(signal), ..) => (128 + signal, format!("was killed by {}", signals::describe(signal))),
            (None, 0, Stage::Initialized) => (1, "exited without calling MPI_Finalize".into()),
            (None, code, _) => (code, format!("exited with status {code}")),
        };
        Some(ExitReason::failure(status as u8, format!("{} {what}", name_rank(job, ending.rank))))
    }

    pub fn of_abort(job: &Job, rank: u32, code: i32) -> ExitReason {
        let text = format!("{} aborted the job with code {code}", name_rank(job, rank));
        ExitReason { kind: Kind::Abort, status: weft_pmi::abort_status(code), text }
    }

    /// Explains a barrier that can never end, since a rank has exited without entering it.
    pub fn of_early_exit(job: &Job, gone: Ending, waiting: u32) -> ExitReason {
        let name = name_rank(job, gone.rank);
        let when = if gone.stage == Stage::Started { " without calling MPI_Init" } else { "" };
        ExitReason::failure(1, format!("{name} exited{when} while rank {waiting} waits for it"))
    }

    /// Explains the loss of `hosts`, and of so many others that were reached through them.
    pub fn of_lost_hosts(job: &Job, hosts: &[usize], others: usize, why: &str) -> ExitReason {
        let why = match others {
            0 => why.into(),
            1 => format!("{why}; one more host was reached from there"),
            _ => format!("{why}; {others} more hosts were reached from there"),
        };
        let names = abridge(hosts.iter().map(|&host| job.hosts[host].clone()).collect());
        let hosts = HashSet::<_>::from_iter(hosts);
        let ranks = (0..).zip(&job.host_of_rank).filter(|(_, on)| hosts.contains(&(**on as usize)));
        ExitReason::failure(1, format!("lost {} on {names}: {why}", name_ranks(ranks.map(|(rank, _)| rank))))
    }

    pub fn of_signal(signal: i32) -> ExitReason {
        let text = format!("ended the job on {}", signals::describe(signal));
        ExitReason { kind: Kind::Signal(signal), status: 128 + signal as u8, text }
    }

    pub fn of_orphaning() -> ExitReason {
        let text = "ended the spawned processes, since the rank that spawned them has gone; \
                      a rank waits for them only if it returns from main or calls exit";
        ExitReason { kind: Kind::Orphaned, status: 1, text: text.into() }
    }

    pub fn of_checkpoint(folder: &Path) -> ExitReason {
        let folder = folder.to_string_lossy();
        let folder = shlex::try_quote(&folder).unwrap_or_default();
        ExitReason::failure(
            CHECKPOINTED,
            format!("stopped the job; weft checkpoint --restart {folder} resumes it"),
        )
    }

    pub fn of_timeout(limit: Duration) -> ExitReason {
        ExitReason::failure(
            TIMED_OUT,
            format!("ended the job at its time limit of {} s", limit.as_secs_f64()),
        )
    }

    /// Explains output that cannot be written. A reader that has seen enough, such as `head`, is not worth a message.
    pub fn of_output(error: &std::io::Error) -> ExitReason {
        match error.kind() {
            std::io::ErrorKind::BrokenPipe => ExitReason::failure(128 + libc::SIGPIPE as u8, String::new()),
            _ => ExitReason::failure(
                1,
                format!("cannot write the job's output: {}", weft_settings::limits::explain(error)),
            ),
        }
    }
}

fn name_rank(job: &Job, rank: u32) -> String {
    let program = job.programs.get(job.program_of(rank)).map(|program| program.command[0].to_string_lossy());
    format!("rank {rank} ({}) on {}", program.unwrap_or_default(), job.host_of(rank))
}

fn abridge(mut items: Vec<String>) -> String {
    if items.len() > 8 {
        items.splice(8.., ["...".into()]);
    }
    items.join(", ")
}
