//! MPI's collectives, within a group, and between the two sides of an intercommunicator.
//!
//! An input of `None` is in place. On an intercommunicator, rank 0 of each side speaks for it.

use weft_transport::Peer;

use super::team::all;
use super::{Blocks, Call};
use crate::comm::Comm;
use crate::op::Reducer;
use crate::{Rank, Span};

pub async fn barrier(call: &Call<'_>, comm: &Comm) {
    if comm.remote.is_none() {
        return comm.team(call).barrier().await;
    }
    Box::pin(allreduce(call, comm, &Span::EMPTY, &Span::EMPTY, &Reducer::NOTHING)).await;
}

pub async fn bcast(call: &Call<'_>, comm: &Comm, data: &Span, root: Rank) {
    call.expect_exact_lengths();
    let team = comm.team(call);
    match (root, &comm.remote) {
        (Rank::Of(root), None) => team.bcast(data, root).await,
        (Rank::Of(root), Some(remote)) => {
            if comm.rank == 0 {
                call.receive(remote.peer(root), data.clone()).await;
            }
            team.bcast(data, 0).await;
        }
        (Rank::Root, ..) => _ = call.send(comm.others().peer(0), data).await,
        _ => {}
    }
}

/// Returns the members of the other side whose blocks travel, with their ranks.
fn partners<'a>(comm: &'a Comm, blocks: &'a Blocks) -> impl Iterator<Item = (Peer, u32)> {
    comm.others().peers().zip(0..).filter(|(_, rank)| blocks.travels(*rank))
}

fn receive_from_remote<'a>(
    call: &'a Call<'a>,
    comm: &'a Comm,
    blocks: &'a Blocks,
) -> impl Iterator<Item = impl Future> {
    partners(comm, blocks).map(|(peer, rank)| call.receive(peer, blocks.get(rank)))
}

fn send_to_remote<'a>(
    call: &'a Call<'a>,
    comm: &'a Comm,
    blocks: &'a Blocks,
) -> impl Iterator<Item = impl Future> {
    partners(comm, blocks).map(|(peer, rank)| call.send(peer, &blocks.get(rank)))
}

pub async fn gather(call: &Call<'_>, comm: &Comm, mine: Option<&Span>, blocks: &Blocks, root: Rank) {
    match (root, &comm.remote, mine) {
        (Rank::Of(root), None, _) => comm.team(call).gather(mine, blocks, root).await,
        (Rank::Of(root), Some(remote), Some(mine)) if blocks.carries(mine.len()) => {
            _ = call.send(remote.peer(root), mine).await
        }
        (Rank::Root, ..) => all(receive_from_remote(call, comm, blocks)).await,
        _ => {}
    }
}

pub async fn scatter(call: &Call<'_>, comm: &Comm, blocks: &Blocks, mine: Option<&Span>, root: Rank) {
    match (root, &comm.remote, mine) {
        (Rank::Of(root), None, _) => comm.team(call).scatter(blocks, mine, root).await,
        (Rank::Of(root), Some(remote), Some(mine)) if blocks.carries(mine.len()) => {
            call.receive(remote.peer(root), mine.clone()).await
        }
        (Rank::Root, ..) => all(send_to_remote(call, comm, blocks)).await,
        _ => {}
    }
}

pub async fn allgather(call: &Call<'_>, comm: &Comm, mine: Option<&Span>, blocks: &Blocks) {
    let team = comm.team(call);
    let (Some(remote), Some(mine)) = (&comm.remote, mine) else { return team.allgather(mine, blocks).await };
    let sending = blocks.carries(mine.len()).then(|| call.send(remote.peer(0), mine));
    let packed = team.scratch(blocks.total());
    let parts = match blocks {
        Blocks::Even(_, len) => Blocks::Even(packed.clone(), *len),
        Blocks::Listed(spans) => Blocks::cut(&packed, spans.iter().map(Span::len)),
    };
    if comm.rank == 0 {
        all(receive_from_remote(call, comm, &parts)).await;
    }
    team.bcast(&packed, 0).await;
    (0..remote.size()).for_each(|rank| blocks.get(rank).copy_from(&parts.get(rank)));
    all(sending.into_iter()).await;
}

pub async fn alltoall(call: &Call<'_>, comm: &Comm, out: Option<&Blocks>, into: &Blocks) {
    let (Some(_), Some(out)) = (&comm.remote, out) else { return comm.team(call).alltoall(out, into).await };
    let receiving: Vec<_> = receive_from_remote(call, comm, into).collect();
    all(send_to_remote(call, comm, out)).await;
    all(receiving.into_iter()).await;
}

/// `output` matters at the root only, where it may be `input`.
pub async fn reduce(
    call: &Call<'_>,
    comm: &Comm,
    input: &Span,
    output: &Span,
    reducer: &Reducer,
    root: Rank,
) {
    call.expect_exact_lengths();
    let team = comm.team(call);
    match (root, &comm.remote) {
        (Rank::Of(root), None) => team.reduce(input, output, reducer, root).await,
        (Rank::Of(root), Some(remote)) => {
            let result = Box::pin(reduce_own_side(call, comm, input, reducer)).await;
            if comm.rank == 0 {
                call.send(remote.peer(root), &result).await;
            }
        }
        (Rank::Root, ..) => call.receive(comm.others().peer(0), output.clone()).await,
        _ => {}
    }
}

/// Reduces one side's operands, and returns the result at its rank 0.
async fn reduce_own_side(call: &Call<'_>, comm: &Comm, input: &Span, reducer: &Reducer) -> Span {
    let team = comm.team(call);
    let result = team.scratch_beside(input, if comm.rank == 0 { input.len() } else { 0 });
    team.reduce(input, &result, reducer, 0).await;
    result
}

/// Gives rank 0 of each side the other side's result, in `output`.
async fn reduce_across(call: &Call<'_>, comm: &Comm, input: &Span, output: &Span, reducer: &Reducer) {
    let result = reduce_own_side(call, comm, input, reducer).await;
    if comm.rank == 0 {
        call.swap(comm.others().peer(0), &result, output.clone()).await;
    }
}

/// `output` may be `input`.
pub async fn allreduce(call: &Call<'_>, comm: &Comm, input: &Span, output: &Span, reducer: &Reducer) {
    call.expect_exact_lengths();
    let team = comm.team(call);
    if comm.remote.is_none() {
        return team.allreduce(input, output, reducer).await;
    }
    Box::pin(async {
        reduce_across(call, comm, input, output, reducer).await;
        team.bcast(output, 0).await;
    })
    .await;
}

/// `lengths` are those of this side's blocks. `mine` may be the front of `input`.
pub async fn reduce_scatter(
    call: &Call<'_>,
    comm: &Comm,
    input: &Span,
    lengths: &[usize],
    mine: &Span,
    reducer: &Reducer,
) {
    call.expect_exact_lengths();
    let team = comm.team(call);
    if comm.remote.is_none() {
        return team.reduce_scatter(input, lengths, mine, reducer).await;
    }
    let theirs = team.scratch_beside(input, input.len());
    reduce_across(call, comm, input, &theirs, reducer).await;
    team.scatter(&Blocks::cut(&theirs, lengths.iter().copied()), Some(mine), 0).await;
}

pub async fn scan(
    call: &Call<'_>,
    comm: &Comm,
    input: &Span,
    output: &Span,
    reducer: &Reducer,
    inclusive: bool,
) {
    call.expect_exact_lengths();
    comm.team(call).scan(input, output, reducer, inclusive).await;
}

/// `neighbours` is what [`Comm::neighbours`] gives.
pub async fn neighbour_alltoall(
    call: &Call<'_>,
    comm: &Comm,
    neighbours: &[Vec<Rank>; 2],
    out: &Blocks,
    into: &Blocks,
) {
    comm.team(call).neighbour_alltoall(neighbours, comm.grid().is_ok(), out, into).await;
}
