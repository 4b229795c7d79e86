//! The job as it is sent on one link. Its size does not depend on the hosts that the link does not lead to.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use weft_checkpoint::Host;
use weft_pmi::mapping;

use crate::binding::Width;
use crate::binding::lists::Slots;
use crate::job::Job;

/// Some items of a list, each with its index, in ascending order.
type Sparse<T> = Vec<(usize, T)>;

/// A job without what only other hosts need.
#[derive(Debug, Serialize, Deserialize)]
pub struct Excerpt {
    /// The job with the lists that follow taken out of it.
    common: Job,
    ranks: u32,
    /// The host of every rank, which takes a few bytes for any regular placement.
    mapping: String,
    names: Sparse<String>,
    slots: Sparse<Slots>,
    saved: Sparse<Host>,
}

impl Excerpt {
    pub fn new(job: &Job, hosts: &[usize]) -> Excerpt {
        let hosts = BTreeSet::from_iter(hosts.iter().copied());
        let mut common = job.clone();
        let host_of_rank = std::mem::take(&mut common.host_of_rank);
        let names = pick(&mut common.hosts, |host| hosts.contains(&host));
        let slots = match &mut common.binding.width {
            Width::Slots(all) => {
                pick(all, |rank| host_of_rank.get(rank).is_some_and(|&host| hosts.contains(&(host as usize))))
            }
            _ => Vec::new(),
        };
        let mut saved = Vec::new();
        if let Some(restart) = common.checkpoints.as_mut().and_then(|it| it.restart.as_mut()) {
            restart.record.host_of_rank.clear();
            saved = saved_for(std::mem::take(&mut restart.record.hosts), &hosts);
        }
        let ranks = host_of_rank.len() as u32;
        Excerpt { common, ranks, mapping: mapping::format(&host_of_rank), names, slots, saved }
    }

    /// Returns the job. Its lists are blank in the places of other hosts, and may end before them.
    pub fn into_job(self) -> Job {
        let mut job = self.common;
        job.host_of_rank = mapping::parse(&self.mapping, self.ranks).unwrap_or_default();
        job.hosts = spread(self.names);
        if let Width::Slots(all) = &mut job.binding.width {
            *all = spread(self.slots);
        }
        if let Some(restart) = job.checkpoints.as_mut().and_then(|it| it.restart.as_mut()) {
            restart.record.hosts = spread(self.saved);
        }
        job
    }
}

/// Empties a list, and returns the items that are wanted.
fn pick<T>(all: &mut Vec<T>, is_wanted: impl Fn(usize) -> bool) -> Sparse<T> {
    all.drain(..).enumerate().filter(|(index, _)| is_wanted(*index)).collect()
}

fn spread<T: Default>(items: Sparse<T>) -> Vec<T> {
    let mut all = Vec::new();
    for (index, item) in items {
        all.resize_with(index, T::default);
        all.push(item);
    }
    all
}

/// Returns what was saved of `hosts`. A restart must also know whether an earlier host had one of their files open, so
/// the first host that had each is there too, with nothing else.
fn saved_for(all: Vec<Host>, hosts: &BTreeSet<usize>) -> Sparse<Host> {
    let own_files = hosts.iter().filter_map(|&host| all.get(host)).flat_map(|host| &host.open_files);
    let mut unseen = BTreeSet::from_iter(own_files.map(|file| file.path.clone()));
    let mut kept = Vec::new();
    for (number, host) in all.into_iter().enumerate() {
        let open_files = Vec::from_iter(host.open_files.iter().filter(|it| unseen.remove(&it.path)).cloned());
        if hosts.contains(&number) {
            kept.push((number, host));
        } else if !open_files.is_empty() {
            kept.push((number, Host { open_files, ..Host::default() }));
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use weft_checkpoint::{Criu, OpenFile, Record};

    use super::*;
    use crate::checkpoints::{Checkpoints, Restart};
    use crate::protocol::encode;

    const EACH: u32 = 128;

    /// Makes a restarted job with a rank file. Its hosts share one file, and each has one of its own.
    fn job(hosts: u32, host_of: impl Fn(u32) -> u32) -> Job {
        let host_of_rank = Vec::from_iter((0..hosts * EACH).map(host_of));
        let names = Vec::from_iter((0..hosts).map(|host| format!("n{host}")));
        let saved = |name: &String| Host {
            name: name.clone(),
            open_files: ["log", name].map(|path| OpenFile { path: path.into(), len: 1 }).into(),
            ..Host::default()
        };
        let hosts = names.iter().map(saved).collect();
        let record = Record { hosts, host_of_rank: host_of_rank.clone(), ..Record::default() };
        let restart = Some(Restart { folder: "saved".into(), record });
        let criu = Criu::from_settings().unwrap();
        let checkpoints = Some(Checkpoints { folder: "saved".into(), criu, interval: None, restart });
        let mut job = Job { hosts: names, checkpoints, ..Job::default() };
        job.binding.width = Width::Slots(vec![Slots::parse("1").unwrap(); host_of_rank.len()]);
        Job { host_of_rank, ..job }
    }

    #[test]
    fn one_host_gets_as_much_of_a_thousand_hosts_as_of_ten() {
        let size = |job: Job| encode(&Excerpt::new(&job, &[job.hosts.len() - 1])).len();
        let few = size(job(10, |rank| rank / EACH));
        // Only the numbers are longer.
        let most = few + EACH as usize + 32;
        assert!(size(job(1024, |rank| rank / EACH)) <= most);
        assert!(size(job(1024, |rank| rank % 1024)) <= most);
    }

    #[test]
    fn a_host_has_all_that_is_its_own_after_a_relay() {
        let whole = job(6, |rank| rank / 2 % 6);
        let part = Excerpt::new(&Excerpt::new(&whole, &[3, 4, 5]).into_job(), &[4]).into_job();
        assert_eq!((&part.host_of_rank, &part.hosts[4]), (&whole.host_of_rank, &whole.hosts[4]));
        let Width::Slots(slots) = &part.binding.width else { panic!() };
        assert!(part.ranks_on(4).all(|rank| slots[rank as usize] == Slots::parse("1").unwrap()));
        let saved = &part.restart().unwrap().record.hosts;
        assert_eq!(saved[4], whole.restart().unwrap().record.hosts[4]);
        let earlier = Vec::from_iter(saved[..4].iter().flat_map(|host| &host.open_files).map(|it| &it.path));
        assert_eq!(earlier, ["log"]);
    }
}
