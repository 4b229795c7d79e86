//! What the algorithms that work over hosts are made of. They call the other algorithms, within a host and between hosts.

mod cluster;
mod lanes;
mod meetings;
mod parcels;
mod pipeline;
mod relay;
mod streams;
mod survey;

pub use cluster::{Cluster, FEW_PEERS};
pub use lanes::Lanes;
pub use meetings::{Meeting, Meetings, ROUND, Turn};
pub use parcels::{Cut, Parcel, Parcels};
pub use pipeline::{Rounds, pipeline};
pub use relay::{RELAY_RADIX, Relay};
pub use streams::{Reader, Writer};
pub use survey::{agree_on_room, has_gpu_blocks};
