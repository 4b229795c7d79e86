//! Each rank signals the ranks at distances 1, 2, 4 and so on, and so hears of all the others.

use crate::Span;
use crate::collective::Team;

pub async fn barrier_dissemination(team: Team<'_>) {
    for distance in team.distances() {
        let sending = team.send(team.after(team.rank, distance), &Span::EMPTY);
        let from = team.before(team.rank, distance);
        if !team.intercept(from, &Span::EMPTY) {
            team.receive(from, Span::EMPTY).await;
        }
        sending.await;
    }
}
