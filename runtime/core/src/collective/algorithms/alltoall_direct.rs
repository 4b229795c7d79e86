//! Each block goes straight to its rank, several at a time.

use crate::collective::{Blocks, Team};

const AT_ONCE: u32 = 8;

pub async fn alltoall_direct(team: Team<'_>, out: Option<&Blocks>, into: &Blocks) {
    let out = out.expect("its row rules out a call in place");
    let exchange = |distance: u32| {
        let (to, from) = (team.after(team.rank, distance), team.before(team.rank, distance));
        team.exchange(to, &out.get(to), from, into.get(from))
    };
    for first in (0..team.size).step_by(AT_ONCE as usize) {
        let exchanges: Vec<_> = (first.max(1)..team.size.min(first + AT_ONCE)).map(exchange).collect();
        if first == 0 {
            team.call.copy(&out.get(team.rank), &into.get(team.rank));
        }
        for exchange in exchanges {
            exchange.await;
        }
    }
}
