//! What a site or a user has set about the choice of collective algorithms.

use weft_settings::{
    ALGORITHMS, BCAST_BY_SCATTER_FROM, Invalid, NETWORK_STEP_BYTES, REDUCE_BY_RING_FROM, SHM_STEP_BYTES,
};

pub struct Tuning {
    /// The names of the algorithms to use wherever they apply.
    pub forced: Vec<String>,
    /// The bytes that move in the time of a short message, within a host and between hosts.
    pub host_step: usize,
    pub network_step: usize,
    /// For each of two algorithms, the bytes of one rank's share of the data from which it is used.
    pub bcast_by_scatter: Option<usize>,
    pub reduction_by_ring: Option<usize>,
}

/// The tuning of teams that span worlds, since a remote world may have been started with other settings.
pub static BETWEEN_WORLDS: Tuning = Tuning {
    forced: Vec::new(),
    host_step: 64 << 10,
    network_step: 64 << 10,
    bcast_by_scatter: None,
    reduction_by_ring: None,
};

impl Tuning {
    pub fn from_settings() -> Result<Tuning, Invalid> {
        Ok(Tuning {
            forced: ALGORITHMS.list()?,
            host_step: SHM_STEP_BYTES.number()?.unwrap_or_default(),
            network_step: NETWORK_STEP_BYTES.number()?.unwrap_or_default(),
            bcast_by_scatter: BCAST_BY_SCATTER_FROM.number()?,
            reduction_by_ring: REDUCE_BY_RING_FROM.number()?,
        })
    }
}
