//! Flux. The script of `flux batch` or `flux alloc` has an instance of its own, with a broker on each host.
//! `flux exec` has a broker run a command, with the caller's environment and standard input.

use std::process::{Command, Stdio};

use super::launcher::{Killing, Launch, Remote, withhold_devices};
use super::{Allocation, Scheduler, Share, find_program, variable, within};
use crate::hosts::{self, MOST_RANKS};
use crate::{Result, ranges};

pub static FLUX: Scheduler = Scheduler {
    title: "Flux",
    names: &["flux"],
    programs: &["flux"],
    read,
    find: || find_program(FLUX.programs, None),
    start,
    host_variables: &[],
    hint: "see the message of flux exec above; the host needs a running broker, and mpiexec at the same path",
};

fn read() -> Result<Option<Allocation>> {
    if variable("FLUX_URI").is_none() {
        return Ok(None);
    }
    // A task of `flux run` sees the whole instance, of which only a part is its own.
    if variable("FLUX_JOB_ID").is_some() {
        let why = "it is a task of flux run; start mpiexec from flux batch or flux alloc";
        let has_several = variable("FLUX_JOB_NNODES").is_some_and(|count| count != "1");
        return Ok(Some(if has_several { Allocation::unread(why.into()) } else { Allocation::default() }));
    }
    let answers = || {
        // The system's instance belongs to another user, and is nobody's allocation.
        if ask(&["getattr", "security.owner"])? != rustix::process::getuid().as_raw().to_string() {
            return Ok(None);
        }
        let resources = ask(&["resource", "list", "--states=up", "--no-header", "--format={rlist}"])?;
        Ok(Some((ask(&["getattr", "hostlist"])?, resources)))
    };
    match answers() {
        Ok(answers) => answers.map(|(hosts, resources)| parse(&hosts, &resources)).transpose(),
        Err::<_, String>(why) => Ok(Some(Allocation::unread(format!("FLUX_URI is set but {why}")))),
    }
}

fn ask(arguments: &[&str]) -> Result<String> {
    let output = Command::new("flux").args(arguments).stdin(Stdio::null()).output();
    let output = output.map_err(|error| format!("flux cannot be run: {error}"))?;
    let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
    match output.status.success() {
        true => Ok(text(&output.stdout)),
        false => Err(format!("flux {} failed: {}", arguments[0], text(&output.stderr))),
    }
}

/// Builds the allocation. `names` has each broker's host, and `resources` looks like `rank[0-1]/core[0-3],gpu0
/// rank2/core0`.
fn parse(names: &str, resources: &str) -> Result<Allocation> {
    let names = hosts::parse_list(names).map_err(within("flux getattr hostlist"))?;
    let mut brokers = Vec::new();
    for group in resources.split_whitespace() {
        let wrong =
            || format!("flux resource list: {group:.80} is not like rank[0-1]/core[0-3] for these hosts");
        let (ranks, parts) = group.split_once('/').ok_or_else(wrong)?;
        let cores = numbers(parts, "core").ok_or_else(wrong)?.len() as u32;
        let gpus = numbers(parts, "gpu").ok_or_else(wrong)?;
        for rank in numbers(ranks, "rank").filter(|ranks| !ranks.is_empty()).ok_or_else(wrong)? {
            let name = &names.get(rank as usize).ok_or_else(wrong)?.name;
            brokers.push((rank as usize, name, cores, gpus.clone()));
        }
    }
    brokers.sort();
    let mut allocation = Allocation::default();
    for (rank, name, cores, gpus) in brokers.into_iter().filter(|(_, _, cores, _)| *cores > 0) {
        allocation.hosts.push(hosts::with_slots(name, cores)?);
        allocation.shares.entry(name.clone()).or_insert(Share {
            number: Some(rank),
            gpus,
            ..Share::default()
        });
    }
    if allocation.hosts.is_empty() {
        return Err("flux resource list: the instance has no core that is up".into());
    }
    Ok(allocation)
}

/// Returns the numbers that follow `kind` in a list such as `core[0-3],gpu0`.
fn numbers(list: &str, kind: &str) -> Option<Vec<u32>> {
    let names = ranges::names(list, MOST_RANKS as usize)?;
    names.filter_map(|name| name.strip_prefix(kind).map(|number| number.parse().ok())).collect()
}

fn start(launch: &Launch) -> Result<Vec<Remote>> {
    let mut remotes = launch.each(Killing::Group, |command, target| {
        let broker = target.share.number;
        let broker =
            broker.ok_or_else(|| format!("{} is not a host of a Flux instance of yours", target.name))?;
        withhold_devices(command);
        // Flux sets these for the tasks of a job, too.
        if !target.share.gpus.is_empty() {
            let gpus = Vec::from_iter(target.share.gpus.iter().map(u32::to_string));
            command.env("CUDA_VISIBLE_DEVICES", gpus.join(",")).env("CUDA_DEVICE_ORDER", "PCI_BUS_ID");
        }
        // `flux exec` holds standard output back until a buffer is full, but not standard error.
        let mut line = target.shell_line()?;
        line.push(" >&2");
        command.args([&format!("--rank={broker}"), "--dir=/", "/bin/sh", "-c"]).arg(line);
        Ok(())
    })?;
    remotes.iter_mut().for_each(|remote| remote.merges_errors = true);
    Ok(remotes)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn brokers_keep_their_order_cores_and_gpus() {
        let allocation = parse("a,n[8-10]", "rank[0,3]/core[0-2,5],gpu[2-3] rank1/core7").unwrap();
        let hosts = Vec::from_iter(allocation.hosts.iter().map(|host| (&*host.name, host.slots.unwrap())));
        assert_eq!(hosts, [("a", 4), ("n8", 1), ("n10", 4)]);
        assert_eq!(allocation.shares["n10"], Share { number: Some(3), gpus: vec![2, 3], processors: vec![] });
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_answer_gives_known_hosts_or_names_the_command(text in r"((rank|core|gpu)?[0-4\[\]/, -]{0,4}){0,5}") {
            match parse("a,b", &text) {
                Ok(allocation) => prop_assert!(allocation.hosts.iter().all(|host| ["a", "b"].contains(&&*host.name))),
                Err(message) => prop_assert!(message.starts_with("flux resource list: "), "{}", message),
            }
        }
    }
}
