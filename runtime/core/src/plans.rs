//! What a group's collectives work out once and then remember.

use std::cell::{Cell, OnceCell};

use crate::levels::Levels;
use crate::seating::Seating;

/// How many operations the table of algorithms has.
pub const OPERATIONS: usize = 12;

/// The algorithm for one shape of call.
#[derive(Clone, Copy, Default)]
pub struct Choice {
    pub row: u8,
    /// Whether the ranks must first learn that none of them has a buffer on a GPU.
    pub asks_about_gpus: bool,
    /// The time of the cheapest row.
    #[cfg(test)]
    pub time: u64,
}

pub struct Plans<Group> {
    pub levels: OnceCell<Option<Box<Levels<Group>>>>,
    pub seating: OnceCell<Option<Seating>>,
    /// For each operation, its last shape as a number other than zero, and the choice for that.
    pub choices: [Cell<(u64, Choice)>; OPERATIONS],
}

impl<Group> Default for Plans<Group> {
    fn default() -> Self {
        Plans { levels: OnceCell::new(), seating: OnceCell::new(), choices: Default::default() }
    }
}
