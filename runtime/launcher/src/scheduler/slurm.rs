//! Slurm. One `srun` starts the proxies of a job, or of one component of a heterogeneous job.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::process::{Command, Stdio};

use super::choices::command_in;
use super::launcher::{Killing, Launch, Remote, Target, matches};
use super::{Allocation, Scheduler, Share, variable, within};
use crate::Result;
use crate::hosts::{self, Host};
use crate::proxy_command::proxy_command;

pub static SLURM: Scheduler = Scheduler {
    title: "Slurm",
    names: &["slurm", "srun"],
    programs: &["srun"],
    read,
    find: || command_in(&weft_settings::SRUN),
    start,
    host_variables: &[],
    hint: "see srun's message above; the job must still be running, with mpiexec at the same path on each node",
};

/// The variable that gives a step all that the job has on its nodes, from Slurm 23.11 on. Older releases do not read
/// it.
pub const EXTERNAL_LAUNCHER: &str = "SLURM_EXTERNAL_LAUNCHER";

/// Variables by which srun would shape the proxies as it does tasks, or divert the link. The ranks get them back.
const WITHHELD: [&str; 34] = [
    "SLURM_ARBITRARY_NODELIST",
    "SLURM_BCAST",
    "SLURM_CPUS_PER_GPU",
    "SLURM_CPUS_PER_TASK",
    "SLURM_DISTRIBUTION",
    "SLURM_EXACT",
    "SLURM_EXCLUSIVE",
    "SLURM_GPUS",
    "SLURM_GPUS_PER_NODE",
    "SLURM_GPUS_PER_SOCKET",
    "SLURM_GPUS_PER_TASK",
    "SLURM_GPU_BIND",
    "SLURM_HINT",
    "SLURM_HOSTFILE",
    "SLURM_LABELIO",
    "SLURM_MEM_BIND",
    "SLURM_MEM_PER_CPU",
    "SLURM_MEM_PER_GPU",
    "SLURM_MEM_PER_NODE",
    "SLURM_NTASKS_PER_CORE",
    "SLURM_NTASKS_PER_GPU",
    "SLURM_NTASKS_PER_SOCKET",
    "SLURM_NTASKS_PER_TRES",
    "SLURM_SRUN_MULTI",
    "SLURM_STDERRMODE",
    "SLURM_STDINMODE",
    "SLURM_STDOUTMODE",
    "SLURM_TRES_BIND",
    "SLURM_TRES_PER_TASK",
    "SLURM_UNBUFFEREDIO",
    "SRUN_CPUS_PER_TASK",
    "SRUN_ERROR",
    "SRUN_INPUT",
    "SRUN_OUTPUT",
];

/// Whether srun must not see this variable. It reads each of them for a component too, under a longer name.
pub fn is_withheld(name: &OsStr) -> bool {
    let name = name.to_string_lossy();
    let component = name.split_once("_HET_GROUP_").or(name.split_once("_PACK_GROUP_"));
    WITHHELD.contains(&component.map_or(&*name, |(plain, _)| plain))
}

fn read() -> Result<Option<Allocation>> {
    if variable("SLURM_JOB_ID").is_none() {
        return Ok(None);
    }
    let mut allocation = Allocation::default();
    let size = variable("SLURM_HET_SIZE").map(|size| hosts::count(&size).map_err(within("SLURM_HET_SIZE")));
    for group in 0..size.transpose()?.unwrap_or(0) as usize {
        let suffix = format!("_HET_GROUP_{group}");
        let Some(hosts) = component(&suffix, &mut allocation.notices)? else {
            let notice =
                format!("SLURM_JOB_NODELIST{suffix} is not set, so the job may have hosts that go unused");
            allocation.notices.push(notice);
            break;
        };
        for Host { name, .. } in &hosts {
            let share = Share { number: Some(group), ..Share::default() };
            let first = allocation.shares.entry(name.clone()).or_insert(share).number.unwrap_or(group);
            if first != group {
                allocation.notices.push(format!(
                    "{name} is in components {first} and {group}, and all its ranks run within the limits of {first}"
                ));
            }
        }
        allocation.hosts.extend(hosts);
    }
    if allocation.hosts.is_empty() {
        match component("", &mut allocation.notices)? {
            Some(hosts) => allocation.hosts = hosts,
            None => return Ok(Allocation::lacking("SLURM_JOB_ID", "SLURM_JOB_NODELIST")),
        }
    }
    Ok(Some(allocation))
}

/// Reads the hosts in the variables whose names end in `suffix`.
fn component(suffix: &str, notices: &mut Vec<String>) -> Result<Option<Vec<Host>>> {
    let set = |names: [&'static str; 2]| {
        let names = names.into_iter().map(|name| format!("{name}{suffix}"));
        names.filter_map(|name| variable(&name).map(|value| (name, value)))
    };
    let Some((name, list)) = set(["SLURM_JOB_NODELIST", "SLURM_NODELIST"]).next() else { return Ok(None) };
    let mut hosts = hosts::parse_list(&list).map_err(within(&name))?;
    // Inside a step, the first counts the tasks of that step and may not cover the allocation.
    let mut unfit = None;
    for (counter, text) in set(["SLURM_TASKS_PER_NODE", "SLURM_JOB_CPUS_PER_NODE"]) {
        if let Some(counts) = hosts::slot_counts(&text, hosts.len()) {
            hosts.iter_mut().zip(counts).for_each(|(host, slots)| host.slots = Some(slots));
            return Ok(Some(hosts));
        }
        let numbers =
            text.split(',').flat_map(|group| group.strip_suffix(')').unwrap_or(group).splitn(2, "(x"));
        for number in numbers {
            hosts::count(number).map_err(within(&counter))?;
        }
        unfit = Some(counter);
    }
    let notice = |counter| format!("{counter} does not fit the hosts of {name}, so each counts as one slot");
    notices.extend(unfit.map(notice));
    Ok(Some(hosts))
}

fn start(launch: &Launch) -> Result<Vec<Remote>> {
    let mut components = BTreeMap::<_, Vec<_>>::new();
    for target in &launch.targets {
        components.entry(target.share.number).or_default().push(target);
    }
    components.into_iter().map(|(group, targets)| step(launch, group, &targets)).collect()
}

/// Makes the command for one step, with one task on each host that has all the job's processors and GPUs there.
fn step(launch: &Launch, group: Option<usize>, targets: &[&Target]) -> Result<Remote> {
    let mut command = launch.command();
    let nodes = Vec::from_iter(targets.iter().map(|target| target.name));
    command.args(group.map(|group| format!("--het-group={group}")));
    command.args([format!("--nodes={}", nodes.len()), format!("--ntasks={}", nodes.len())]);
    command.args([&format!("--nodelist={}", nodes.join(",")), "--ntasks-per-node=1", "--whole", "--overlap"]);
    command.args(["--cpu-bind=none", "--mpi=none", "--export=ALL", "--input=all", "--wait=0"]);
    // A step that asks for GPUs in a way that steps do not support gets all that the job has on each node.
    command.args(inherits_gpu_count(group).then_some("--gpus-per-socket=1"));
    command.arg("--kill-on-bad-exit=0").args(proxy_command()?).env(EXTERNAL_LAUNCHER, "1");
    for (name, _) in std::env::vars_os().filter(|(name, _)| is_withheld(name)) {
        command.env_remove(name);
    }
    let hosts = targets.iter().map(|target| target.host).collect();
    // Only on standard error does srun say which host's task has died.
    Ok(Remote { hosts, command, merges_errors: true, killing: Killing::Alone })
}

/// Whether a step that asks for no GPUs takes over the job's count, as it does before 23.11. One for each task then
/// gives a proxy too few, and a total is refused on fewer nodes.
fn inherits_gpu_count(group: Option<usize>) -> bool {
    let own = |name: &str| variable(&group.map_or(name.into(), |group| format!("{name}_HET_GROUP_{group}")));
    let is_recent =
        variable("OMPI_MCA_plm_slurm_args").is_some_and(|text| text.contains("--external-launcher"));
    let counts = ["SLURM_GPUS", "SLURM_GPUS_PER_TASK", "SLURM_NTASKS_PER_GPU"];
    let may_count = counts.into_iter().any(|name| own(name).is_some())
        || own("SLURM_TRES_PER_TASK").is_some_and(|text| text.contains("gpu"));
    let Some(job) = own("SLURM_JOB_ID").filter(|_| may_count && !is_recent) else { return false };
    // The variables may be left from an outer job, and asking for GPUs that this one lacks is an error.
    let mut squeue = Command::new("squeue");
    squeue.args([
        "--noheader",
        &format!("--jobs={job}"),
        "--Format=JobID:30,tres-per-job:200,tres-per-task:200",
    ]);
    // Its own variables could filter the job out.
    for (name, _) in std::env::vars_os().filter(|(name, _)| matches(&["SQUEUE_*"], name)) {
        squeue.env_remove(name);
    }
    let listing = squeue.stdin(Stdio::null()).output().map(|output| output.stdout).unwrap_or_default();
    let is_own = |line: &&str| line.split_whitespace().next() == Some(&job);
    String::from_utf8_lossy(&listing).lines().find(is_own).is_none_or(|line| line.contains("gpu"))
}

/// Returns the host in a line such as `srun: error: node3: task 2: Killed`. Should srun ever word it otherwise, that
/// host's silence still ends the job.
pub fn host_of_failed_task(line: &str) -> Option<&str> {
    Some(line.split_once("error: ")?.1.split_once(": task ")?.0)
}
