//! The folder that a distribution is installed in, and the only ways to change it.
//!
//! ```text
//! manifest.json                 what is here
//! STACK/VERSION/CELL/           one variant
//! modulefiles/{lua,tcl}/, etc/  generated from the manifest
//! .weft/                        the lock, logs, the change under way and the history
//! ```

mod difference;
mod exchange;
pub mod history;
mod journal;
mod reading;
mod record;
mod restore;
mod sharing;
mod spider;
mod transaction;

use std::fs::{File, TryLockError};
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use rustix::fs::Mode;
use rustix::process::umask;

use crate::error::{Context, Error, Result};
use crate::manifest::Manifest;
use crate::packaged::own_prefix;
use crate::{files, output};

pub use difference::Difference;
pub use reading::is_ours;
pub use record::Record;
pub use transaction::Transaction;

/// The `--prefix` option of every command that works on an installed distribution.
#[derive(clap::Args)]
pub struct PrefixArg {
    /// The folder that holds the distribution
    #[arg(long, value_name = "DIR", env = "WEFT_PREFIX", hide_env_values = true, default_value = own_prefix(), required = own_prefix().is_none())]
    pub prefix: PathBuf,
}

/// The folder that a distribution is installed in.
#[derive(Debug, Clone)]
pub struct Prefix {
    root: PathBuf,
    name: PathBuf,
}

/// A prefix's lock. While this lives, no other `weft` changes the prefix.
pub struct Lock<'a> {
    prefix: &'a Prefix,
    /// The change that had been cut short, now that taking the lock has finished it.
    finished: Option<Record>,
    _file: File,
}

impl Prefix {
    /// Names the prefix at `root`. The folder need not exist yet.
    pub fn new(root: &Path) -> Result<Prefix> {
        let given: PathBuf = std::path::absolute(root).cannot("find", root)?.components().collect();
        let root = given.canonicalize().unwrap_or_else(|_| given.clone());
        let fits = |path: &Path| {
            path.to_str().is_some_and(|text| !text.contains(|c: char| c == ':' || c == ',' || c.is_control()))
        };
        if !fits(&root) {
            return Err(Error::usage(format!("{root:?} cannot go on PATH and in linker options"))
                .help("choose a prefix in UTF-8 with no colon, comma or control character"));
        }
        let is_plain = fits(&given) && given.components().all(|part| part != Component::ParentDir);
        Ok(Prefix { name: if is_plain { given } else { root.clone() }, root })
    }

    /// Returns the prefix's real path, which is absolute.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Returns the root as it was given, links and all. Users get this one, which outlives a move of the storage.
    pub fn name(&self) -> &Path {
        &self.name
    }

    /// Returns a place in the folder of Weft's own bookkeeping, which is never packaged or rolled back.
    pub fn state(&self, name: impl AsRef<Path>) -> PathBuf {
        self.root.join(".weft").join(name)
    }

    /// Returns the manifest of a prefix that must already hold a distribution.
    pub fn manifest(&self) -> Result<Manifest> {
        Manifest::read(&self.root)?.ok_or_else(|| {
            Error::usage(format!("no distribution is installed in {}", self.root.display()))
                .help("give the folder that `weft build --prefix` wrote; after `weft release` it is OUT/root")
        })
    }

    /// Waits for any other `weft`, and finishes a change that was cut short. Creates the prefix.
    pub fn lock(&self) -> Result<Lock<'_>> {
        crate::packaged::refuse_change(&self.root)?;
        // Everyone must be able to use what is installed, however private the builder's own files are.
        let usual = Mode::from_raw_mode(0o022);
        umask(umask(usual) & usual);
        let path = self.state("lock");
        let _shared = self.share_new_files();
        files::create_parent(&path)?;
        let file = match File::options().create(true).append(true).open(&path) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                return Err(sharing::not_shared(self, &path));
            }
            result => result.cannot("open", &path)?,
        };
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => {
                output::note(format_args!("Waiting for another weft to finish with {}", self.root.display()));
                file.lock()
            }
            result => result.map_err(Into::into),
        }
        .cannot("lock", &path)?;
        if let Some(group) = self.group() {
            group.take_earlier_files(self);
        }
        Ok(Lock { prefix: self, finished: journal::recover(self)?, _file: file })
    }

    /// Locks a prefix that `weft` has written to before, and creates none.
    pub fn lock_existing(&self) -> Result<Lock<'_>> {
        if !self.state("lock").exists() {
            self.manifest()?;
        }
        self.lock()
    }

    /// Locks a prefix that must already hold a distribution, and reads its manifest.
    pub fn lock_installed(&self) -> Result<(Lock<'_>, Manifest)> {
        Ok((self.lock_existing()?, self.manifest()?))
    }
}

impl Lock<'_> {
    pub fn begin(&mut self) -> Transaction<'_> {
        Transaction::begin(self.prefix)
    }

    /// Sets how many changes can be undone.
    pub fn keep(&mut self, changes: usize) -> Result<()> {
        let _shared = self.prefix.share_new_files();
        history::set_keep(self.prefix, changes)
    }

    /// Goes back to how the prefix was after change `to`, or else undoes the last. That is itself a change.
    pub fn roll_back(&mut self, to: Option<u64>) -> Result<Record> {
        // A rollback that is run again after it was killed only finishes.
        let is_this =
            |record: &Record| if to.is_some() { record.restored == to } else { record.undone.is_some() };
        let _shared = self.prefix.share_new_files();
        self.finished.take().filter(is_this).map_or_else(|| restore::roll_back(self.prefix, to), Ok)
    }
}

impl Drop for Lock<'_> {
    fn drop(&mut self) {
        if let Some(group) = self.prefix.group() {
            group.take_results(self.prefix);
        }
    }
}
