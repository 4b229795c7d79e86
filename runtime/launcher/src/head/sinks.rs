//! Writes the ranks' text, with its prefixes, to `mpiexec`'s own output and to files.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Instant;

use rustix::fs::fstat;
use rustix::stdio::{stderr, stdout};
use weft_settings::limits::explain;

use crate::job::Job;
use crate::output::{Output, Pattern, Writer};
use crate::process::write_all;
use crate::protocol::Stream;

/// How many files are kept open at once. A job may have more than a process may have open.
const MOST_OPEN: usize = 256;

/// A file's device and inode. Several names may lead to it.
type Identity = (u64, u64);

/// The destinations of the job's output.
pub struct Sinks {
    output: Output,
    label: bool,
    hosts: Vec<String>,
    host_of_rank: Vec<u32>,
    start: Instant,
    /// For each of `mpiexec`'s own destinations, the rank whose line is unfinished there.
    open_line: [Option<u32>; 2],
    destinations: [Option<Identity>; 2],
    /// For each file that has been written, the rank whose line is unfinished there.
    files: HashMap<Identity, Option<u32>>,
    open_files: HashMap<PathBuf, (File, Identity)>,
    /// Whether existing files are added to, as they are in a restarted job.
    keeps_files: bool,
}

impl Sinks {
    /// Prepares the destinations. It opens rank 0's files, so that a wrong path starts nothing.
    pub fn new(output: Output, label: bool, job: &Job) -> io::Result<Sinks> {
        let destinations =
            [stdout(), stderr()].map(|stream| fstat(stream).ok().map(|it| (it.st_dev, it.st_ino)));
        let mut sinks = Sinks {
            output,
            label,
            hosts: job.hosts.clone(),
            host_of_rank: job.host_of_rank.clone(),
            start: Instant::now(),
            open_line: [None; 2],
            destinations,
            files: HashMap::new(),
            open_files: HashMap::new(),
            keeps_files: job.restart().is_some(),
        };
        for stream in [Stream::Out, Stream::Error] {
            // Closing a pipe again would end its reader.
            let is_pipe = |path: PathBuf| path.metadata().is_ok_and(|it| it.file_type().is_fifo());
            if !sinks.path(0, stream).is_some_and(is_pipe) {
                sinks.write_file(0, stream, &[])?;
            }
        }
        // The proxies are yet to be forked.
        sinks.open_files.clear();
        Ok(sinks)
    }

    /// Writes a rank's text wherever it goes. Text with no rank is `mpiexec`'s own.
    pub fn write(&mut self, rank: Option<u32>, stream: Stream, text: &[u8]) -> io::Result<()> {
        let is_filed = rank.map_or(Ok(false), |rank| self.write_file(rank, stream, text))?;
        if is_filed && self.output.has_no_copy {
            return Ok(());
        }
        let prefix = rank.map(|rank| self.prefix(rank)).unwrap_or_default();
        let is_same = self.destinations[0] == self.destinations[1];
        let open_line = &mut self.open_line[if is_same { 0 } else { stream as usize }];
        Ok(write_all([stdout(), stderr()][stream as usize], &lines(open_line, rank, &prefix, text))?)
    }

    fn path(&self, rank: u32, stream: Stream) -> Option<PathBuf> {
        // A rank keeps to one file, so the time in its name is that of the start.
        Some(OsString::from_vec(self.fill(self.output.files[stream as usize].as_ref()?, rank, 0)).into())
    }

    /// Writes to the rank's file for this stream, and returns whether it has one.
    fn write_file(&mut self, rank: u32, stream: Stream, text: &[u8]) -> io::Result<bool> {
        let Some(path) = self.path(rank, stream) else { return Ok(false) };
        let prefix = self.prefix(rank);
        let mut write = || {
            if !self.open_files.contains_key(&path) {
                if self.open_files.len() == MOST_OPEN {
                    self.open_files.clear();
                }
                self.open_files.insert(path.clone(), self.open(&path)?);
            }
            let (file, identity) = &self.open_files[&path];
            let open_line = self.files.entry(*identity).or_default();
            Ok(write_all(file.as_fd(), &lines(open_line, Some(rank), &prefix, text))?)
        };
        write().map_err(|error| io::Error::other(format!("{}: {}", path.display(), explain(&error))))?;
        Ok(true)
    }

    fn open(&self, path: &Path) -> io::Result<(File, Identity)> {
        let identity_of = |file: &fs::Metadata| (file.dev(), file.ino());
        // One of `mpiexec`'s own destinations keeps its text, and its writers must share a position in it.
        if let Ok(identity) = path.metadata().as_ref().map(identity_of)
            && let Some(own) = self.destinations.iter().position(|it| *it == Some(identity))
        {
            return Ok(([stdout(), stderr()][own].try_clone_to_owned()?.into(), identity));
        }
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let file = File::options().create(true).append(true).open(path)?;
        let metadata = file.metadata()?;
        let identity = identity_of(&metadata);
        if metadata.is_file() && !self.keeps_files && !self.files.contains_key(&identity) {
            file.set_len(0)?;
        }
        Ok((file, identity))
    }

    fn fill(&self, pattern: &Pattern, rank: u32, seconds: u64) -> Vec<u8> {
        let host_number = self.host_of_rank[rank as usize];
        let host = &self.hosts[host_number as usize];
        pattern.fill(&Writer { rank, size: self.host_of_rank.len(), host, host_number, seconds })
    }

    fn prefix(&self, rank: u32) -> Vec<u8> {
        let mut prefix = if self.output.has_timestamps { timestamp() } else { Vec::new() };
        match &self.output.prefix {
            Some(pattern) => prefix.extend(self.fill(pattern, rank, self.start.elapsed().as_secs())),
            None if self.label => prefix.extend(format!("[{rank}] ").bytes()),
            None => {}
        }
        prefix
    }
}

/// Ends another writer's `open_line`, and puts `prefix` before each line that starts here.
fn lines(open_line: &mut Option<u32>, rank: Option<u32>, prefix: &[u8], text: &[u8]) -> Vec<u8> {
    let continues = open_line.is_some() && *open_line == rank;
    let mut bytes = if open_line.is_some() && !continues { vec![b'\n'] } else { Vec::new() };
    *open_line = rank.filter(|_| text.last().is_some_and(|last| *last != b'\n'));
    if prefix.is_empty() {
        bytes.extend_from_slice(text);
        return bytes;
    }
    for (number, line) in text.split_inclusive(|&byte| byte == b'\n').enumerate() {
        bytes.extend(prefix.iter().filter(|_| number > 0 || !continues).chain(line));
    }
    bytes
}

fn timestamp() -> Vec<u8> {
    let mut text = vec![0u8; 64];
    // SAFETY: zeros are a valid `tm`, each pointer is to a live value, and `strftime` is told the buffer's length.
    let length = unsafe {
        let now = libc::time(std::ptr::null_mut());
        let mut parts = std::mem::zeroed();
        libc::localtime_r(&now, &mut parts);
        libc::strftime(text.as_mut_ptr().cast(), text.len(), c"[%F %T] ".as_ptr(), &parts)
    };
    text.truncate(length);
    text
}
