//! What the algorithms that work in shared memory are made of.

mod board;
mod bundles;
mod data;
mod own_block;
mod shares;
mod streams;

pub use board::Board;
pub use bundles::{Bundles, MOST_READERS};
pub use data::{Operand, Room, Sum, copy_out};
pub use own_block::OwnBlock;
pub use shares::{LEAST_SHARE, Sweep};
pub use streams::{exchange_streams, exchange_streams_blocking};
