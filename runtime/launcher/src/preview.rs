//! Works out every host's binding before the job starts, to refuse what cannot be met and to print the displays.

use crate::Result;
use crate::binding::lists::show;
use crate::hosts::Host;
use crate::job::Job;
use crate::options::Displays;
use crate::placement::{Topologies, merge, slots};

/// Returns the ranks of each host.
fn ranks_by_host(job: &Job) -> Vec<Vec<u32>> {
    let mut ranks = vec![Vec::new(); job.hosts.len()];
    (0..).zip(&job.host_of_rank).for_each(|(rank, &host)| ranks[host as usize].push(rank));
    ranks
}

/// Returns the processors of each rank, as its proxy will choose them.
pub fn bindings(job: &Job, topologies: &mut Topologies) -> Result<Vec<Vec<u32>>> {
    let mut all = vec![Vec::new(); job.host_of_rank.len()];
    for ((name, topology), ranks) in
        job.hosts.iter().zip(topologies.of(job.hosts.iter())?).zip(ranks_by_host(job))
    {
        let local_ranks = job.local_ranks(ranks);
        let assigned =
            job.binding.assign(topology, &local_ranks).map_err(|why| format!("on {name}, {why}"))?;
        local_ranks.ranks.iter().zip(assigned.processors).for_each(|(&rank, own)| all[rank as usize] = own);
    }
    Ok(all)
}

/// Checks the bindings if they can fail, and returns the text of the displays.
pub fn preview(
    job: &Job,
    listed: &[Host],
    displays: Displays,
    topologies: &mut Topologies,
) -> Result<String> {
    let shows_map = displays.map || displays.is_all && !displays.hosts && !displays.rank_map;
    let processors =
        if shows_map || job.binding.can_fail() { bindings(job, topologies)? } else { Vec::new() };
    let mut text = String::new();
    if displays.hosts {
        for host in merge(listed) {
            let limit = host.limit.map(|limit| format!(" max_slots={limit}")).unwrap_or_default();
            text += &format!("{} slots={}{limit}\n", host.name, slots(&host));
        }
    }
    if displays.rank_map {
        for (name, ranks) in job.hosts.iter().zip(ranks_by_host(job)) {
            text += &format!("({name}:{})\n", Vec::from_iter(ranks.iter().map(u32::to_string)).join(","));
        }
    }
    for (rank, own) in (0..).zip(&processors).filter(|_| shows_map) {
        let program = job.programs[job.program_of(rank)].command[0].display();
        let binding = if own.is_empty() { "not bound".into() } else { format!("processors {}", show(own)) };
        text += &format!("rank {rank} ({program}) on {}: {binding}\n", job.host_of(rank));
    }
    Ok(text)
}
