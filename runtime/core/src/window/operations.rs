//! The communication calls: their checks, and the way from a target's arguments to a place.

use std::rc::Rc;

use super::change::{Change, Verb};
use super::place::Place;
use super::{Flavor, Window};
use crate::datatype::Datatype;
use crate::op::{Builtin, Op, undefined};
use crate::request::{Activity, RequestId};
use crate::{Completion, Error, Rank, Result, Span, ensure, error};

/// A target buffer, as the program names it.
pub struct Target {
    pub rank: Rank,
    pub displacement: isize,
    pub count: usize,
    /// The datatype, unless the count is zero.
    pub datatype: Option<Rc<Datatype>>,
}

#[inline(always)]
fn require_fit(len: usize, room: usize, from: &str, into: &str) -> Result<()> {
    ensure!(
        len <= room,
        Truncate,
        "the {from} buffer has {len} bytes, but the {into} buffer has room for {room}"
    );
    Ok(())
}

impl Window {
    /// Checks the rank, the epoch and the range. `None` is the null process.
    #[inline(always)]
    fn locate<'a>(&self, target: &'a Target) -> Result<Option<Place<'a>>> {
        let Some(rank) = self.check_rank(target.rank)? else { return Ok(None) };
        self.admit(rank)?;
        self.has_stored.set(true);
        let Some(datatype) = target.datatype.as_ref().filter(|datatype| datatype.size() > 0) else {
            return Ok(Some(Place { rank, offset: 0, len: 0, scattered: None }));
        };
        self.place_of(rank, target, datatype).map(Some).ok_or_else(|| self.outside(rank, target))
    }

    /// Finds the place, if it is inside the window. What a dynamic window's target has attached is checked later.
    #[inline(always)]
    fn place_of<'a>(&self, rank: u32, target: &Target, datatype: &'a Rc<Datatype>) -> Option<Place<'a>> {
        let (member, count) = (self.data.member(rank), target.count);
        let base = target.displacement.checked_mul(member.unit)?;
        let len = isize::try_from(datatype.size().checked_mul(count)?).ok()?;
        let (reach, offset, scattered) = match datatype.contiguous_offset(count) {
            Some(first) => (first..first.checked_add(len)?, base.checked_add(first)?, None),
            None => (datatype.reach(count)?, base, Some((count, datatype, 0))),
        };
        let is_inside = base >= 0
            && base.checked_add(reach.start)? >= 0
            && base.checked_add(reach.end)? as usize <= member.size;
        (is_inside || self.flavor == Flavor::Dynamic).then_some(Place {
            rank,
            offset,
            len: len as usize,
            scattered,
        })
    }

    #[cold]
    #[inline(never)]
    fn outside(&self, rank: u32, &Target { displacement, count, .. }: &Target) -> Error {
        let member = self.data.member(rank);
        if displacement < 0 {
            return error!(Disp, "target_disp is {displacement}; it must be zero or more");
        }
        error!(
            RmaRange,
            "{count} of the datatype at displacement {displacement}, in units of {}, do not fit rank {rank}'s \
             window of {} bytes",
            member.unit,
            member.size
        )
    }

    #[inline(always)]
    pub fn put(&self, origin: &Span, target: &Target) -> Result<()> {
        let Some(place) = self.locate(target)? else { return Ok(()) };
        require_fit(origin.len(), place.len, "origin", "target")?;
        self.data.put(place.part(0..origin.len()), origin)
    }

    #[inline(always)]
    pub fn get(&self, origin: &Span, target: &Target) -> Result<()> {
        let Some(place) = self.locate(target)? else { return Ok(()) };
        require_fit(place.len, origin.len(), "target", "origin")?;
        self.data.get(place, &origin.slice(0..place.len))
    }

    /// Accumulates, and fetches into `result`. With no effect on the target, `origin` is not looked at.
    #[inline(always)]
    pub fn accumulate(&self, origin: &Span, result: Option<&Span>, target: &Target, op: &Op) -> Result<()> {
        let builtin = op.builtin().filter(|builtin| result.is_some() || *builtin != Builtin::NoOp);
        let builtin = builtin.ok_or_else(|| {
            error!(Op, "op must be predefined, and can be MPI_NO_OP only in a call that fetches")
        })?;
        let Some(place) = self.locate(target)? else { return Ok(()) };
        let changed = if builtin == Builtin::NoOp { place.len } else { origin.len() };
        require_fit(changed, place.len, "origin", "target")?;
        let Some(datatype) = target.datatype.as_ref().filter(|_| place.len > 0) else { return Ok(()) };
        let change = Change::new(Verb::Op(builtin), datatype.operand()).ok_or_else(|| undefined(datatype))?;
        if let Some(result) = result {
            require_fit(place.len, result.len(), "target", "result")?;
        }
        let operand = origin.slice(0..change.operand_len(changed));
        if changed < place.len {
            return self.accumulate_into_part(change, place, &operand, result);
        }
        self.data.accumulate(change, place, &operand, result)
    }

    /// Accumulates into the front of the target. The rest of it is only fetched.
    #[cold]
    fn accumulate_into_part(
        &self,
        change: Change,
        place: Place,
        operand: &Span,
        result: Option<&Span>,
    ) -> Result<()> {
        ensure!(
            change.element.is_none_or(|element| operand.len().is_multiple_of(element.size())),
            Type,
            "the origin's and the target's datatypes have different elements"
        );
        self.data.accumulate(change, place.part(0..operand.len()), operand, result)?;
        let keep = Change { element: change.element, ..Change::KEEP };
        let rest = operand.len()..place.len;
        result.map_or(Ok(()), |result| {
            self.data.accumulate(keep, place.part(rest.clone()), &Span::EMPTY, Some(&result.slice(rest)))
        })
    }

    /// Compares and swaps. Each buffer is one element of the target's type.
    #[inline(always)]
    pub fn compare_and_swap(
        &self,
        [new, expected]: [&Span; 2],
        result: &Span,
        target: &Target,
    ) -> Result<()> {
        let change = Change::new(Verb::SwapIfEqual, target.datatype.as_ref().and_then(|it| it.operand()))
            .ok_or_else(|| error!(Type, "datatype must be an integer, a logical or a byte"))?;
        let Some(place) = self.locate(target)? else { return Ok(()) };
        let operand = self.comm().engine.scratch.take(2 * place.len);
        operand.copy_from(new);
        operand.slice(place.len..operand.len()).copy_from(expected);
        self.data.accumulate(change, place, &operand, Some(result))
    }

    /// Runs `operation` on `rank`, and gives a request for it.
    pub fn with_request(&self, rank: Rank, operation: impl FnOnce() -> Result<()>) -> Result<RequestId> {
        let engine = &self.comm().engine;
        let rank = self.check_rank(rank)?;
        rank.map_or(Ok(()), |rank| self.require_passive(rank))?;
        operation()?;
        engine.progress_periodically();
        let activity = match rank.and_then(|rank| self.data.member(rank).batches.seal()) {
            Some(batch) => engine.task(async move {
                batch.await;
                Completion::EMPTY
            }),
            None => Activity::Sent,
        };
        Ok(engine.request(None, activity))
    }
}
