//! Grid Engine. `qrsh -inherit` has the host's shepherd run a shell's line, and passes standard input on.

use std::path::{Path, PathBuf};

use super::launcher::{Killing, Launch, Remote};
use super::{Allocation, Scheduler, find_program, variable, within};
use crate::{Result, hosts};

pub static GRID_ENGINE: Scheduler = Scheduler {
    title: "Grid Engine",
    names: &["sge", "qrsh"],
    programs: &["qrsh"],
    read,
    find: || find_program(GRID_ENGINE.programs, folder()),
    start,
    host_variables: &["QUEUE", "SGE_BINDING", "SGE_HGR_*", "SGE_JOB_SPOOL_DIR", "TMP", "TMPDIR"],
    hint: "see qrsh's message above; the parallel environment needs control_slaves TRUE, and the host a \
           free slot and mpiexec at the same path. -launcher ssh does without qrsh",
};

fn folder() -> Option<PathBuf> {
    Some([variable("SGE_ROOT")?, "bin".into(), variable("ARC")?].iter().collect())
}

fn read() -> Result<Option<Allocation>> {
    let Some(file) = variable("PE_HOSTFILE") else {
        let has_several =
            variable("NHOSTS").is_some_and(|count| count != "1") && variable("JOB_ID").is_some();
        return Ok(Allocation::lacking("NHOSTS", "PE_HOSTFILE").filter(|_| has_several));
    };
    if !Path::new(&file).exists() {
        let why =
            format!("PE_HOSTFILE names {file}, which only the job's first host has, outside containers");
        return Ok(Some(Allocation::unread(why)));
    }
    let lines = hosts::read_lines(file.as_ref(), |line| match line.trim() {
        "" => Ok(None),
        line => Ok(Some((
            hosts::parse_grid_engine_line(line)?,
            line.split_whitespace().nth(3).is_some_and(names_cores),
        ))),
    });
    let (hosts, bindings): (Vec<_>, Vec<_>) = lines.map_err(within("PE_HOSTFILE"))?.into_iter().unzip();
    if hosts.is_empty() {
        return Err(format!("PE_HOSTFILE: {file} names no host"));
    }
    let mut allocation = Allocation::of(hosts);
    if bindings.contains(&true) {
        let notice =
            "ignoring the cores of qsub -binding pe; with -binding set, Grid Engine keeps the ranks to them";
        allocation.notices.push(notice.into());
    }
    Ok(Some(allocation))
}

/// Whether a line's fourth column is pairs of a socket and a core, such as `0,0:0,1`, rather than `UNDEFINED`.
fn names_cores(column: &str) -> bool {
    column.contains(',')
}

fn start(launch: &Launch) -> Result<Vec<Remote>> {
    // Without -V, qrsh copies none of this host's variables, and the link carries those that the ranks need.
    launch.each(Killing::LastResort, |command, target| {
        command.args(["-inherit", target.node]).arg(target.shell_line()?);
        Ok(())
    })
}
