//! Recursive doubling. Ranks beyond a power of two first hand their operand to a neighbour. Partners combine the
//! same operands in the order of their ranks, so every rank gets the same bits.

use std::mem::swap;

use crate::Span;
use crate::collective::Team;
use crate::op::{Reducer, Side};

pub async fn allreduce_doubling(team: Team<'_>, input: &Span, output: &Span, reducer: &Reducer) {
    let participants = 1 << team.size.ilog2();
    let paired = 2 * (team.size - participants);
    if team.rank < paired && team.rank.is_multiple_of(2) {
        team.send(team.rank + 1, input).await;
        return team.receive(team.rank + 1, output.clone()).await;
    }
    let participant = if team.rank < paired { team.rank / 2 } else { team.rank - paired / 2 };
    let partner = |bit: u32| match participant ^ 1 << bit {
        other if other < paired / 2 => 2 * other + 1,
        other => other + paired / 2,
    };
    let mut rounds = 0..participants.trailing_zeros();
    // What follows is then done while the message travels.
    let mut first = (team.rank >= paired && participants > 1).then(|| team.send(partner(0), input));
    let side = if team.rank < partner(0) { Side::Left } else { Side::Right };
    if let Some(fold) = reducer.fold(input, side, output)
        && let Some(sending) = first.take()
    {
        team.receive_folding(partner(0), fold).await;
        sending.await;
        rounds.start = 1;
        if rounds.is_empty() {
            return;
        }
    } else {
        output.copy_from(input);
    }
    let scratch = team.scratch_beside(input, input.len());
    let (mut partial, mut theirs) = (output, &scratch);
    if team.rank < paired {
        team.receive(team.rank - 1, theirs.clone()).await;
        reducer.apply(theirs, partial);
    }
    for partner in rounds.map(partner) {
        let sending = first.take().unwrap_or_else(|| team.send(partner, partial));
        if !team.intercept(partner, theirs) {
            team.receive(partner, theirs.clone()).await;
        }
        sending.await;
        if partner > team.rank {
            swap(&mut partial, &mut theirs);
        }
        reducer.apply(theirs, partial);
    }
    output.copy_from(partial);
    if team.rank < paired {
        team.send(team.rank - 1, output).await;
    }
}
