//! The generated half of the C edge.

mod constants;
mod entry_points;

pub use constants::constants_module;
pub use entry_points::entry_points;
pub(crate) use entry_points::{element_type, raw_type};
