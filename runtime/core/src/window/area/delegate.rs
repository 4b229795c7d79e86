//! The kernel pins a page for each block of another process, which costs far more than copying a short one. So a
//! neighbour is first handed the work, in a bounce buffer. If it has not begun in the time that the kernel would have needed, it is not
//! in MPI, and the origin takes the work back.

use std::time::{Duration, Instant};

use weft_protocol::ActiveHeader;

use super::{Area, Reach};
use crate::Span;
use crate::window::bounce_buffer::BOUNCE_BUFFER;
use crate::window::change::Change;
use crate::window::place::Place;
use crate::window::service::Service;
use crate::window::wire::{Request, Scope, kind};

const KERNELS_TIME_FOR_A_BLOCK: Duration = Duration::from_nanos(128);
const FEWEST_BLOCKS: usize = 64;
/// The longest mean block. Longer ones lose more by the extra copies.
const LONGEST_BLOCK: usize = 512;

impl Area {
    /// Returns how many of the first bytes of `place` its target has dealt with.
    pub(super) fn delegate(
        &self,
        scope: Scope,
        change: Change,
        place: Place,
        operand: &Span,
        result: Option<&Span>,
    ) -> usize {
        let member = self.member(place.rank);
        let (Reach::Kernel(_), Some(target), Some(_)) = (&member.reach, member.neighbour, place.scattered)
        else {
            return 0;
        };
        // A bounce buffer could overtake a message.
        if !member.batches.is_idle() || (member.was_away.get() && self.host().is_ringing(target)) {
            return 0;
        }
        let requests = self.requests(scope, change, place, result.is_some(), BOUNCE_BUFFER);
        let done = requests.map_while(|(bytes, request)| {
            let fetched = result.map_or(Span::EMPTY, |result| result.slice(bytes.clone()));
            self.delegate_request(place.rank, &request, &change.operand_of(operand, &bytes), &fetched)
                .map(|()| bytes.end)
        });
        done.last().unwrap_or(0)
    }

    /// Has the target carry out one request. Returns `None` if nothing has been done.
    fn delegate_request(&self, rank: u32, request: &Request, operand: &Span, fetched: &Span) -> Option<()> {
        let member = self.member(rank);
        let blocks = request.runs.iter().map(|run| run.count).sum::<usize>();
        if blocks < FEWEST_BLOCKS || request.bytes()? > blocks * LONGEST_BLOCK {
            return None;
        }
        let target = member.neighbour?;
        let mut message = vec![0; request.len() + operand.len()];
        operand.read(0, request.write(&mut message));
        let posted = self.host().post(target, &message)?;
        if self.host().ring(target) {
            let doorbell = ActiveHeader { kind: kind::DOORBELL, word: self.name };
            self.engine().messaging.borrow_mut().send_active::<Service>(member.peer, doorbell, 0, |_| ());
        }
        let limit = Instant::now() + KERNELS_TIME_FOR_A_BLOCK * blocks as u32;
        self.engine().watch(|| posted.is_over(Instant::now() >= limit));
        let is_done = posted.end(fetched);
        member.was_away.set(!is_done);
        is_done.then_some(())
    }
}
