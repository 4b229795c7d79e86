//! A blocking allreduce of a few operands, where setting up futures would take longer than the messages do.
//!
//! It sends the messages of `allreduce_doubling` and gets the same bits, so each rank may choose for itself.

use weft_protocol::Pending;

use super::algorithms::is_by_doubling;
use super::shape::Shape;
use super::{Call, Team};
use crate::Span;
use crate::comm::Comm;
use crate::op::Reducer;

const LONGEST: usize = 64;

/// Returns `false`, with nothing done, unless the call suits it. `output` may be `input`.
#[inline(always)]
pub fn short_allreduce(call: &Call, comm: &Comm, input: &Span, output: &Span, reducer: &Reducer) -> bool {
    let team = comm.team(call);
    let len = input.len();
    let is_short = len <= LONGEST && output.len() == len && input.is_contiguous() && output.is_contiguous();
    let is_flat = comm.remote.is_none() && comm.levels().is_none();
    let suits = is_short && is_flat && call.is_blocking() && team.size > 1 && team.size.is_power_of_two();
    let suits = suits && is_by_doubling(Shape::reduction(team, input, reducer));
    let Some(kernel) = reducer.kernel().filter(|_| suits) else { return false };
    call.expect_exact_lengths();
    let [own, result] = &mut [[0; LONGEST]; 2];
    let mut partial = input;
    let (own, result) = (&mut own[..len], &mut result[..len]);
    for distance in team.distances() {
        let partner = team.rank ^ distance;
        let sending = team.send(partner, partial);
        partial.read(0, own);
        let mut combine = |theirs: &[u8]| match theirs.len() == len {
            true if team.rank < partner => kernel(own, Some(theirs), result),
            true => kernel(theirs, Some(own), result),
            false => {}
        };
        if !(sending.is_done() && team.intercept_with(partner, len, &mut combine)) {
            combine(&wait(team, partner, len, sending)[..len]);
        }
        output.write(0, result);
        partial = output;
    }
    true
}

#[inline(never)]
fn wait(team: Team, partner: u32, len: usize, sending: Pending) -> [u8; LONGEST] {
    let theirs = team.scratch(len);
    let done = team.call.engine.block_unless_revoked(team.call.context, async {
        team.receive(partner, theirs.clone()).await;
        sending.await;
    });
    done.unwrap_or_else(|error| team.call.fail(error));
    let mut bytes = [0; LONGEST];
    theirs.read(0, &mut bytes[..len]);
    bytes
}
