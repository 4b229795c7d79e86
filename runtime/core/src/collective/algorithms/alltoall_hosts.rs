//! Each rank collects its host's blocks for the hosts that it serves, swaps them for theirs, and deals those out. So one
//! message has all the blocks between two hosts, or a piece of each.
//!
//! With uneven blocks the ranks first learn how dense the call is. A sparse one goes directly, and a dense one is padded.

use super::{alltoall_direct, alltoall_in_place};
use crate::Span;
use crate::collective::hosts::{Cluster, Cut, FEW_PEERS, Meeting, Meetings, Parcel, Parcels, ROUND, Turn};
use crate::collective::{Blocks, Team};
use crate::datatype::Datatype;
use crate::op::{Builtin, Function, Op, Reducer};

/// The shortest piece of a block that is worth a copy of its own.
pub const SHORTEST_PIECE: usize = 64;

pub async fn alltoall_hosts(team: Team<'_>, out: Option<&Blocks>, into: &Blocks) {
    let cluster = Cluster::of(team);
    let sent = out.unwrap_or(into);
    if into.is_even() {
        team.call.check_fit(sent.len_of(0), into.len_of(0));
        return exchange(cluster, sent, into, sent.len_of(0).min(into.len_of(0))).await;
    }
    match padded_length(cluster, sent, into).await {
        Some(len) => exchange(cluster, sent, into, len).await,
        None if out.is_some() => alltoall_direct(team, out, into).await,
        None => alltoall_in_place(team, out, into).await,
    }
}

/// Returns the length of the longest block, if some rank has many partners and padding costs less than to connect to them.
async fn padded_length(cluster: Cluster<'_>, out: &Blocks, into: &Blocks) -> Option<usize> {
    let team = cluster.team;
    let lengths = || (0..team.size).map(|rank| out.len_of(rank).max(into.len_of(rank)));
    let own = [lengths().filter(|len| *len > 0).count(), lengths().fold(0, usize::max), lengths().sum()];
    let facts = Span::from_bytes(own.map(|fact| (fact as u64).to_ne_bytes()).as_flattened());
    let word = Datatype::named("MPI_UINT64_T").expect("it is predefined");
    let most = Reducer::new(&Op::new(Function::Builtin(Builtin::Max)), &word).expect("words have a maximum");
    team.allreduce(&facts, &facts, &most).await;
    let mut words = [[0; 8]; 3];
    facts.read(0, words.as_flattened_mut());
    let [partners, longest, total] = words.map(|word| u128::from(u64::from_ne_bytes(word)));
    let is_worthwhile = longest * u128::from(team.size) <= 2 * total + 4 * partners * cluster.step() as u128;
    (partners > FEW_PEERS.into() && is_worthwhile).then_some(longest as usize)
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
