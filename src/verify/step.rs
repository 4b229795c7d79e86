//! Runs one of a flow's commands, and says in a line what went wrong with it.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use super::evidence;
use super::process::{Ending, LOG_LIMIT_MIB, Supervisor};
use crate::error::{Context, Error, Result};
use crate::files;
use crate::shell::Shell;
use crate::text::printable;

/// One run of a flow, whose steps share a folder, a log and a time limit.
pub struct Attempt<'a> {
    pub supervisor: &'a Supervisor,
    pub shell: Shell,
    pub launcher: &'a str,
    pub work: PathBuf,
    pub log: File,
    pub start: Instant,
    pub timeout: u32,
}

/// What one of a flow's commands printed, and how it ended.
pub struct Step {
    pub output: String,
    /// What went wrong, or `None` if it succeeded.
    pub trouble: Option<String>,
    pub was_ended: bool,
}

/// One of several runs of a command.
pub struct Launch<'a> {
    pub launcher: &'a str,
    pub shell: Shell,
    /// A folder of its own, which does not exist yet.
    pub folder: PathBuf,
}

fn read_from(mut log: &File, from: u64) -> std::io::Result<String> {
    let mut output = Vec::new();
    log.seek(SeekFrom::Start(from))?;
    log.take(LOG_LIMIT_MIB << 20).read_to_end(&mut output)?;
    Ok(String::from_utf8_lossy(&output).into_owned())
}

impl Attempt<'_> {
    /// Runs `script` as the step `name`.
    pub fn step(&mut self, name: &str, script: &str) -> Result<Step> {
        let run = || -> std::io::Result<_> {
            self.announce(name, script, &self.shell)?;
            let from = self.log.metadata()?.len();
            let command = self.command(name, script, &self.shell, self.launcher);
            let deadline = self.start + Duration::from_secs(self.timeout.into());
            let endings = self.supervisor.run(vec![(command, &self.log)], deadline)?;
            Ok((endings[0], read_from(&self.log, from)?))
        };
        let (ending, output) = run().cannot("run a flow in", &self.work)?;
        self.conclude(name, ending, output)
    }

    /// Runs `script` once for each launch, all at once and with the whole time limit. Each gets its turn in the log.
    pub fn steps_at_once(&mut self, name: &str, script: &str, launches: &[Launch]) -> Result<Vec<Step>> {
        let create_log = |launch: &Launch| {
            files::create_parent(&launch.folder.join(evidence::LOADER_LOG))?;
            let path = launch.folder.with_extension("log");
            File::options().read(true).append(true).create(true).open(&path).cannot("create", &path)
        };
        let logs = launches.iter().map(create_log).collect::<Result<Vec<_>>>()?;
        let commands =
            launches.iter().map(|launch| self.command(name, script, &launch.shell, launch.launcher));
        let deadline = Instant::now() + Duration::from_secs(self.timeout.into());
        let endings = self
            .supervisor
            .run(commands.zip(&logs).collect(), deadline)
            .cannot("run a flow in", &self.work)?;
        let mut steps = Vec::new();
        for ((launch, log), ending) in launches.iter().zip(&logs).zip(endings) {
            let copy = || -> std::io::Result<_> {
                let output = read_from(log, 0)?;
                self.announce(name, script, &launch.shell)?;
                (&self.log).write_all(output.as_bytes()).map(|()| output)
            };
            let output = copy().cannot("log in", &self.work)?;
            steps.push(self.conclude(name, ending, output)?);
        }
        Ok(steps)
    }

    fn announce(&self, name: &str, script: &str, shell: &Shell) -> std::io::Result<()> {
        let setting =
            |name| Some(format!("{name}={}", shell.get(name).filter(|it| !it.is_empty())?.display()));
        let settings = Vec::from_iter(["RANKS", "HOSTS"].into_iter().filter_map(setting)).join(" ");
        writeln!(&self.log, "--- {name}, with {settings}\n{}\n--- output", script.trim())
    }

    fn command(&self, name: &str, script: &str, shell: &Shell, launcher: &str) -> Command {
        let functions = format!(". \"$FLOW_SOURCES/functions.sh\"; launch() {{ {launcher} \"$@\"; }}");
        let mut command = shell.command("/bin/sh");
        command.args(["-ec", &format!("{functions}; {script}"), name]).current_dir(&self.work);
        command
    }

    fn conclude(&mut self, name: &str, ending: Ending, output: String) -> Result<Step> {
        let trouble = match ending {
            Ending::Interrupted => return Err(Error::failed("verification was interrupted")),
            Ending::Exited(status) if status.success() => None,
            Ending::Exited(status) => Some(match status.code() {
                Some(code) => format!("{name} exited with status {code}"),
                None => format!("{name} ended with {status}"),
            }),
            Ending::TimedOut => Some(format!("{name} was ended at the time limit of {} s", self.timeout)),
            Ending::LogTooLong => Some(format!("{name} was ended after printing {LOG_LIMIT_MIB} MiB")),
        };
        if let Some(trouble) = &trouble {
            writeln!(self.log, "--- {trouble}").cannot("log in", &self.work)?;
        }
        Ok(Step { output, trouble, was_ended: !matches!(ending, Ending::Exited(_)) })
    }
}

impl Step {
    /// Says why the step failed, if it did or if it printed any text to `reject`.
    pub fn failure(&self, reject: &[String]) -> Option<String> {
        if self.was_ended {
            return self.trouble.clone();
        }
        if let Some(text) = reject.iter().find(|text| evidence::mentions(&self.output, text)) {
            let line = self.output.lines().find(|line| evidence::mentions(line, text));
            return Some(format!("it printed \"{}\"", one_line(line.unwrap_or(text))));
        }
        let trouble = self.trouble.as_ref()?;
        Some(match first_error(&self.output).or_else(|| last_line(&self.output)) {
            Some(line) => format!("{trouble}: {line}"),
            None => trouble.clone(),
        })
    }
}

/// Returns the first line that reports an error. Commands that make echoes, warnings and quoted source may hold the
/// word too, as in `error.f`.
fn first_error(output: &str) -> Option<String> {
    const REPORTS: &[&str] = &[
        "error:",
        "error #",
        "error at ",
        "fatal error",
        "undefined reference",
        ": cannot ",
        "not found",
        "no such file",
        "fortran-s-",
        "fortran-f-",
    ];
    let lines = Vec::from_iter(output.lines());
    let first = |is_error: fn(&str) -> bool| {
        lines.iter().map(|line| line.to_lowercase()).position(|line| {
            let is_source =
                line.trim_start_matches(|c: char| c.is_ascii_digit() || c == ' ').starts_with('|');
            is_error(&line) && !is_source && !line.contains("warning")
        })
    };
    let index = first(|line| REPORTS.iter().any(|report| line.contains(report)))
        .or_else(|| first(|line| line.split_whitespace().any(|word| ["error", "cannot"].contains(&word))))?;
    // gfortran gives the place first, as in `cg.f:26:20:`, and then the source.
    let is_place = |line: &&&str| {
        line.strip_suffix(':')
            .is_some_and(|it| it.contains(':') && it.ends_with(|c: char| c.is_ascii_digit()))
    };
    let is_placeless = ["Error:", "Fatal Error:"].iter().any(|start| lines[index].starts_with(start));
    let place = lines[..index].iter().rev().take(8).find(is_place).filter(|_| is_placeless);
    Some(one_line(&format!("{} {}", place.unwrap_or(&""), lines[index])))
}

pub fn last_line(output: &str) -> Option<String> {
    output.lines().rfind(|line| !line.trim().is_empty() && !line.contains(": transport ")).map(one_line)
}

/// Returns `text` as one line that is short enough for a table; the log has the rest.
pub fn one_line(text: &str) -> String {
    printable(text).split_whitespace().collect::<Vec<_>>().join(" ").chars().take(300).collect()
}
