//! The limits that the system sets for a process, and errors that name the one that was reached.

use std::io;

use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};

fn limit(resource: Resource, unit: u64) -> String {
    getrlimit(resource).current.map_or("unlimited".into(), |limit| (limit / unit).to_string())
}

/// Returns the error's text, with the limit and the fix where the process ran out of descriptors or file size.
pub fn explain(error: &io::Error) -> String {
    match Errno::from_io_error(error) {
        Some(Errno::MFILE) => {
            let files = limit(Resource::Nofile, 1);
            format!("{error}; the limit on open files (ulimit -n) is {files}, so raise it")
        }
        Some(Errno::NFILE) => format!("{error}; raise the host's limit on open files (sysctl fs.file-max)"),
        Some(Errno::FBIG) if getrlimit(Resource::Fsize).current.is_some() => {
            let size = limit(Resource::Fsize, 1024);
            format!("{error}; the limit on file size (ulimit -f) is {size} KiB, so raise it")
        }
        _ => error.to_string(),
    }
}

/// Does what [`explain`] does, for an error from starting a thread or a process. The system does not tell which limit
/// it was.
pub fn explain_spawn(error: &io::Error) -> String {
    match Errno::from_io_error(error) {
        Some(Errno::AGAIN | Errno::NOMEM) => format!(
            "{error}; raise the limit on processes and threads (ulimit -u, now {}, or the cgroup's pids.max), or \
             on address space (ulimit -v, now {})",
            limit(Resource::Nproc, 1),
            limit(Resource::As, 1024)
        ),
        _ => explain(error),
    }
}

/// Whether one of these explanations is part of `message`, which may have come from another rank.
pub fn is_explained_in(message: &str) -> bool {
    ["; the limit on ", "; raise the limit on ", "; raise the host's limit on "]
        .iter()
        .any(|it| message.contains(it))
}

/// Fails as making a file of this size would, but without the `SIGXFSZ` that ends a process with no explanation.
pub fn allows_file_of(bytes: u64) -> io::Result<()> {
    match getrlimit(Resource::Fsize).current {
        Some(limit) if bytes > limit => Err(Errno::FBIG.into()),
        _ => Ok(()),
    }
}
