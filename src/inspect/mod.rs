//! `weft inspect`: finds a job from its number, and has its ranks surveyed where they run.

pub mod slurm;

use std::collections::BTreeMap;

use serde::Serialize;
use weft_debugger::survey::{Detail, Process, Rank, Survey, channel, observe, ranks_here};

use crate::error::{Context, Error, Result};
use crate::output::{self, Output};

const HINT: &str = "`weft inspect` with no argument lists your jobs";

#[derive(clap::Args)]
pub struct Args {
    /// The pid of a launcher or a rank, or a Slurm job's id; without it, your jobs are listed
    job: Option<u32>,
    /// Take JOB as a Slurm job's id, even if a job's process here has that pid
    #[arg(long, requires = "job")]
    slurm: bool,
    /// Show every rank by itself, with its process and host
    #[arg(long, requires = "job")]
    all: bool,
    /// What runs on each of a Slurm job's nodes
    #[arg(long, hide = true, requires = "job")]
    survey_this_node: bool,
}

pub fn run(args: Args, output: &Output) -> Result<()> {
    let Some(job) = args.job else { return list(output) };
    if args.survey_this_node {
        return slurm::answer(job);
    }
    let local = if args.slurm { None } else { survey_process(Process(job))? };
    let survey = local
        .map_or_else(|| slurm::survey(job).unwrap_or_else(|| Err(unknown(Process(job), "inspect"))), Ok)?;
    if survey.ranks.is_empty() {
        let why = survey.problems.first().map_or("none has started Weft's MPI", String::as_str);
        return Err(Error::failed(format!("no rank of job {job} can be seen: {why}")));
    }
    let reports = survey.reports();
    let detail = if args.all { Detail::EachRank } else { Detail::Screenful };
    output.report(&reports, || Vec::from_iter(reports.iter().map(|it| it.text(detail))).join("\n\n"))
}

/// Makes the error for a process that is no job which this user may `verb`.
pub fn unknown(process: Process, verb: &str) -> Error {
    match process.owner() {
        Some(_) if !is_ours(process) => {
            Error::failed(format!("process {} belongs to another user", process.0))
                .help(format!("only a job's owner or root can {verb} it"))
        }
        _ => Error::usage(format!("{} is no running job's launcher, rank or Slurm id", process.0)).help(HINT),
    }
}

/// Whether this user may inspect `process`.
pub fn is_ours(process: Process) -> bool {
    let user = rustix::process::getuid();
    process.owner().is_some_and(|owner| user.is_root() || owner == user.as_raw())
}

fn this_host() -> String {
    rustix::system::uname().nodename().to_string_lossy().into()
}

pub fn own_program() -> Result<std::path::PathBuf> {
    std::env::current_exe().context(|| "cannot find the weft command itself".into())
}

/// Returns the job's `mpiexec`, or its proxy on this host.
pub fn launcher_of(process: Process) -> Option<Process> {
    let listeners = channel::listeners();
    // Such as `salloc`, or a script, around one `mpiexec`.
    let below: Vec<_> = listeners.iter().filter(|it| it.lineage().any(|above| above == process)).collect();
    let only_below = if let [one] = below[..] { Some(*one) } else { None };
    process.lineage().find(|it| listeners.contains(it)).or(only_below)
}

/// Surveys the job that `process` is part of. Returns `None` if the process is no part of a job.
fn survey_process(process: Process) -> Result<Option<Survey>> {
    if !is_ours(process) {
        return Ok(None);
    }
    if let Some(launcher) = launcher_of(process) {
        return channel::ask(launcher)
            .map(Some)
            .context(|| format!("cannot ask mpiexec, process {}", launcher.0));
    }
    if let Some(job) = slurm::job_of_srun(process) {
        return slurm::survey(job).transpose();
    }
    let ranks = named_ranks();
    let Some((_, world)) = ranks.iter().find(|(rank, _)| rank.process.lineage().any(|it| it == process))
    else {
        return Ok(None);
    };
    let here: Vec<_> = ranks.iter().filter(|(_, other)| other == world).map(|(rank, _)| *rank).collect();
    let elsewhere = slurm::job_of(here[0].process).filter(|_| here.len() < world.1 as usize);
    elsewhere.and_then(slurm::survey).unwrap_or_else(|| Ok(observe(&here, &this_host()))).map(Some)
}

/// Returns this user's ranks on this host, with the name and size of each one's world.
fn named_ranks() -> Vec<(Rank, (String, u32))> {
    let name = |rank: Rank| rank.snapshot().ok().map(|it| (rank, (it.job, it.size)));
    ranks_here(is_ours).into_iter().filter_map(name).collect()
}

#[derive(Serialize)]
struct Listed {
    job: u32,
    launcher: &'static str,
    /// The job's size, which is unknown when none runs on this host.
    ranks: Option<u32>,
    name: String,
}

fn list(output: &Output) -> Result<()> {
    let listeners: Vec<_> = channel::listeners().into_iter().filter(|it| is_ours(*it)).collect();
    let unseen = |job, launcher, name| ((launcher, job), Listed { job, launcher, ranks: None, name });
    let mut jobs: BTreeMap<_, _> = listeners.iter().map(|it| unseen(it.0, "mpiexec", it.name())).collect();
    jobs.extend(slurm::running_jobs().into_iter().map(|(job, name)| unseen(job, "slurm", name)));
    let mut first_ranks = BTreeMap::new();
    for (Rank { process, .. }, world) in named_ranks() {
        let size = world.1;
        let (launcher, job) =
            match (process.lineage().find(|it| listeners.contains(it)), slurm::job_of(process)) {
                (Some(mpiexec), _) => ("mpiexec", mpiexec.0),
                (None, Some(job)) => ("slurm", job),
                (None, None) => ("other", *first_ranks.entry(world).or_insert(process.0)),
            };
        jobs.insert((launcher, job), Listed { job, launcher, ranks: Some(size), name: process.name() });
    }
    let jobs = Vec::from_iter(jobs.into_values());
    output.report(&jobs, || {
        let row = |it: &Listed| {
            let ranks = it.ranks.map_or("?".into(), |ranks| ranks.to_string());
            vec![it.job.to_string(), it.launcher.into(), ranks, it.name.clone()]
        };
        let heading = ["JOB", "LAUNCHER", "RANKS", "NAME"].map(String::from).to_vec();
        match jobs.is_empty() {
            true => "You have no running job.".into(),
            false => output::table(&Vec::from_iter([heading].into_iter().chain(jobs.iter().map(row)))),
        }
    })
}
