//! The agent's part in a restart, and in undoing one that fails.

use std::os::fd::RawFd;

use weft_checkpoint::Rewind;
use weft_settings::limits::explain;

use super::{Checkpointer, far_ends, images};
use crate::Result;
use crate::checkpoints::{Checkpoints, Progress};
use crate::proxy::spawn::{self, Spawned};

impl Checkpointer {
    /// Makes new channels for the saved ranks, and has the worker restore them.
    pub(super) fn restore(&mut self, settings: &Checkpoints) -> Result<()> {
        let saved = self.job.restart().ok_or("it is no restart")?.record.hosts[self.host].clone();
        spawn::allow_open_files(&self.job, saved.ranks.len()).map_err(|(_, why)| why)?;
        let (reapers_end, pairs) =
            self.open_channels().map_err(|error| format!("cannot make pipes: {}", explain(&error)))?;
        let ends = far_ends(&reapers_end, &pairs);
        let processors = self
            .job
            .binding
            .assign_here(&self.job.local_ranks(self.job.ranks_on(self.host).collect()))?
            .processors;
        self.delegate_rewind(&ends, |rewind| {
            images::restore(settings, rewind, &ends, &processors).map(|()| Progress::Done)
        })?;
        for ((link, (channels, _)), &pid) in self.ranks.iter().zip(pairs).zip(&saved.ranks) {
            let file = self.job.programs[self.job.program_of(link.rank)].command[0].clone().into();
            self.restoring.push(Spawned { pid, file, channels });
        }
        self.tree.root = saved.root;
        self.tree.ranks = saved.ranks;
        self.is_stopped = true;
        Ok(())
    }

    pub(super) fn delegate_rewind(
        &mut self,
        kept: &[RawFd],
        work: impl FnOnce(&Rewind) -> Result<Progress>,
    ) -> Result<()> {
        let job = self.job.clone();
        let host = self.host;
        self.delegate(kept, || work(&images::rewind(&job, host)?))
    }

    /// Makes a restart's cuts final. Once the ranks run, they own the ends of their files.
    pub(super) fn settle_restart(&mut self) {
        if std::mem::take(&mut self.awaits_resumption)
            && let Ok(rewind) = images::rewind(&self.job, self.host)
        {
            rewind.settle();
        }
    }

    /// Starts putting back the files of a restart that has not resumed, and returns whether it did. The job's processes
    /// must be dead.
    pub fn begin_undoing(&mut self) -> bool {
        self.is_undoing = std::mem::take(&mut self.awaits_resumption)
            && self.delegate_rewind(&[], |rewind| rewind.undo().map(|()| Progress::Done)).is_ok();
        self.is_undoing
    }
}
