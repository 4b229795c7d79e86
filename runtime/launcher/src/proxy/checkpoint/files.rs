//! The files that a job is writing. A restarted job writes their ends again, and CRIU wants the lengths that it saw.

use std::collections::BTreeSet;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Seek, SeekFrom};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::SystemTime;

use weft_checkpoint::OpenFile;
use weft_debugger::survey::Process;

use crate::Result;

/// A file that is only appended to may be a log that others share, so it is left as it is.
pub fn being_written(processes: &[Process]) -> Vec<OpenFile> {
    let describe = |process: &Process, entry: fs::DirEntry| {
        let facts =
            fs::read_to_string(format!("/proc/{}/fdinfo/{}", process.0, entry.file_name().display())).ok()?;
        let flags = facts
            .lines()
            .find_map(|line| i32::from_str_radix(line.strip_prefix("flags:")?.trim(), 8).ok())?;
        let is_written = flags & libc::O_ACCMODE == libc::O_RDWR
            || flags & (libc::O_ACCMODE | libc::O_APPEND) == libc::O_WRONLY;
        let file =
            fs::metadata(entry.path()).ok().filter(|it| is_written && it.is_file() && it.nlink() > 0)?;
        Some(OpenFile { path: fs::read_link(entry.path()).ok()?.into(), len: file.len() })
    };
    let of_process = |process| {
        let Process(pid) = process;
        let entries = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
        entries.filter_map(move |entry| describe(&process, entry))
    };
    BTreeSet::from_iter(processes.iter().copied().flat_map(of_process)).into_iter().collect()
}

/// Runs `restore` with the files cut back. What was cut off is kept in `folder`, and put back if it fails.
pub fn rewound(files: &[OpenFile], folder: &Path, restore: impl FnOnce() -> Result<()>) -> Result<()> {
    let grown = files.iter().filter(|file| fs::metadata(&file.path).is_ok_and(|now| now.len() > file.len));
    let (mut cut, unique) = (Vec::new(), SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros());
    let all_cut = grown.enumerate().try_for_each(|(number, file)| {
        let name = Path::new(&file.path).file_name().unwrap_or_default().to_string_lossy();
        let kept = folder.join(format!("cut-off-{unique}-{number}-{name:.50}"));
        let (whole, end) = cut_back(file, &kept).map_err(|error| {
            format!("cannot cut {} back to {} bytes: {error}", file.path.display(), file.len)
        })?;
        cut.push((whole, file.len, end));
        Ok(())
    });
    all_cut.and_then(|()| restore()).inspect_err(|_| {
        for (mut whole, len, mut end) in cut {
            let _ = whole
                .seek(SeekFrom::Start(len))
                .and(end.rewind())
                .and_then(|()| io::copy(&mut end, &mut whole));
        }
    })
}

/// Returns the file, and the copy of its end.
fn cut_back(file: &OpenFile, kept: &Path) -> io::Result<(File, File)> {
    let mut whole = OpenOptions::new().read(true).write(true).open(&file.path)?;
    let mut end = OpenOptions::new().read(true).write(true).create_new(true).mode(0o600).open(kept)?;
    whole.seek(SeekFrom::Start(file.len))?;
    io::copy(&mut whole, &mut end)?;
    end.sync_all()?;
    whole.set_len(file.len)?;
    Ok((whole, end))
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_written_file_is_cut_back_unless_the_restart_fails_and_a_log_never_is() {
        let scratch = tempfile::tempdir().unwrap();
        let [results, log] = ["results", "log"].map(|name| scratch.path().canonicalize().unwrap().join(name));
        let mut open =
            [File::create(&results).unwrap(), File::options().create(true).append(true).open(&log).unwrap()];
        open.iter_mut().for_each(|file| file.write_all(b"before").unwrap());
        let mut saved = being_written(&[Process(std::process::id())]);
        saved.retain(|file| file.path == results || file.path == log);
        open.iter_mut().for_each(|file| file.write_all(b" after").unwrap());
        let texts = || [&results, &log].map(|file| fs::read_to_string(file).unwrap());

        assert!(rewound(&saved, scratch.path(), || Err("no".into())).is_err());
        assert_eq!(texts(), ["before after", "before after"]);
        rewound(&saved, scratch.path(), || Ok(())).unwrap();
        assert_eq!(texts(), ["before", "before after"]);
    }
}
