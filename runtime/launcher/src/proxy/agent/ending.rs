//! How the agent ends a host's ranks, and knows that they are over.

use std::time::{Duration, Instant};

use weft_debugger::survey::name_ranks;

use super::Agent;
use crate::process::kill_descendants;
use crate::protocol::Report;
use crate::proxy::checkpoint::Checkpointer;
use crate::signals;

/// How long a rank's helpers, such as a `tee` on its output, may go on writing after the host's last rank.
const OUTPUT_GRACE: Duration = Duration::from_secs(1);

impl Agent {
    pub(super) fn take_signal(&mut self, signal: i32) {
        self.warnings.note_signal(signal);
        if signal == libc::SIGCHLD {
            self.ranks.reap(&mut self.uplink, &mut self.scratch);
        } else if signals::ENDING.contains(&signal) {
            let ranks = name_ranks(self.job.ranks_on(self.host));
            self.refuse((1, format!("the proxy that ran {ranks} was killed")));
            self.end(libc::SIGTERM);
            self.stays = false;
        }
    }

    /// Signals the ranks to end, and sets the time to kill them. A second order counts only if it is to kill.
    pub(super) fn end(&mut self, signal: i32) {
        self.warnings.take().for_each(|signal| self.ranks.signal(signal));
        // Ranks that have not resumed must never run, since their files are about to be put back.
        let awaits_resumption =
            self.checkpointer.as_ref().is_some_and(|checkpointer| checkpointer.awaits_resumption);
        let signal = if awaits_resumption { libc::SIGKILL } else { signal };
        self.spawner = None;
        if let Some(checkpointer) = &mut self.checkpointer {
            checkpointer.is_restarting = false;
        }
        if self.deadline.is_none() || signal == libc::SIGKILL {
            self.ranks.tell_to_end(signal);
            self.kill_within(if signal == libc::SIGKILL { Duration::ZERO } else { self.job.grace });
        }
    }

    fn kill_within(&mut self, time: Duration) {
        let then = Instant::now() + time;
        self.deadline = Some(self.deadline.map_or(then, |earlier| earlier.min(then)));
    }

    pub(super) fn is_undoing(&self) -> bool {
        self.checkpointer.as_ref().is_some_and(|checkpointer| checkpointer.is_undoing)
    }

    /// Kills what is left and reports the host done, once the ranks are over or their time is up.
    pub(super) fn finish_if_over(&mut self) {
        let is_restarting = self.checkpointer.as_ref().is_some_and(|checkpointer| checkpointer.is_restarting);
        let ranks_are_over = self.spawner.is_none() && !is_restarting && !self.ranks.any_running();
        if ranks_are_over && !self.ranks.any_output_open() {
            self.kill_within(Duration::ZERO);
        } else if ranks_are_over && self.ranks.head_keeps_up() && self.deadline.is_none() {
            self.kill_within(OUTPUT_GRACE);
        }
        if !self.done
            && !self.is_undoing()
            && self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
        {
            kill_descendants();
            if self.checkpointer.as_mut().is_some_and(Checkpointer::begin_undoing) {
                return;
            }
            self.done = true;
            self.ranks.drain_output(&mut self.uplink, &mut self.scratch);
            self.uplink.report(Report::Done);
        }
    }
}
