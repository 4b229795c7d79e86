//! One message goes from one rank to another, or is copied if they are the same.

use crate::Span;
use crate::collective::Team;

pub async fn pass_direct(team: Team<'_>, (from, out): (u32, &Span), (to, into): (u32, &Span)) {
    match (team.rank == from, team.rank == to) {
        (true, true) => into.copy_from(out),
        (true, false) => _ = team.send(to, out).await,
        (false, true) => team.receive(from, into.clone()).await,
        (false, false) => {}
    }
}
