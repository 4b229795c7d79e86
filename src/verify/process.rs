//! Runs one step of a flow under its limits, and ends every process that the step started.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::{
    Pid, Signal, WaitOptions, getpid, kill_process, kill_process_group, set_child_subreaper, waitpid,
};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::flag;

/// The size of log at which a step is ended.
pub const LOG_LIMIT_MIB: u64 = 256;
/// Time for a launcher to end its ranks on other hosts, which no signal from here reaches.
const GRACE: Duration = Duration::from_secs(2);
/// How long to wait for killed processes. A process in uninterruptible sleep may never die; verification goes on
/// without it.
const KILL_TIMEOUT: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(3);

/// How a step ended.
#[derive(Clone, Copy)]
pub enum Ending {
    Exited(ExitStatus),
    TimedOut,
    LogTooLong,
    Interrupted,
}

/// Runs the steps of flows. While it lives, a signal to stop ends the step before it ends `weft`.
pub struct Supervisor {
    interrupted: Arc<AtomicBool>,
    finished: Arc<AtomicBool>,
    /// Children that were not started by a flow, such as the `tee` of `weft verify > >(tee log)`.
    bystanders: HashSet<Pid>,
}

impl Supervisor {
    pub fn start() -> io::Result<Self> {
        // Launchers leave their process group and session, but orphans cannot leave a subreaper.
        set_child_subreaper(Some(getpid()))?;
        let supervisor = Self {
            interrupted: Arc::default(),
            finished: Arc::default(),
            bystanders: descendants(&HashSet::new()).into_iter().collect(),
        };
        for signal in [SIGINT, SIGTERM, SIGHUP].into_iter().filter(|&signal| !is_ignored(signal)) {
            flag::register_conditional_default(signal, supervisor.finished.clone())?;
            flag::register(signal, supervisor.interrupted.clone())?;
        }
        Ok(supervisor)
    }

    /// Runs the commands at once, each with its log, until each ends or passes a limit. Then it ends all that they
    /// started.
    pub fn run(&self, commands: Vec<(Command, &File)>, deadline: Instant) -> io::Result<Vec<Ending>> {
        let start = |(mut command, log): (Command, &'_ File)| {
            command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?).process_group(0);
            Ok((command.spawn()?, log.try_clone()?))
        };
        let children = commands.into_iter().map(start).collect::<io::Result<Vec<_>>>();
        let endings = children.and_then(|children| self.watch(children, deadline));
        self.end_all();
        endings
    }

    fn watch(&self, mut children: Vec<(Child, File)>, deadline: Instant) -> io::Result<Vec<Ending>> {
        let mut endings = vec![None; children.len()];
        loop {
            for ((child, log), ending) in children.iter_mut().zip(&mut endings) {
                if ending.is_none() {
                    *ending = self.ending(child, log, deadline)?;
                }
            }
            if let Some(endings) = endings.iter().copied().collect() {
                return Ok(endings);
            }
            sleep(POLL);
        }
    }

    fn ending(&self, child: &mut Child, log: &File, deadline: Instant) -> io::Result<Option<Ending>> {
        Ok(if self.interrupted.load(Ordering::Relaxed) {
            Some(Ending::Interrupted)
        } else if log.metadata()?.len() > LOG_LIMIT_MIB << 20 {
            // It must not fill the disk while the others run.
            let _ = kill_process_group(Pid::from_child(child), Signal::TERM);
            Some(Ending::LogTooLong)
        } else if let Some(status) = child.try_wait()? {
            Some(Ending::Exited(status))
        } else {
            (Instant::now() > deadline).then_some(Ending::TimedOut)
        })
    }

    fn end_all(&self) {
        let start = Instant::now();
        let mut asked = HashSet::new();
        loop {
            let left = descendants(&self.bystanders);
            if left.is_empty() || start.elapsed() > KILL_TIMEOUT {
                return;
            }
            // Errors mean that the process has just gone, or is not yet our own child.
            for pid in left {
                if start.elapsed() > GRACE {
                    let _ = kill_process(pid, Signal::KILL);
                } else if asked.insert(pid) {
                    let _ = kill_process(pid, Signal::TERM);
                }
                let _ = waitpid(Some(pid), WaitOptions::NOHANG);
            }
            sleep(POLL);
        }
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        self.finished.store(true, Ordering::Relaxed);
    }
}

/// Whether the caller, `nohup` for one, asked that this signal be ignored.
fn is_ignored(signal: i32) -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok())
        .is_some_and(|mask| mask >> (signal - 1) & 1 == 1)
}

/// Returns every process below this one, apart from the `spared` and those below them.
fn descendants(spared: &HashSet<Pid>) -> Vec<Pid> {
    let mut children: HashMap<Pid, Vec<Pid>> = HashMap::new();
    for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
        let pid = entry.file_name().to_str().and_then(|name| Pid::from_raw(name.parse().ok()?));
        if let Some(pid) = pid.filter(|pid| !spared.contains(pid))
            && let Some(parent) = parent_of(pid)
        {
            children.entry(parent).or_default().push(pid);
        }
    }
    let mut found = Vec::new();
    let mut unvisited = vec![getpid()];
    while let Some(parent) = unvisited.pop() {
        let below = children.remove(&parent).unwrap_or_default();
        unvisited.extend(&below);
        found.extend(below);
    }
    found
}

fn parent_of(pid: Pid) -> Option<Pid> {
    let stat = fs::read(format!("/proc/{}/stat", pid.as_raw_nonzero())).ok()?;
    // The line is "PID (NAME) STATE PARENT …", and the name may hold anything.
    Pid::from_raw(String::from_utf8_lossy(&stat).rsplit_once(") ")?.1.split(' ').nth(1)?.parse().ok()?)
}
