//! Jobs that Slurm runs. One more step, overlapping the job's own, surveys each node.

use std::collections::BTreeMap;
use std::process::{Command, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};
use weft_debugger::survey::{Process, Survey, channel, observe, ranks_here};

use super::{own_program, this_host};
use crate::error::{Context, Error, Result};
use crate::output;

const MARK: &str = "weft-survey ";
/// How many bytes of a survey go on one line. Slurm splits longer lines.
const BYTES_PER_LINE: usize = 600;

/// Returns what one of Slurm's commands prints, or nothing where Slurm is absent or knows no such job.
fn ask(program: &str, arguments: &[&str]) -> String {
    let ran = Command::new(program).args(arguments).stdin(Stdio::null()).output();
    ran.map(|ran| String::from_utf8_lossy(&ran.stdout).into()).unwrap_or_default()
}

/// Returns the id and name of each of this user's running jobs.
pub fn running_jobs() -> Vec<(u32, String)> {
    let listed = ask("squeue", &["--me", "--noheader", "--states=running", "--format=%A %j"]);
    let parse =
        |line: &str| line.split_once(' ').and_then(|(job, name)| Some((job.parse().ok()?, name.into())));
    listed.lines().filter_map(parse).collect()
}

pub fn job_of(rank: Process) -> Option<u32> {
    rank.variable("SLURM_JOB_ID")?.parse().ok()
}

/// Returns the job whose step `process` started, if it is an `srun`.
pub fn job_of_srun(process: Process) -> Option<u32> {
    if process.name() != "srun" {
        return None;
    }
    let steps = ask("scontrol", &["--oneliner", "show", "step"]);
    let host = this_host();
    let wanted = format!("SrunHost:Pid={}:{}", host.split('.').next()?, process.0);
    let step = steps.lines().find(|step| step.split_whitespace().any(|field| field == wanted))?;
    step.strip_prefix("StepId=")?.split('.').next()?.parse().ok()
}

/// Surveys all of a job's nodes. Returns `None` if Slurm runs no such job.
pub fn survey(job: u32) -> Option<Result<Survey>> {
    let nodes = ask("squeue", &["--noheader", "--states=running", "--format=%D", &format!("--jobs={job}")]);
    Some(survey_nodes(job, nodes.trim().parse().ok()?))
}

/// Returns the node that runs a job's batch script, or `None` if Slurm runs no such job.
pub fn first_node(job: u32) -> Option<String> {
    let node = ask("squeue", &["--noheader", "--states=running", "--format=%B", &format!("--jobs={job}")]);
    node.split_whitespace().next().map(Into::into)
}

/// Returns the start of a command for a step with one task on each of so many of the job's nodes.
pub fn beside(job: u32, nodes: u32) -> Command {
    let mut srun = Command::new("srun");
    // Those of the caller's own allocation would shape the step.
    for (name, _) in std::env::vars_os() {
        if name.to_str().is_some_and(|name| name.starts_with("SLURM_") && name != "SLURM_CONF") {
            srun.env_remove(name);
        }
    }
    srun.args([format!("--jobid={job}"), format!("--nodes={nodes}"), format!("--ntasks={nodes}")]);
    srun.args(["--ntasks-per-node=1", "--overlap", "--immediate=10", "--mpi=none", "--chdir=/"]);
    srun.stdin(Stdio::null());
    srun
}

fn survey_nodes(job: u32, nodes: u32) -> Result<Survey> {
    let weft = own_program()?;
    let mut srun = beside(job, nodes);
    srun.arg("--label").arg(&weft).args(["inspect", "--survey-this-node", &job.to_string()]);
    let ran = srun.output().context(|| "cannot run srun".into())?;

    let printed = String::from_utf8_lossy(&ran.stdout);
    let mut answers = BTreeMap::<&str, Vec<u8>>::new();
    for (task, digits) in printed.lines().filter_map(|line| line.split_once(MARK)) {
        answers.entry(task).or_default().extend(BASE64_STANDARD.decode(digits).unwrap_or_default());
    }
    let complaint = String::from_utf8_lossy(&ran.stderr).lines().next().unwrap_or_default().to_string();
    if answers.is_empty() {
        return Err(Error::failed(format!("cannot reach the nodes of Slurm job {job}: {complaint}"))
            .help(format!("the job must be your own, and its nodes must have {}", weft.display())));
    }
    let mut survey = Survey::default();
    survey.problems.extend((answers.len() < nodes as usize).then_some(complaint));
    for answer in answers.values() {
        survey.add(channel::decode(answer).context(|| format!("cannot survey a node of Slurm job {job}"))?);
    }
    Ok(survey)
}

/// Surveys a job's ranks on this node, and prints the result for the `weft` that asked.
pub fn answer(job: u32) -> Result<()> {
    let host = this_host();
    let survey = observe(&ranks_here(|process| job_of(process) == Some(job)), &host);
    let line = |bytes: &[u8]| format!("{MARK}{}\n", BASE64_STANDARD.encode(bytes));
    output::print(&channel::encode(&survey).chunks(BYTES_PER_LINE).map(line).collect::<String>())
}
