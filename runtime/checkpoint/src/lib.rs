//! What `mpiexec` and `weft` both know of checkpoints: the folder, and how CRIU is run.
//!
//! ```text
//! FOLDER/weft-checkpoint                 the record; renaming it into place completes a checkpoint
//! FOLDER/weft-checkpoint.lock            locked by the job that keeps its checkpoints here
//! FOLDER/weft-images-NAME/host-N/*.img   what CRIU wrote on each host, beside the inventory of its files
//! FOLDER/cut-off-*                       what a restart cut off files that were appended to
//! ```
#![forbid(unsafe_code)]

mod criu;
mod folder;
mod inventory;
mod record;
mod rewind;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use criu::Criu;
pub use folder::{Folder, check_images, seal_images};
pub use inventory::{Change, Inventory, MOST_SEARCHED, Usage};
pub use record::{Host, Image, Input, OpenFile, Program, Record, Rest, Unreadable};
pub use rewind::{Rewind, Round};

/// The result of an operation on a checkpoint. An error is a whole clause for the user.
pub type Result<T, E = String> = std::result::Result<T, E>;

/// What `weft checkpoint` asks of `mpiexec`, in one byte. The answer is an encoded `Result<Taken>`.
pub mod request {
    pub const PURPOSE: &str = "checkpoint";
    pub const GO_ON: u8 = b'g';
    pub const STOP: u8 = b's';
}

/// `mpiexec`'s answer when a checkpoint is complete.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Taken {
    pub folder: std::ffi::OsString,
    pub ranks: usize,
    pub bytes: u64,
    pub has_stopped: bool,
}

fn cannot(verb: &str, path: impl Into<PathBuf>) -> impl FnOnce(std::io::Error) -> String {
    move |error| {
        format!("cannot {verb} {}: {}", path.into().display(), weft_settings::limits::explain(&error))
    }
}
