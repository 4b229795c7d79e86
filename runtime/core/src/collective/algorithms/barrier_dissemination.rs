//! Cost: ⌈log p⌉ steps, no bytes.

use crate::Span;
use crate::collective::Team;

pub async fn barrier_dissemination(team: Team<'_>) {
    for distance in team.distances() {
        team.exchange(
            team.after(team.rank, distance),
            &Span::EMPTY,
            team.before(team.rank, distance),
            Span::EMPTY,
        )
        .await;
    }
}
