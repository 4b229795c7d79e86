//! The root gives each rank a share of the data, and the shares then go round a ring.

use super::{allgather_ring, scatter_linear};
use crate::Span;
use crate::collective::{Blocks, Team};

pub async fn bcast_scatter_allgather(team: Team<'_>, data: &Span, root: u32) {
    let shares = Blocks::shares(data, 1, team.size);
    let mine = (team.rank != root).then(|| shares.get(team.rank));
    scatter_linear(team, &shares, mine.as_ref(), root).await;
    allgather_ring(team, None, &shares).await;
}
