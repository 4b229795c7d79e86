//! Who made a change to a prefix, when, and what it did.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Difference;
use crate::error::{Context, Result};
use crate::{files, output};

pub(super) const FILE: &str = "change.json";

/// The record of one change. Every later release must read every earlier record: give each new field a default.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    /// The kind of change, such as `build` or `rollback`.
    pub title: String,
    /// When it was made, in UTC, as RFC 3339 writes it.
    pub time: String,
    pub user: String,
    /// Who became `user` through sudo.
    pub sudo_user: Option<String>,
    pub host: Option<String>,
    /// The command line, and the folder that it was typed in.
    pub command: Vec<String>,
    pub directory: Option<String>,
    /// The change that a rollback went back to.
    pub restored: Option<u64>,
    /// The title of the change that a rollback with no `--to` undid.
    pub undone: Option<String>,
    pub changes: Difference,
}

impl Record {
    /// Makes the record for a change that this process makes.
    pub(super) fn now(title: &str, changes: Difference) -> Record {
        let mut command: Vec<String> =
            std::env::args_os().map(|word| word.to_string_lossy().into()).collect();
        if let Some(program) = command.first_mut() {
            *program = program.rsplit('/').next().unwrap_or_default().into();
        }
        Record {
            title: title.into(),
            time: format!("{:.0}", Timestamp::now()),
            user: user_name(rustix::process::geteuid().as_raw()),
            sudo_user: std::env::var("SUDO_USER").ok(),
            host: Some(rustix::system::uname().nodename().to_string_lossy().into()),
            command,
            directory: std::env::current_dir().ok().map(|folder| folder.display().to_string()),
            changes,
            ..Record::default()
        }
    }

    /// Makes the record for a change that has only a `journal` to tell of it.
    pub(super) fn from_journal(title: &str, journal: &Metadata, changes: Difference) -> Record {
        Record {
            title: title.into(),
            time: Timestamp::from_second(journal.mtime()).unwrap_or_default().to_string(),
            user: user_name(journal.uid()),
            command: vec!["weft".into(), title.into()],
            changes,
            ..Record::default()
        }
    }

    pub(super) fn read(change: &Path) -> Result<Option<Record>> {
        let path = change.join(FILE);
        if !path.exists() {
            return Ok(None);
        }
        let record = serde_json::from_str(&files::read_text(&path)?).cannot("read", &path);
        record.map(Some).map_err(|error| error.help("restore it from a backup, or replace its text with {}"))
    }

    pub(super) fn write(&self, change: &Path) -> Result<()> {
        files::replace(&change.join(FILE), output::to_json(self)?)
    }
}

pub(super) fn user_name(uid: u32) -> String {
    uzers::get_user_by_uid(uid).map_or_else(|| uid.to_string(), |user| user.name().to_string_lossy().into())
}
