//! Running a command under a time limit.

use std::io::{Read, Seek};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};

/// Generous, since it only has to tell a hang from a busy machine.
const LIMIT: Duration = Duration::from_secs(180);

#[derive(Debug)]
pub struct Ran {
    pub command: String,
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}\n{self}"))
    }

    /// Asserts that standard output or standard error holds `text`.
    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        assert!(self.stdout.contains(text) || self.stderr.contains(text), "expected {text:?} from {self}");
        self
    }
}

impl std::fmt::Display for Ran {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Ran { command, status, stdout, stderr } = self;
        write!(f, "{command}\n{status}\n--- stdout\n{stdout}--- stderr\n{stderr}")
    }
}

pub trait Run {
    /// Runs with no input. Past `limit`, kills the command's process group and panics.
    fn run_within(&mut self, limit: Duration) -> Ran;

    #[track_caller]
    fn run(&mut self) -> Ran {
        self.run_within(LIMIT)
    }

    #[track_caller]
    fn exits(&mut self, code: i32) -> Ran {
        let ran = self.run();
        assert_eq!(ran.status.code(), Some(code), "{ran}");
        ran
    }

    #[track_caller]
    fn succeeds(&mut self) -> Ran {
        self.exits(0)
    }
}

impl Run for Command {
    #[track_caller]
    fn run_within(&mut self, limit: Duration) -> Ran {
        let command = format!("{self:?}");
        // Files rather than pipes, which a stray grandchild could hold open. Appending keeps the
        // writes of several processes from overwriting each other.
        let mut files =
            [(); 2].map(|()| tempfile::Builder::new().append(true).tempfile().unwrap().into_file());
        self.stdin(Stdio::null()).stdout(files[0].try_clone().unwrap()).stderr(files[1].try_clone().unwrap());
        let mut child = self.process_group(0).spawn().unwrap_or_else(|error| panic!("{command}: {error}"));
        let group = Pid::from_child(&child);
        let (done, finished) = mpsc::channel::<()>();
        let watchdog = std::thread::spawn(move || {
            finished.recv_timeout(limit) == Err(mpsc::RecvTimeoutError::Timeout)
                && kill_process_group(group, Signal::KILL).is_ok()
        });
        let status = child.wait().unwrap();
        drop(done);
        let [stdout, stderr] = files.each_mut().map(|file| {
            let mut bytes = Vec::new();
            file.rewind().and_then(|()| file.read_to_end(&mut bytes)).unwrap();
            String::from_utf8_lossy(&bytes).into_owned()
        });
        let ran = Ran { command, status, stdout, stderr };
        assert!(!watchdog.join().unwrap(), "still running after {limit:?}: {ran}");
        ran
    }
}
