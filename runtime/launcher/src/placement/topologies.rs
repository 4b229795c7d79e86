//! The hosts' topologies, learnt only when a job's placement depends on them.

use std::collections::{BTreeSet, HashMap};

use weft_topology::CpuSet;

use crate::Result;

type Probe<'a> = &'a dyn Fn(&[String]) -> Result<Vec<CpuSet>>;

/// A cache of the hosts' processors, in front of the probe that learns them.
pub struct Topologies<'a> {
    known: HashMap<String, CpuSet>,
    probe: Probe<'a>,
}

impl<'a> Topologies<'a> {
    pub fn new(probe: Probe<'a>) -> Topologies<'a> {
        Topologies { known: HashMap::new(), probe }
    }

    /// Returns the processors of each host, and probes all the unknown ones at once.
    pub fn of<'n>(&mut self, names: impl Iterator<Item = &'n String> + Clone) -> Result<Vec<&CpuSet>> {
        let unknown = BTreeSet::from_iter(names.clone().filter(|name| !self.known.contains_key(*name)));
        let unknown = Vec::from_iter(unknown.into_iter().cloned());
        if !unknown.is_empty() {
            let topologies = (self.probe)(&unknown)?;
            self.known.extend(unknown.into_iter().zip(topologies));
        }
        Ok(names.map(|name| &self.known[name]).collect())
    }
}
