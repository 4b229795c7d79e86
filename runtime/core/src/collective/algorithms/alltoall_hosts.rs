//! Each rank collects its host's blocks for the hosts that it serves, swaps them for theirs, and deals those out. So one
//! message has all the blocks between two hosts, or a piece of each.
//!
//! With uneven blocks the ranks first agree on how much of each goes so. The rest goes directly, which in a sparse call is all.

use super::{alltoall_direct, alltoall_in_place};
use crate::Span;
use crate::collective::hosts::{
    Cluster, Cut, Meeting, Meetings, Parcel, Parcels, ROUND, Turn, agree_on_room, has_gpu_blocks,
};
use crate::collective::{Blocks, Team};

/// The shortest piece of a block that is worth a copy of its own.
pub const SHORTEST_PIECE: usize = 64;

pub async fn alltoall_hosts(team: Team<'_>, out: Option<&Blocks>, into: &Blocks) {
    let cluster = Cluster::of(team);
    let sent = out.unwrap_or(into);
    let room = match into.is_even() {
        true => sent.len_of(0),
        false => agree_on_room(cluster, sent, into).await,
    };
    let is_sparse = room == 0 && !into.is_even();
    // Meetings would take long blocks from a GPU through the host's memory, a piece at a time.
    if is_sparse || room > cluster.step() && has_gpu_blocks(cluster, sent, into).await {
        return directly(team, out, into).await;
    }
    exchange(cluster, sent, into, room).await;
    if into.is_even() {
        team.call.check_fit(room, into.len_of(0));
    } else if (0..team.size).any(|rank| sent.len_of(rank).max(into.len_of(rank)) > room) {
        let tails = |blocks: &Blocks| {
            let tail = |block: Span| block.slice(room.min(block.len())..block.len());
            Blocks::Listed((0..team.size).map(|rank| tail(blocks.get(rank))).collect())
        };
        directly(team, out.map(tails).as_ref(), &tails(into)).await;
    }
}

async fn directly(team: Team<'_>, out: Option<&Blocks>, into: &Blocks) {
    match out {
        Some(_) => alltoall_direct(team, out, into).await,
        None => alltoall_in_place(team, out, into).await,
    }
}

/// Exchanges the first `len` bytes of every block. A meeting reads and writes the same pieces, so `out` may be `into`.
async fn exchange(cluster: Cluster<'_>, out: &Blocks, into: &Blocks, len: usize) {
    let Cluster { team, host, hosts, .. } = cluster;
    let parcels = |blocks, turn: &Turn| {
        let parcel = |it: &Meeting| Parcel {
            blocks,
            ranks: hosts.ranks(it.host),
            cut: Cut::Padded,
            bytes: it.piece.clone(),
        };
        Parcels::new(team, turn.iter().map(|meeting| meeting.as_ref().map(parcel)))
    };
    // A message has a row for each rank of its sender's host, and each row has a piece for each rank of the other.
    let ranks = host.size as usize;
    let room = |it: &Meeting| team.scratch(ranks * hosts.ranks(it.host).count() as usize * it.piece.len());
    let rows = |message: &Span| Blocks::cut(message, (0..ranks).map(|_| message.len() / ranks));
    let up = async |turn: &Turn| {
        let message = turn[host.rank as usize].as_ref().map_or(Span::EMPTY, room);
        host.alltoall(Some(&parcels(out, turn).packed()), &rows(&message)).await;
        message
    };
    let down = async |turn: &Turn, came: Span| {
        let mut message = came;
        if let Some(meeting) = &turn[host.rank as usize] {
            message = transposed(team, &message, ranks, meeting.piece.len());
        }
        let parcels = parcels(into, turn);
        host.alltoall(Some(&rows(&message)), &parcels.blocks).await;
        parcels.unpack();
    };
    let pairs = (hosts.widest as usize).pow(2);
    Meetings::new(cluster, len, SHORTEST_PIECE.max(cluster.step() / pairs)..ROUND / 2 / pairs, 1)
        .hold(up, room, down)
        .await;
}

/// Returns the transpose of a matrix that has so many `columns`, whose elements have `len` bytes.
fn transposed(team: Team, matrix: &Span, columns: usize, len: usize) -> Span {
    let (result, rows) = (team.scratch(matrix.len()), matrix.len() / columns / len);
    for column in 0..columns {
        for row in 0..rows {
            team.copy_bytes(
                (matrix, (row * columns + column) * len),
                (&result, (column * rows + row) * len),
                len,
            );
        }
    }
    result
}
