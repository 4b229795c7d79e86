//! The lengths at which collectives change their algorithm. A site can tune them.

use weft_settings::{BCAST_BY_SCATTER_FROM, Invalid, REDUCE_BY_RING_FROM};

/// For each of two algorithms, the bytes of one rank's share of the data from which it is used.
#[derive(Clone, Copy)]
pub struct Thresholds {
    pub bcast_by_scatter: usize,
    pub reduction_by_ring: usize,
}

impl Thresholds {
    /// The least that the settings allow.
    pub const LEAST: usize = 1 << 10;
    /// The thresholds of teams that span worlds, since a remote world may have been started with other settings.
    pub const BETWEEN_WORLDS: Thresholds =
        Thresholds { bcast_by_scatter: 32 << 10, reduction_by_ring: 8 << 10 };

    pub fn from_settings() -> Result<Thresholds, Invalid> {
        Ok(Thresholds {
            bcast_by_scatter: BCAST_BY_SCATTER_FROM.number()?.unwrap_or(Thresholds::LEAST),
            reduction_by_ring: REDUCE_BY_RING_FROM.number()?.unwrap_or(Thresholds::LEAST),
        })
    }
}
