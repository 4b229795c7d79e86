//! The hardware and the process sets that `MPI_Comm_split_type` splits by.
//!
//! A rank that passes `MPI_UNDEFINED` cannot tell what the others have asked for. So every kind begins with one
//! `split_by_host` or `split_among`, which may be mixed, and goes on only if all ranks have taken part in that.

use std::rc::Rc;

use weft_core::Info;
use weft_core::comm::Comm;
use weft_topology::{Level, Locality, Sysfs, allowed_processors, dividing_level};

use super::sessions;
use crate::decode::SplitType;

/// Tells where this thread may run. It is read anew each time, since a program may bind itself.
fn locality(level: Level) -> Locality {
    Sysfs::here().locality(&allowed_processors(), level)
}

/// Names each resource that this host has, and says whether this rank is within one unit of it.
pub fn describe() -> Rc<Info> {
    Info::of(Level::ALL.into_iter().filter_map(|level| match locality(level) {
        Locality::Within(_) => Some((level.resource_name(), "true")),
        Locality::Across => Some((level.resource_name(), "false")),
        Locality::Absent => None,
    }))
}

pub fn split(comm: &Comm, kind: SplitType, key: i32, hints: Option<&Info>) -> Option<Rc<Comm>> {
    let hint = |name: &[u8]| hints?.get(name);
    match (kind, hint(Comm::RESOURCE_TYPE), hint(b"mpi_pset_name")) {
        (SplitType::Shared, ..) => comm.split_by_host(Some(0), key),
        (SplitType::HardwareGuided | SplitType::ResourceGuided, Some(name), _) => {
            let unit = Level::of_resource(&name).and_then(|level| locality(level).unit());
            let part = comm.split_by_host(unit, key)?;
            part.hints.set(Comm::RESOURCE_TYPE, &name);
            Some(part)
        }
        (SplitType::ResourceGuided, None, Some(name)) => {
            let members = comm.group.session.as_ref().and_then(|_| sessions::members(&name).ok());
            let colour = members.is_some().then_some(0);
            comm.split_among(colour, key, |peer| members.as_ref().is_some_and(|set| set.contains(&peer)))
        }
        (SplitType::Unguided, ..) => {
            let (part, level) = split_unguided(comm, key)?;
            for info in hints.into_iter().chain([&*part.hints]) {
                info.set(Comm::RESOURCE_TYPE, level.resource_name().as_bytes());
            }
            Some(part)
        }
        (SplitType::HardwareGuided | SplitType::ResourceGuided | SplitType::Undefined, ..) => {
            comm.split_by_host(None, key)
        }
        #[cfg(abi = "open-mpi")]
        (SplitType::Everyone, ..) => comm.split_among(Some(0), key, |_| true),
        #[cfg(abi = "open-mpi")]
        (SplitType::Unit(level), ..) => comm.split_by_host(locality(level).unit(), key),
    }
}

/// Splits into strict subsets, by a level that it returns too.
fn split_unguided(comm: &Comm, key: i32) -> Option<(Rc<Comm>, Level)> {
    let members = |comm: &Comm| comm.size() + comm.remote.as_ref().map_or(0, |remote| remote.size());
    let host = comm.split_by_host(Some(0), key)?;
    if members(&host) < members(comm) {
        return Some((host, Level::Host));
    }
    let own = Level::ALL.map(|level| locality(level).unit());
    let all = comm.gather_from_all(own.map(|unit| unit.map_or(u64::MAX, u64::from)));
    let units = all.iter().map(|words| words.map(|word| u32::try_from(word).ok()));
    let level = dividing_level(&Vec::from_iter(units))?;
    Some((comm.split(own[level as usize], key)?, level))
}
