//! The options about standard input and output, and about what `mpiexec` itself prints.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::Options;
use super::placing::abbreviates;
use crate::Result;
use crate::binding::lists::List;
use crate::hosts::{MOST_RANKS, shortened};
use crate::output::Pattern;

/// What to print before the ranks start.
#[derive(Debug, Default, Clone, Copy)]
pub struct Displays {
    pub hosts: bool,
    pub map: bool,
    /// Whether to print Intel MPI's line for each host.
    pub rank_map: bool,
    /// Whether to stop after printing, and start nothing.
    pub is_all: bool,
}

impl Options {
    pub(super) fn display(&mut self, text: &str) -> Result<()> {
        for name in text.to_lowercase().split([',', ':']) {
            let is = |whole| abbreviates(name, whole);
            match name {
                _ if is("allocation") => self.displays.hosts = true,
                _ if is("map-devel") => self.displays.map = true,
                _ if is("bindings") => self.binding.report = true,
                _ if is("parseable")
                    || is("parsable")
                    || name.starts_with("topo")
                    || name.starts_with("cpus") =>
                {
                    self.ignored.push(format!("--display {}", shortened(name)));
                }
                _ => return Err(format!("{:?} is not one of allocation, map and bindings", shortened(name))),
            }
        }
        Ok(())
    }

    /// Reads the value of Open MPI's `--output`.
    pub(super) fn direct_output(&mut self, text: &str) -> Result<()> {
        for directive in text.split([',', ':']) {
            let (name, value) = directive.split_once('=').unwrap_or((directive, ""));
            let name = name.to_lowercase();
            let is = |whole| abbreviates(&name, whole);
            match value {
                "" if name.starts_with("tag") || is("rank") => self.label = true,
                "" if is("timestamp") => self.output.has_timestamps = true,
                "" if is("merge-stderr-to-stdout") => self.streams.merges_errors = true,
                "" if is("nocopy") => self.output.has_no_copy = true,
                "" if is("copy") => self.output.has_no_copy = false,
                "" if is("xml") || is("raw") => self.ignored.push(format!("--output {name}")),
                path if !path.is_empty() && is("directory") => self.output_to_folder(path.as_ref()),
                path if !path.is_empty() && is("filename") => self.output_to_files(path.as_ref()),
                _ => {
                    let known = "tag, rank, timestamp, merge-stderr-to-stdout, dir=DIR, file=NAME and nocopy";
                    return Err(format!("{:?} is not one of {known}", shortened(directive)));
                }
            }
        }
        Ok(())
    }

    pub(super) fn output_to_folder(&mut self, folder: &OsStr) {
        self.output.files =
            ["/stdout", "/stderr"].map(|end| Some(Pattern::around_rank(folder, "/1/rank.", end)));
    }

    pub(super) fn output_to_files(&mut self, name: &OsStr) {
        self.output.files = [".out", ".err"].map(|end| Some(Pattern::around_rank(name, ".1.", end)));
    }

    /// Sends a stream to files named by a pattern. Hydra then writes it nowhere else.
    pub(super) fn output_to_pattern(&mut self, stream: usize, pattern: &OsStr) -> Result<()> {
        if pattern.is_empty() {
            return Err("the file has no name".into());
        }
        self.output.files[stream] = Some(Pattern::parse(pattern.as_bytes())?);
        self.output.has_no_copy = true;
        Ok(())
    }

    pub(super) fn buffer_output(&mut self, mode: &str) -> Result<()> {
        let name = match mode {
            "0" => "none",
            "1" | "-1" => "line",
            "2" => "full",
            _ => return Err("write 0 for no buffer, 1 for lines or 2 for a full one".into()),
        };
        self.set(&weft_settings::STDOUT_BUFFERING, name);
        Ok(())
    }

    /// Reads the value of `--stdin`.
    pub(super) fn give_input(&mut self, text: &str) -> Result<()> {
        let readers = match text {
            "none" => List::default(),
            "all" => List::from(0..=MOST_RANKS),
            _ => List::parse_below(text, MOST_RANKS).map_err(|why| format!("{why}, or all, or none"))?,
        };
        self.input_rank = readers.iter().next();
        let is_shared = readers.iter().nth(1).is_some();
        self.streams.readers = is_shared.then_some(readers);
        Ok(())
    }
}
