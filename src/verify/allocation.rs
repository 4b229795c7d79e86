//! The hosts to verify. The bundled `mpiexec` reads them, so every list, file and scheduler means what it does to a job.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::build::embedded::MPIEXEC;
use crate::error::{Context, Error, Result};
use crate::shell::capture_text;
use crate::{files, output};

#[derive(Default, clap::Args)]
pub struct HostOptions {
    /// Try each of these hosts, as in node[01-16],gpu1; the default is the scheduler's allocation
    #[arg(long, value_name = "LIST")]
    hosts: Option<String>,
    /// Try each host in this file
    #[arg(long, value_name = "FILE", conflicts_with = "hosts")]
    hostfile: Option<PathBuf>,
}

impl HostOptions {
    pub fn are_named(&self) -> bool {
        self.hosts.is_some() || self.hostfile.is_some()
    }

    /// Returns the hosts that were named, or those of an allocation that has several. It works in `folder`.
    pub fn hosts(&self, folder: &Path) -> Result<Vec<String>> {
        let folder = tempfile::tempdir_in(folder).cannot("write in", folder)?;
        let program = folder.path().join("mpiexec");
        files::write_program(&program, MPIEXEC)?;
        let mut command = Command::new(program);
        command.stdin(Stdio::null()).args(["--do-not-launch", "--display-allocation", "-n", "1"]);
        command.args(self.hosts.iter().flat_map(|list| ["-hosts", list]));
        command.args(self.hostfile.iter().flat_map(|file| [Path::new("-hostfile"), file]));
        let names = |listing: String| {
            Vec::from_iter(listing.lines().filter_map(|line| Some(line.split_once(" slots=")?.0.to_owned())))
        };
        let listed = capture_text(command.arg("true")).map(names);
        if self.are_named() {
            return listed.context(|| "cannot read the hosts".into()).map_err(Error::into_usage);
        }
        match listed {
            Ok(hosts) if hosts.len() > 1 => return Ok(hosts),
            Ok(_) => {}
            Err(error) => {
                output::note(format_args!("The allocation's hosts will not each be tried: {error}"))
            }
        }
        Ok(Vec::new())
    }
}
