//! Lets whichever of a proxy's processes outlives a restart put back the files that it cut.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

use rustix::fs::{MemfdFlags, memfd_create};

use super::images;
use crate::job::Job;

/// Memory that the guard shares with the agent, since only the agent take_line what the job is.
pub struct Cleanup(File);

impl Cleanup {
    pub fn new() -> io::Result<Cleanup> {
        Ok(Cleanup(memfd_create("weft-restart", MemfdFlags::CLOEXEC)?.into()))
    }

    /// Records the restart that may have to be undone.
    pub fn arm(&self, job: &Job, host: usize) -> io::Result<()> {
        (&self.0).write_all(&postcard::to_allocvec(&(job, host)).map_err(io::Error::other)?)
    }

    /// Puts back the files of a restart that has not resumed. The caller's descendants must be dead.
    pub fn run(&self) {
        let read = || {
            let mut bytes = vec![0; self.0.metadata().ok()?.len() as usize];
            self.0.read_exact_at(&mut bytes, 0).ok()?;
            postcard::from_bytes::<(Job, usize)>(&bytes).ok()
        };
        let Some((job, host)) = read() else { return };
        let pending = images::rewind(&job, host).ok().filter(|rewind| rewind.is_pending());
        if let Some(rewind) = pending
            && let Err(why) = rewind.undo()
        {
            crate::complain(&format!("on {}, {why}", job.hosts[host]));
        }
    }
}
