//! Each block goes straight to its rank, several at a time. All ranks go by ascending distance, so the nearest exchange
//! that is unfinished has been started at both its ends.

use crate::collective::team::few_at_a_time;
use crate::collective::{Blocks, Team};

pub async fn alltoall_direct(team: Team<'_>, out: Option<&Blocks>, into: &Blocks) {
    let out = out.expect("its row rules out a call in place");
    let partners =
        (1..team.size).map(|distance| (team.after(team.rank, distance), team.before(team.rank, distance)));
    let exchanges = partners
        .filter(|(to, from)| into.carries(out.len_of(*to)) || into.travels(*from))
        .map(|(to, from)| team.exchange_some((to, &out.get(to)), (from, into.get(from)), into.carries(0)));
    let exchanging = few_at_a_time(exchanges);
    team.call.copy(&out.get(team.rank), &into.get(team.rank));
    exchanging.await;
}
