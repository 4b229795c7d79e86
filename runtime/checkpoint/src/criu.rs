//! Runs CRIU, and picks from its log what went wrong.

use std::io::ErrorKind;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Stdio};

use rustix::io::Errno;
use rustix::process::Signal;
use serde::{Deserialize, Serialize};
use weft_settings::CRIU;
use weft_settings::limits::explain_spawn;

use crate::Result;

/// How many of CRIU's errors are shown. The first name the cause, and the later ones only what was given up.
const ERRORS_SHOWN: usize = 2;

/// CRIU's command, with the user's own options.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Criu(Vec<String>);

impl Criu {
    pub fn from_settings() -> Result<Criu> {
        let text = CRIU.text().map_err(|invalid| invalid.to_string())?;
        let words = shlex::split(&text).filter(|words| !words.is_empty());
        words.map(Criu).ok_or_else(|| format!("{text:?} is not a command; check its quotes in {}", CRIU.name))
    }

    /// Saves the tree under `root`, which leads a session, and leaves it stopped. After a failure it runs on.
    pub fn dump(&self, root: i32, images: &Path, channels: &[String]) -> Result<()> {
        let sockets = channels.iter().filter_map(|channel| channel.strip_prefix("socket:"));
        let mut options = vec![format!("--tree={root}"), format!("--ghost-limit={}", u32::MAX)];
        options.extend(sockets.map(|inode| format!("--external=unix{inode}")));
        self.run("dump", images, options)
    }

    /// Restores a tree, and leaves it stopped. Each of the descriptors takes the place of a channel that the tree had.
    pub fn restore(&self, images: &Path, channels: impl Iterator<Item = (i32, String)>) -> Result<()> {
        let inherited = channels.map(|(descriptor, name)| format!("--inherit-fd=fd[{descriptor}]:{name}"));
        self.run("restore", images, inherited.chain(["--restore-detached".into()]).collect())
    }

    fn run(&self, action: &str, images: &Path, options: Vec<String>) -> Result<()> {
        let mut command = Command::new(&self.0[0]);
        // Distributions install CRIU where ordinary users' PATH does not lead.
        let mut path = std::env::var_os("PATH").unwrap_or("/usr/bin".into());
        path.push(":/usr/local/sbin:/usr/sbin");
        command.env("PATH", path);
        command.args(&self.0[1..]).arg(action).arg("--images-dir").arg(images).args(options);
        // A restarted job belongs in the control groups of its new allocation.
        command.args(["--leave-stopped", "--file-locks", "--manage-cgroups=ignore"]);
        let ran = command.stdin(Stdio::null()).output().map_err(|error| match error.kind() {
            ErrorKind::NotFound | ErrorKind::PermissionDenied => {
                format!("cannot run {}: {error}; install CRIU, or name it in {}", self.0[0], CRIU.name)
            }
            _ => format!("cannot run {}: {}", self.0[0], explain_spawn(&error)),
        })?;
        if ran.status.success() {
            return Ok(());
        }
        let log = String::from_utf8_lossy(&[ran.stderr, ran.stdout].concat()).into_owned();
        let cause = cause(&log).unwrap_or_else(|| ran.status.to_string());
        let is_too_large = ran.status.signal() == Some(Signal::XFSZ.as_raw());
        let limit = if is_too_large { Some(Errno::FBIG) } else { exhausted(&cause) };
        let limit = limit.map(|error| format!("; {}", explain_spawn(&error.into()))).unwrap_or_default();
        Err(format!("CRIU's {action} failed: {cause}{limit}"))
    }
}

/// Returns the error of a limit that was reached, if CRIU's words show one.
fn exhausted(cause: &str) -> Option<Errno> {
    let signs = [
        ("File too large", Errno::FBIG),
        ("Too many open files in system", Errno::NFILE),
        ("Too many open files", Errno::MFILE),
    ];
    let cannot_fork = cause.contains("fork") && cause.contains("Resource temporarily unavailable");
    let shown = signs.into_iter().find(|(words, _)| cause.contains(words));
    shown.map(|(_, error)| error).or(cannot_fork.then_some(Errno::AGAIN))
}

fn cause(log: &str) -> Option<String> {
    // The errors of util.c are of optional programs that CRIU tries, such as iptables.
    let lines = log.lines().filter(|line| !line.contains("(criu/util.c:"));
    let errors = lines.filter_map(|line| Some(line.split_once("Error (")?.1.split_once("): ")?.1));
    let errors: Vec<_> = errors.take(ERRORS_SHOWN).collect();
    if errors.is_empty() { log.lines().next_back().map(Into::into) } else { Some(errors.join("; ")) }
}
