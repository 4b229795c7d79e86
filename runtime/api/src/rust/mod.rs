//! Generates the Rust that the C edge includes.

mod constants;
mod entry_points;
mod other_symbols;

pub use constants::constants_module;
pub use entry_points::entry_points;
pub use other_symbols::predefined_objects;
