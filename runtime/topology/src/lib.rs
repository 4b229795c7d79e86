//! A host's cores, caches, NUMA nodes, adapters and GPUs, for the launcher and the ranks alike.
//!
//! [`Sysfs`] reads the kernel's description into a [`CpuSet`] or a list of [`Device`]s. A file that is missing or
//! damaged is never an error, since containers and virtual machines hide many of them.

mod affinity;
mod devices;
#[cfg(test)]
mod hwloc_tests;
mod locality;
mod numa;
mod processors;
mod seat;
#[cfg(any(test, feature = "synthetic"))]
mod synthetic;
mod sysfs;

pub use affinity::{MAX_PROCESSORS, affinity_mask, allowed_processors};
pub use devices::{Device, DeviceClass};
pub use locality::{Locality, dividing_level};
pub use numa::NumaNode;
pub use processors::{CpuSet, Level, Processor};
pub use seat::Seat;
#[cfg(any(test, feature = "synthetic"))]
pub use synthetic::Machine;
pub use sysfs::{InnerCaches, Sysfs};
