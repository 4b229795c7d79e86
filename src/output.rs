//! Reports go to standard output, as text or JSON; progress and remarks go to standard error.

use std::fmt::Display;
use std::io::{ErrorKind, Write};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use crate::error::{Context, Result};

/// The form in which a command prints its report.
pub struct Output {
    pub json: bool,
}

impl Output {
    /// Prints a command's one report: `value` under `--json`, otherwise `text`.
    pub fn report(&self, value: &impl Serialize, text: impl FnOnce() -> String) -> Result<()> {
        let text = if self.json { to_json(value)? } else { text() };
        print(text.trim_end())
    }
}

pub fn to_json(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string_pretty(value).context(|| "cannot write JSON".into())? + "\n")
}

/// Prints whole lines. A reader that has gone away is no error.
pub fn print(text: &str) -> Result<()> {
    match text.lines().try_for_each(|line| writeln!(anstream::stdout(), "{line}")) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context(|| "cannot write to standard output".into()),
    }
}

/// Prints a remark for the person watching, which is no part of the report.
pub fn note(text: impl Display) {
    // With standard error gone there is nobody left to tell.
    let _ = writeln!(anstream::stderr(), "{text}");
}

/// Returns a bar of `steps` that shows only on a terminal and clears itself when dropped.
pub fn progress(title: &'static str, steps: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {prefix} {pos}/{len} {elapsed} {msg}");
    let bar = ProgressBar::new(steps as u64).with_prefix(title).with_style(style.expect("a valid template"));
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(100));
    }
    bar
}

/// Lines up `rows` in columns.
pub fn table(rows: &[Vec<String>]) -> String {
    let width =
        |column| rows.iter().flat_map(|row| row.get(column)).map(|s: &String| s.chars().count()).max();
    let widths: Vec<usize> = (0..).map_while(width).collect();
    let line = |row: &Vec<String>| {
        let line: String = row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        format!("{}\n", line.trim_end())
    };
    rows.iter().map(line).collect()
}

/// Counts a noun, as in "1 variant", "2 variants".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
