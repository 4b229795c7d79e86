//! IBM's LSF. Like rsh, `blaunch` hands its command to a shell and passes standard input on. Unlike rsh, it copies
//! its environment.

use std::collections::BTreeMap;
use std::path::Path;

use super::launcher::{Killing, Launch, Remote, withhold_devices};
use super::{Allocation, Scheduler, find_program, variable, within};
use crate::Result;
use crate::hosts::{self, Host};

pub static LSF: Scheduler = Scheduler {
    title: "LSF",
    names: &["lsf", "blaunch"],
    programs: &["blaunch"],
    read,
    find: || find_program(LSF.programs, variable("LSF_BINDIR").map(Into::into)),
    start,
    host_variables: &["CUDA_VISIBLE_DEVICES*", "LSB_BIND_*", "LSF_PM_*", "RM_CPUTASK*", "RM_MEM*"],
    hint: "see blaunch's message above; the host must be in this job, with mpiexec at the same path. \
           -launcher ssh does without blaunch",
};

fn read() -> Result<Option<Allocation>> {
    let listed =
        |name, parse: fn(&str) -> Result<Vec<Host>>| Some(parse(&variable(name)?).map_err(within(name)));
    let in_file = |file: &str| hosts::read_file(file.as_ref());
    // Hydra reads only the first, so it is the one that scripts change.
    let hosts = listed("LSB_MCPU_HOSTS", counted_hosts)
        .or_else(|| listed("LSB_DJOB_HOSTFILE", in_file))
        .or_else(|| listed("LSB_DJOB_RANKFILE", in_file))
        .or_else(|| {
            listed("LSB_HOSTS", |text| {
                text.split_whitespace().map(|name| hosts::with_slots(name, 1)).collect()
            })
        });
    let Some(hosts) = hosts.transpose()? else {
        return Ok(Allocation::lacking("LSB_JOBID", "LSB_MCPU_HOSTS"));
    };
    let mut allocation = Allocation::of(hosts);

    // Only the first host has the files. The rank file has the order that `bsub -hostfile` asked for.
    let present = |name| variable(name).filter(|file| Path::new(file).exists());
    if let Some(file) = present("LSB_DJOB_RANKFILE") {
        let ordered = in_file(&file).map_err(within("LSB_DJOB_RANKFILE"))?;
        if slots_by_name(&ordered) == slots_by_name(&allocation.hosts) {
            allocation.hosts = ordered;
        }
    }
    if let Some(file) = present("LSB_AFFINITY_HOSTFILE") {
        let tasks =
            hosts::read_lines(file.as_ref(), affinity_line).map_err(within("LSB_AFFINITY_HOSTFILE"))?;
        for (name, processors) in tasks {
            allocation.shares.entry(name).or_default().processors.extend(processors);
        }
    }
    Ok(Some(allocation))
}

/// Reads hosts and their slots, as in `a 3 b 1`.
fn counted_hosts(text: &str) -> Result<Vec<Host>> {
    let words = Vec::from_iter(text.split_whitespace());
    let counted = |pair: &[&str]| match pair {
        [name, slots] => hosts::with_slots(name, hosts::count(slots)?),
        _ => Err("its last host has no number of slots; it should look like \"a 3 b 1\"".into()),
    };
    words.chunks(2).map(counted).collect()
}

fn slots_by_name(hosts: &[Host]) -> BTreeMap<&str, u64> {
    let mut slots = BTreeMap::new();
    for host in hosts {
        *slots.entry(&*host.name).or_default() += u64::from(host.slots.unwrap_or(1));
    }
    slots
}

/// Reads a task's host and processors. Its NUMA nodes and memory policy may follow, and LSF applies those itself.
fn affinity_line(line: &str) -> Result<Option<(String, Vec<u32>)>> {
    let mut words = line.split('#').next().unwrap_or_default().split_whitespace();
    let Some(name) = words.next() else { return Ok(None) };
    let processors = words.next().filter(|&list| list != "-").map(|list| {
        let numbers = crate::ranges::names(&format!("[{list}]"), 1 << 16).map(Vec::from_iter);
        let numbers = numbers.and_then(|numbers| numbers.iter().map(|number| number.parse().ok()).collect());
        numbers.ok_or("the host is not followed by a list of processors, such as 0,1,8")
    });
    Ok(Some((hosts::with_slots(name, 1)?.name, processors.transpose()?.unwrap_or_default())))
}

fn start(launch: &Launch) -> Result<Vec<Remote>> {
    launch.each(Killing::LastResort, |command, target| {
        withhold_devices(command);
        // This variable would confine a proxy to the processors of one task.
        command.env_remove("LSB_DJOB_TASK_BIND");
        command.arg(target.node).arg(target.shell_line()?);
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn counted_hosts_read_back(hosts in proptest::collection::vec(("[a-z][a-z0-9.]{0,6}", 1..300u32), 1..6)) {
            let text: String = hosts.iter().map(|(name, slots)| format!("{name} \t{slots} ")).collect();
            let read = counted_hosts(&text).unwrap().into_iter().map(|host| (host.name, host.slots.unwrap()));
            prop_assert_eq!(Vec::from_iter(read), hosts);
        }

        #[test]
        fn no_text_becomes_an_option_or_a_shell_word(text in r"[-a1é0,\[\]#; $]{0,14}") {
            let counted = counted_hosts(&text).into_iter().flatten().map(|host| host.name);
            for name in counted.chain(affinity_line(&text).ok().flatten().map(|(name, _)| name)) {
                prop_assert!(!name.starts_with('-') && !name.contains([' ', ';', '$', ',']), "{}", name);
            }
        }
    }
}
