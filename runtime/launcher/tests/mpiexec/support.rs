use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

pub const MPIEXEC: &str = env!("CARGO_BIN_EXE_mpiexec");
const HANG: Duration = Duration::from_secs(60);

/// Shell functions by which a script is a PMI client.
const PMI: &str = r#"
ask() { echo "$*" >&"$PMI_FD"; read -r answer <&"$PMI_FD"; }
init() { ask cmd=init pmi_version=1 pmi_subversion=1; }
barrier() { ask cmd=barrier_in; }
finalize() { ask cmd=finalize; }
"#;

pub fn clean(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("PATH", "/usr/bin:/bin").stdin(Stdio::null()).stdout(Stdio::piped());
    command.stderr(Stdio::piped()).process_group(0);
    command
}

/// `mpiexec OPTIONS bash -c SCRIPT`
pub fn job(options: &str, script: &str) -> Command {
    let mut command = clean(MPIEXEC);
    command.args(options.split_whitespace()).args(["bash", "--norc", "-c", &format!("{PMI}{script}")]);
    command
}

pub struct Running {
    pub child: Child,
    stdout: Option<BufReader<ChildStdout>>,
}

#[derive(Debug)]
pub struct Ran {
    /// As a shell reports it.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

pub fn start(command: &mut Command) -> Running {
    let mut child = command.spawn().unwrap();
    Running { stdout: child.stdout.take().map(BufReader::new), child }
}

pub fn run(command: &mut Command) -> Ran {
    start(command).finish()
}

impl Running {
    pub fn read_until(&mut self, end: u8) -> String {
        let mut bytes = Vec::new();
        self.stdout.as_mut().unwrap().read_until(end, &mut bytes).unwrap();
        String::from_utf8(bytes).unwrap()
    }

    /// The numbers on the next lines of output.
    pub fn pids(&mut self, lines: usize) -> Vec<i32> {
        let text: String = (0..lines).map(|_| self.read_until(b'\n')).collect();
        assert_eq!(text.lines().count(), lines);
        text.split_whitespace().map(|word| word.parse().unwrap()).collect()
    }

    pub fn pid(&self) -> i32 {
        self.child.id() as i32
    }

    pub fn close_output(&mut self) {
        self.stdout = None;
    }

    pub fn finish(mut self) -> Ran {
        let (stdout, stderr) = (collect(self.stdout.take()), collect(self.child.stderr.take()));
        eventually("mpiexec ends", || self.child.try_wait().unwrap().is_some());
        let exit = self.child.wait().unwrap();
        eventually("its output closes", || stdout.is_finished() && stderr.is_finished());
        let status = exit.code().unwrap_or_else(|| 128 + exit.signal().unwrap());
        Ran { status, stdout: stdout.join().unwrap(), stderr: stderr.join().unwrap() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn collect(source: Option<impl Read + Send + 'static>) -> JoinHandle<String> {
    thread::spawn(|| source.map(|source| std::io::read_to_string(source).unwrap()).unwrap_or_default())
}

impl Ran {
    #[track_caller]
    pub fn fails(&self, status: i32, message: &str) {
        assert!(self.status == status && self.stderr.contains(message), "{self:?}");
    }

    /// The sorted lines of a job that succeeded in silence.
    #[track_caller]
    pub fn lines(&self) -> Vec<&str> {
        assert_eq!((self.status, &*self.stderr), (0, ""));
        let mut lines: Vec<_> = self.stdout.lines().collect();
        lines.sort_unstable();
        lines
    }
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < HANG, "waited in vain until {what}");
        thread::sleep(Duration::from_millis(3));
    }
}

pub fn signal(pid: i32, signal: Signal) {
    kill_process(Pid::from_raw(pid).unwrap(), signal).unwrap();
}

/// A process's state letter and parent.
pub fn state(pid: i32) -> Option<(char, i32)> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = stat.rsplit_once(") ")?.1.split(' ');
    Some((fields.next()?.chars().next()?, fields.next()?.parse().ok()?))
}

pub fn all_gone(pids: &[i32]) -> bool {
    pids.iter().all(|&pid| state(pid).is_none_or(|(letter, _)| letter == 'Z'))
}

pub fn write_script(path: &std::path::Path, text: &str) {
    // Written by another process, so that no fork of this one holds it open when it is run.
    let script = r#"printf '%s\n' "$1" >"$0" && chmod +x "$0""#;
    assert_eq!(run(clean("sh").args(["-c", script]).arg(path).arg(text)).status, 0);
}
