//! Schedulers whose launchers Weft does not know. Their jobs draw a notice, unless the user names the hosts.

use super::{Allocation, variable, within};
use crate::{Result, hosts};

/// The signs of one such scheduler.
pub struct Other {
    pub title: &'static str,
    /// What `-rmk` calls it, if Hydra reads its node file.
    name: Option<&'static str>,
    /// Variables of which a job has at least one.
    signs: &'static [&'static str],
    /// The variable that names a file with a host on each line.
    node_file: Option<&'static str>,
    /// The variable that counts the job's hosts.
    count: Option<&'static str>,
}

static OTHERS: [Other; 5] = [
    Other {
        title: "LoadLeveler",
        name: Some("ll"),
        signs: &["LOADL_STEP_ID", "LOADL_PROCESSOR_LIST"],
        node_file: Some("LOADL_HOSTFILE"),
        count: None,
    },
    Other {
        title: "Cobalt",
        name: Some("cobalt"),
        signs: &["COBALT_JOBID"],
        node_file: Some("COBALT_NODEFILE"),
        count: Some("COBALT_JOBSIZE"),
    },
    Other {
        title: "OAR",
        name: None,
        signs: &["OAR_JOB_ID", "OAR_NODE_FILE"],
        node_file: Some("OAR_NODEFILE"),
        count: None,
    },
    Other {
        title: "HTCondor",
        name: None,
        signs: &["_CONDOR_NPROCS"],
        node_file: None,
        count: Some("_CONDOR_NPROCS"),
    },
    Other {
        title: "Fujitsu's PJM",
        name: None,
        signs: &["PJM_JOBID"],
        node_file: Some("PJM_O_NODEINF"),
        count: Some("PJM_NODE"),
    },
];

pub fn named(name: &str) -> Option<&'static Other> {
    OTHERS.iter().find(|other| other.name == Some(name))
}

/// Returns an allocation with no hosts and a notice, if this is such a scheduler's job and may have other hosts.
pub fn detect() -> Option<Allocation> {
    let is_set = |name: &&str| variable(name).is_some();
    let other = OTHERS.iter().find(|other| other.signs.iter().chain(&other.node_file).any(is_set))?;
    let is_here =
        |allocation: Allocation| allocation.hosts.iter().all(|host| hosts::is_this_host(&host.name));
    if other.count.and_then(variable).as_deref() == Some("1")
        || other.read().ok().flatten().is_some_and(is_here)
    {
        return None;
    }
    let file = other.node_file.filter(is_set).map_or("FILE".into(), |name| format!("${name}"));
    let title = other.title;
    Some(Allocation::unread(format!("Weft does not read the allocations of {title}; give -hostfile {file}")))
}

impl Other {
    pub fn read(&self) -> Result<Option<Allocation>> {
        let Some((name, file)) = self.node_file.and_then(|name| Some((name, variable(name)?))) else {
            return Ok(None);
        };
        Ok(Some(Allocation::of(hosts::read_file(file.as_ref()).map_err(within(name))?)))
    }
}
