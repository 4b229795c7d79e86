//! What a job that can be checkpointed, or is restarted, has in its plan, and the steps that every host takes.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use weft_checkpoint::{Change, Criu, Folder, Record};
use weft_settings::{CHECKPOINT_DIR, CHECKPOINT_SECONDS};

use crate::hosts::{self, Host};
use crate::options::{Options, Scoped};
use crate::{Result, VERSION};

/// Where and how often a job is saved, and what it resumes from.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Checkpoints {
    pub folder: OsString,
    pub criu: Criu,
    pub interval: Option<Duration>,
    pub restart: Option<Restart>,
}

/// The checkpoint that a job resumes from.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Restart {
    pub folder: OsString,
    pub record: Record,
}

/// One step of a checkpoint or a restart. Every host answers each step but the last.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Step {
    /// Hold the ranks in MPI, and count the messages that they have sent and received.
    Count,
    /// Have the ranks close their transports.
    Release,
    /// Stop the processes. Where there is one host, CRIU does that itself.
    Freeze,
    /// Save the processes into the images of this name.
    Dump(String),
    RemoveImagesBut(Vec<String>),
    /// Verify the images and the files that the job was writing, and change nothing.
    Check,
    /// Run the first round of cutting files back. The second is part of the next step.
    Cut,
    Restore,
    Resume(Outcome),
}

/// What the ranks are told when they go on.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Outcome {
    Unsaved,
    Saved,
    Restarted,
}

/// A host's answer to a [`Step`].
#[derive(Debug, Serialize, Deserialize)]
pub enum Progress {
    Counted(Counts),
    Dumped(Box<weft_checkpoint::Host>),
    /// The files that have changed since the checkpoint.
    Checked(BTreeSet<(Change, OsString)>),
    Done,
}

/// The totals of some ranks' messages, and how many of those ranks still have work to do.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    pub sent: u64,
    pub received: u64,
    pub busy_ranks: u32,
}

impl Counts {
    pub fn add(&mut self, other: Counts) {
        self.sent += other.sent;
        self.received += other.received;
        self.busy_ranks += other.busy_ranks;
    }
}

fn absolute(folder: &Path) -> Result<OsString> {
    let found = std::path::absolute(folder);
    found.map(Into::into).map_err(|error| format!("cannot find the folder {}: {error}", folder.display()))
}

/// Reads the settings for checkpoints, if the job has any. For a restart, it gives `options` the saved programs.
pub fn plan(options: &mut Options) -> Result<Option<Checkpoints>> {
    let restart = options.restart.as_deref().map(Restart::read).transpose()?;
    let given = std::env::var_os(CHECKPOINT_DIR.name).filter(|folder| !folder.is_empty());
    let folder = given.or(restart.as_ref().map(|restart| restart.folder.clone()));
    let seconds = CHECKPOINT_SECONDS.number().map_err(|invalid| invalid.to_string())?.map(|it| it as u64);
    if folder.is_none() && seconds.is_some_and(|seconds| seconds > 0) {
        return Err(format!("{} needs a folder; set {} too", CHECKPOINT_SECONDS.name, CHECKPOINT_DIR.name));
    }
    let Some(folder) = folder.filter(|_| options.parent_port.is_none()) else { return Ok(None) };
    if let Some(Restart { record, .. }) = &restart {
        // Each rank returns to its own folder, so the one that a program would start in does not matter.
        let program = |saved: &weft_checkpoint::Program| {
            let own = Scoped { count: Some(saved.ranks), directory: Some("/".into()), ..Scoped::default() };
            (own, vec![saved.name.clone()])
        };
        options.programs = record.programs.iter().map(program).collect();
        options.input_rank = record.input_rank;
        options.label |= record.labels_output;
    }
    let seconds = seconds.or(restart.as_ref().map(|restart| restart.record.interval_seconds));
    let interval = seconds.filter(|seconds| *seconds > 0).map(Duration::from_secs);
    Ok(Some(Checkpoints {
        folder: absolute(folder.as_ref())?,
        criu: Criu::from_settings()?,
        interval,
        restart,
    }))
}

impl Restart {
    fn read(folder: &Path) -> Result<Restart> {
        let record = Folder(folder).read()?;
        if record.release != VERSION {
            let folder = folder.display();
            let release = record.release;
            return Err(format!(
                "Weft {release} took the checkpoint in {folder}; use weft checkpoint --restart"
            ));
        }
        if Folder(folder).is_claimed() {
            let folder = folder.display();
            return Err(format!("the job that is saved in {folder} is still running; end it first"));
        }
        Ok(Restart { folder: absolute(folder)?, record })
    }

    /// Chooses a host for each saved one, so ranks that shared a host still do. With no hosts `listed`, a job that had
    /// several returns to them.
    pub fn hosts(&self, listed: Option<Vec<Host>>) -> Result<Vec<String>> {
        let saved = &self.record.hosts;
        match listed {
            None if saved.len() == 1 => Ok(vec![hosts::this_host()]),
            None => Ok(saved.iter().map(|host| host.name.clone()).collect()),
            Some(listed) if listed.len() < saved.len() => Err(format!(
                "the checkpoint was taken on {} hosts, and there are {}; name as many with -hosts",
                saved.len(),
                listed.len()
            )),
            Some(listed) => Ok(listed.into_iter().take(saved.len()).map(|host| host.name).collect()),
        }
    }
}
