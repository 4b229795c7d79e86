//! The parts of a host by which Open MPI's own types of `MPI_Comm_split_type` divide its ranks.

use std::ffi::c_int;
use std::fs;

use rustix::thread::{CpuSet, sched_getaffinity};

use crate::constants::*;

/// One of the constants from `OMPI_COMM_TYPE_HWTHREAD` to `OMPI_COMM_TYPE_NUMA`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Unit(pub c_int);

impl Unit {
    /// A number for the unit that holds this thread's first processor. A host that has none of the kind is one.
    pub fn own(self) -> u32 {
        let allowed = sched_getaffinity(None).unwrap_or_default();
        let processor = (0..CpuSet::MAX_CPU).find(|processor| allowed.is_set(*processor)).unwrap_or(0);
        let folder = format!("/sys/devices/system/cpu/cpu{processor}");
        let first_number = |file: &str| {
            let text = fs::read_to_string(format!("{folder}/{file}")).ok()?;
            text.split(|letter: char| !letter.is_ascii_digit()).next()?.parse().ok()
        };
        let number = match self.0 {
            OMPI_COMM_TYPE_HWTHREAD => Some(processor as u32),
            OMPI_COMM_TYPE_CORE => first_number("topology/thread_siblings_list"),
            OMPI_COMM_TYPE_SOCKET => first_number("topology/core_siblings_list"),
            OMPI_COMM_TYPE_NUMA => (fs::read_dir(&folder).into_iter().flatten().flatten())
                .find_map(|entry| entry.file_name().to_str()?.strip_prefix("node")?.parse().ok()),
            cache => {
                let level = (cache - OMPI_COMM_TYPE_L1CACHE + 1) as u32;
                let mut levels = (0..).map_while(|index| first_number(&format!("cache/index{index}/level")));
                let index = levels.position(|found| found == level);
                index.and_then(|index| first_number(&format!("cache/index{index}/shared_cpu_list")))
            }
        };
        number.unwrap_or(0)
    }
}
