//! What `mpiexec` says before a job resumes: the changes since the checkpoint, and which of them are not undone.

use std::collections::BTreeSet;
use std::ffi::OsString;

use weft_checkpoint::{Change, Inventory, MOST_SEARCHED};

use crate::checkpoints::Restart;

const MOST_NAMED: usize = 100;

/// Returns one notice for each kind of change.
pub fn notices(restart: &Restart, changes: &BTreeSet<(Change, OsString)>) -> Vec<String> {
    let mut notices = Vec::new();
    if !restart.record.hosts.iter().all(Inventory::is_kept_for) {
        notices.push(
            "the checkpoint has format 1, which does not record appended files or unread input; records appended \
             since may be repeated, and piped input that was unread is missing"
                .into(),
        );
    }
    let own_output = [1, 2].map(|stream| std::fs::read_link(format!("/proc/self/fd/{stream}")).ok());
    let is_news = |(change, path): &&(Change, OsString)| {
        *change != Change::Nearby || !own_output.contains(&Some(path.into()))
    };
    let changes = Vec::from_iter(changes.iter().filter(is_news));
    for alike in changes.chunk_by(|one, other| one.0 == other.0) {
        let mut names =
            Vec::from_iter(alike.iter().take(MOST_NAMED).map(|(_, path)| path.display().to_string()));
        names.extend((alike.len() > MOST_NAMED).then(|| format!("and {} more", alike.len() - MOST_NAMED)));
        notices.push(format!("{}: {}", describe(alike[0].0, restart), names.join(", ")));
    }
    notices
}

fn describe(change: Change, restart: &Restart) -> String {
    match change {
        Change::Appended => format!(
            "what was appended since the checkpoint is moved to {}/cut-off-*",
            restart.folder.display()
        ),
        Change::NotCut => {
            "not cut back, being replaced since the checkpoint or not the job's own, so records may repeat"
                .into()
        }
        Change::Overwritten => "overwritten since the checkpoint, which is not undone".into(),
        Change::PerhapsOverwritten => "perhaps overwritten since the checkpoint, which is not undone".into(),
        Change::Nearby => {
            "changed since the checkpoint, which is not undone as the job did not have them open".into()
        }
        Change::TooLarge => format!("not searched for changed files beyond {MOST_SEARCHED} entries"),
    }
}
