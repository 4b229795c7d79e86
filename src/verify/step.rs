//! Runs one of a flow's commands, and says in a line what went wrong with it.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::evidence;
use super::process::{Ending, LOG_LIMIT_MIB, Supervisor};
use crate::error::{Context, Error, Result};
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

impl Attempt<'_> {
    /// Runs `script` as the step `name`.
    pub fn step(&mut self, name: &str, script: &str) -> Result<Step> {
        let mut run = || -> std::io::Result<_> {
            writeln!(
                self.log,
                "--- {name}, with RANKS={}",
                self.shell.get("RANKS").unwrap_or_default().display()
            )?;
            writeln!(self.log, "{}\n--- output", script.trim())?;
            let from = self.log.metadata()?.len();
            let functions =
                format!(". \"$FLOW_SOURCES/functions.sh\"; launch() {{ {} \"$@\"; }}", self.launcher);
            let mut command = self.shell.command("/bin/sh");
            command.args(["-ec", &format!("{functions}; {script}"), name]).current_dir(&self.work);
            let deadline = self.start + Duration::from_secs(self.timeout.into());
            let ending = self.supervisor.run(&mut command, &self.log, deadline)?;
            let mut output = Vec::new();
            self.log.seek(SeekFrom::Start(from))?;
            (&self.log).take(LOG_LIMIT_MIB << 20).read_to_end(&mut output)?;
            Ok((ending, String::from_utf8_lossy(&output).into_owned()))
        };
        let (ending, output) = run().cannot("run a flow in", &self.work)?;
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
