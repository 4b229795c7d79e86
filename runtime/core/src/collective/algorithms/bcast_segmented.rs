//! The data goes down a chain of ranks in segments, so a rank passes one on while the next comes.

use crate::Span;
use crate::collective::Team;

/// Long enough that a message's own cost hardly counts, and short enough to stay in a cache.
pub const SEGMENT: usize = 64 << 10;

pub async fn bcast_segmented(team: Team<'_>, data: &Span, root: u32) {
    let (previous, next) = (team.before(team.rank, 1), team.after(team.rank, 1));
    let mut sending = None;
    for start in (0..data.len().max(1)).step_by(SEGMENT) {
        let segment = data.slice(start..data.len().min(start + SEGMENT));
        if team.rank != root {
            team.receive(previous, segment.clone()).await;
        }
        if next != root
            && let Some(earlier) = sending.replace(team.send(next, &segment))
        {
            earlier.await;
        }
    }
    if let Some(last) = sending {
        last.await;
    }
}
