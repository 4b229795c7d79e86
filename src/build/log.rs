//! The log of one variant's build.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use weft_modules::quote;

use crate::error::{Context, Error, Result};
use crate::files;

const LAST_LINES: usize = 15;

/// A file that gets each command of a build, and all that it prints.
pub struct Log {
    path: PathBuf,
    file: File,
}

impl Log {
    pub fn create(path: &Path) -> Result<Log> {
        // A new file, in case a killed build's compilers are still writing to the old one.
        files::remove(path)?;
        files::create_parent(path)?;
        let file = File::options().create(true).read(true).append(true).open(path).cannot("create", path)?;
        Ok(Log { path: path.into(), file })
    }

    /// Runs `command` with its output in the log. If it fails, the error ends with its last lines.
    pub fn run(&self, command: &mut Command) -> Result<()> {
        let words = [command.get_program()].into_iter().chain(command.get_args());
        let words: Vec<String> = words.map(|word| quote::sh(&word.to_string_lossy())).collect();
        let mut file = &self.file;
        let start = writeln!(file, "$ {}", words.join(" ")).and_then(|()| file.stream_position());
        let start = start.cannot("write", &self.path)?;
        let copy = || file.try_clone().cannot("write", &self.path);
        let status = command.stdout(copy()?).stderr(copy()?).status().cannot("run", &words[0])?;
        if status.success() {
            return Ok(());
        }
        let tail = self.since(start).cannot("read", &self.path)?;
        let lines: Vec<&str> = tail.lines().collect();
        let last: String = lines[lines.len().saturating_sub(LAST_LINES)..]
            .iter()
            .map(|line| format!("\n  {line}"))
            .collect();
        Err(Error::failed(format!("{} failed ({status}){last}", words[0])))
    }

    fn since(&self, start: u64) -> std::io::Result<String> {
        let mut file = &self.file;
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(start.max(file.metadata()?.len().saturating_sub(16 << 10))))?;
        file.read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into())
    }
}
