//! A world that `MPI_Comm_spawn` asks for has an `mpiexec` of its own, which the calling rank starts.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;

use rustix::thread::sched_setaffinity;
use weft_pmi::spawn::{Ended, Program, Spawn};
use weft_topology::affinity_mask;

use crate::binding::Width;
use crate::job::Universe;
use crate::options::{Options, Scoped};
use crate::placement::Placement;
use crate::plan::plan;
use crate::scheduler::Choices;
use crate::{Result, head, hosts, probe, process};

/// Runs the world to its end. Whatever goes wrong is for the rank to report.
pub fn run() -> Result<u8> {
    close_inherited_descriptors();
    let spawn = Spawn::read(io::stdin().lock())
        .map_err(|_| format!("{} is only for the library of this release of Weft", weft_pmi::spawn::FLAG))?;
    let ended = match options(spawn).and_then(|options| plan(options, probe::topologies)) {
        Ok(plan) => head::run(plan),
        Err(reason) => Ended { status: crate::BAD_USAGE, reason },
    };
    head::tell_parent(&ended.line());
    Ok(ended.status)
}

/// Closes what the parent rank had open, since the new job must not hold its files and pipes.
fn close_inherited_descriptors() {
    for descriptor in process::open_descriptors().into_iter().filter(|it| *it > libc::STDERR_FILENO) {
        // SAFETY: nothing in this process owns a descriptor yet.
        unsafe { libc::close(descriptor) };
    }
}

fn options(spawn: Spawn) -> Result<Options> {
    let mut universe = match &spawn.universe[..] {
        [] => {
            let mut launch = Choices::default();
            let allocated = Some(launch.allocation()?.hosts).filter(|hosts| !hosts.is_empty());
            Universe { hosts: allocated.unwrap_or_else(hosts::alone), launch, ..Universe::default() }
        }
        bytes => {
            let (universe, processors): (Universe, Vec<u32>) = postcard::from_bytes(bytes)
                .map_err(|_| "the job's mpiexec is of another release than its library; use the library's")?;
            // A rank that has since been confined to others keeps those.
            let _ = sched_setaffinity(None, &affinity_mask(&processors));
            universe
        }
    };
    let mut earlier = Placement::beside(&universe.taken);
    earlier.add(spawn.busy, &universe.hosts)?;
    universe.taken = earlier.taken();

    let mut options = Options {
        programs: spawn.programs.iter().map(program).collect::<Result<_>>()?,
        global: Scoped { hosts: universe.hosts, ..Scoped::default() },
        launch: universe.launch,
        universe_size: Some(spawn.universe_size),
        taken: universe.taken,
        parent_port: Some(spawn.port),
        ..Options::default()
    };
    // This job cannot know which processors the other worlds are bound to.
    options.binding.width = Width::Unbound;
    Ok(options)
}

fn program(program: &Program) -> Result<(Scoped, Vec<OsString>)> {
    let word = |bytes: &[u8]| OsStr::from_bytes(bytes).to_owned();
    let mut own =
        Scoped { count: Some(program.count), app_number: Some(program.app_number), ..Scoped::default() };
    for [key, value] in &program.hints {
        let in_key = |problem| format!("the info key {}: {problem}", String::from_utf8_lossy(key));
        match &key[..] {
            b"wdir" => own.directory = Some(word(value).into()),
            b"path" => own.search_path = Some(word(value)),
            b"host" => own.hosts.extend(hosts::parse_list(&String::from_utf8_lossy(value)).map_err(in_key)?),
            b"hostfile" => own.hosts.extend(hosts::read_file(word(value).as_ref()).map_err(in_key)?),
            b"env" => {
                for line in value.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()) {
                    let at = line.iter().position(|byte| *byte == b'=').filter(|at| *at > 0);
                    let at = at.ok_or_else(|| in_key("write one NAME=VALUE on each line".into()))?;
                    own.variables.push((word(&line[..at]), word(&line[at + 1..])));
                }
            }
            _ => {}
        }
    }
    Ok((own, program.command.iter().map(|bytes| word(bytes)).collect()))
}
