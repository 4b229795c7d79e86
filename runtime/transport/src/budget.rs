//! The bound on a rank's connections, and the choice of one to close. Every transport with connections shares them.

use weft_settings::CONNECTION_LIMIT;

use crate::Fault;

/// The smallest budget. It lets a rank forward from one peer to another.
const FEWEST: usize = 2;

/// When a connection was last used, in the order of a budget's uses.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct LastUse(u64);

/// How many connections a rank may hold on one transport.
#[derive(Debug, Clone)]
pub struct ConnectionBudget {
    limit: usize,
    uses: u64,
}

impl ConnectionBudget {
    /// Makes the budget of a rank whose share of the device's or the system's resources serves so many connections.
    pub fn new(share: usize) -> Result<ConnectionBudget, Fault> {
        let wanted = CONNECTION_LIMIT.number()?.unwrap_or_default();
        Ok(ConnectionBudget { limit: wanted.min(share).max(FEWEST), uses: 0 })
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    /// Counts a use, and returns what its connection should remember.
    #[inline]
    pub fn note_use(&mut self) -> LastUse {
        self.uses += 1;
        LastUse(self.uses)
    }

    /// Chooses which of the connections that may close makes way for a new one.
    pub fn choose_to_close<T>(candidates: impl IntoIterator<Item = (LastUse, T)>) -> Option<T> {
        candidates.into_iter().min_by_key(|(last_use, _)| *last_use).map(|(_, connection)| connection)
    }
}
