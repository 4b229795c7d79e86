//! Notified operations. The counters are an area of their own, and a notification is an atomic addition to one.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, SeqCst};

use super::area::{Area, Memory, Reach};
use super::change::Change;
use super::place::Place;
use super::{COUNTERS_NAME, Flavor, Window};
use crate::request::RequestId;
use crate::{Rank, Result, ensure, error};

/// What the pending requests on a window's counters wait for: each has a counter, a value and a name of its own.
pub type AwaitedCounts = Rc<RefCell<BTreeSet<(i32, i64, u64)>>>;

const COUNTER: usize = size_of::<u64>();

/// Returns the counter's offset in `rank`'s memory.
fn offset_of(counters: &Area, rank: u32, index: i32) -> Result<usize> {
    let count = counters.member(rank).size / COUNTER;
    let index = usize::try_from(index).ok().filter(|index| *index < count).ok_or_else(|| {
        error!(Other, "notification_idx is {index}, but rank {rank} has {count} notification counters")
    })?;
    Ok(index * COUNTER)
}

fn own(counters: &Area, index: i32) -> Result<&AtomicU64> {
    let Reach::Mapped(memory) = &counters.mine().reach else { unreachable!("allocated memory is mapped") };
    Ok(memory.word(offset_of(counters, counters.comm.rank, index)?))
}

fn count_up(counters: &Area, rank: u32, offset: usize) -> Result<()> {
    let one = counters.comm.engine.scratch.take(COUNTER);
    one.write(0, &1u64.to_le_bytes());
    let place = Place { rank, offset: offset as isize, len: COUNTER, scattered: None };
    counters.accumulate(Change::count_up(), place, &one, None)
}

impl Window {
    fn counters(&self) -> Result<Rc<Area>> {
        let counters = self.counters.borrow().clone();
        counters.ok_or_else(|| error!(Other, "the window has no counters; call MPIX_Win_create_notify first"))
    }

    /// Completes the requests that a counter's present value satisfies, before that value is lost.
    fn release_requests(&self, counters: &Area, index: i32) -> Result<()> {
        let value = own(counters, index)?.load(Acquire) as i64;
        let satisfied = (index, i64::MIN, 0)..=(index, value, u64::MAX);
        self.awaited_counts.borrow_mut().extract_if(satisfied, |_| true).for_each(drop);
        Ok(())
    }

    /// Makes the counters. The call is collective.
    pub fn create_counters(&self, count: usize) -> Result<()> {
        ensure!(self.counters().is_err(), Other, "the window has counters; call MPIX_Win_free_notify first");
        let comm = self.data.comm.clone();
        let name = comm.context(COUNTERS_NAME);
        let mut counters = Area::new(comm, name, &Memory::Allocated(count * COUNTER), 1, false)?;
        counters.has_only_short_accumulates = true;
        self.counters.replace(Some(Rc::new(counters)));
        Ok(())
    }

    /// Frees the counters. The call is collective.
    pub fn free_counters(&self) -> Result<()> {
        let counters = self.counters()?;
        self.settle_all();
        counters.free();
        for index in 0..counters.mine().size / COUNTER {
            self.release_requests(&counters, index as i32)?;
        }
        self.counters.take();
        // The requests that are left must fail, whatever counters the window has next.
        drop(counters);
        self.comm().engine.poll_watchers();
        Ok(())
    }

    /// Reads a counter. Programs spin on this call, so it makes progress.
    pub fn counter(&self, index: i32) -> Result<i64> {
        let counters = self.counters()?;
        let counter = own(&counters, index)?;
        self.comm().engine.look(|| None::<()>);
        Ok(counter.load(Acquire) as i64)
    }

    pub fn set_counter(&self, index: i32, value: i64) -> Result<()> {
        self.comm().engine.progress();
        let counters = self.counters()?;
        self.release_requests(&counters, index)?;
        own(&counters, index)?.store(value as u64, SeqCst);
        Ok(())
    }

    /// Makes a request that completes once the counter is at least `expected`, and fails if the counters are freed first.
    pub fn counter_request(&self, index: i32, expected: i64) -> Result<RequestId> {
        let engine = self.comm().engine.clone();
        let counters = self.counters()?;
        own(&counters, index)?;
        let counters = Rc::downgrade(&counters);
        let awaited = self.awaited_counts.clone();
        let key = (index, expected, engine.fresh_name());
        awaited.borrow_mut().insert(key);
        let activity = self.comm().engine.task(async move {
            let outcome = engine.watching(|| match counters.upgrade() {
                _ if !awaited.borrow().contains(&key) => Some(Ok(())),
                Some(counters) => own(&counters, index)
                    .is_ok_and(|it| it.load(Acquire) as i64 >= expected)
                    .then_some(Ok(())),
                None => Some(Err(error!(Other, "the counters were freed before one reached {expected}"))),
            });
            let outcome = outcome.await;
            awaited.borrow_mut().remove(&key);
            outcome.into()
        });
        Ok(self.comm().engine.request(None, activity))
    }

    /// Runs `operation` on `rank`, and adds one to a counter there once it has taken effect.
    pub fn notified(&self, rank: Rank, index: i32, operation: impl FnOnce() -> Result<()>) -> Result<()> {
        let Some(rank) = self.check_rank(rank)? else { return Ok(()) };
        let counters = self.counters()?;
        let offset = offset_of(&counters, rank, index)?;
        operation()?;
        let batches = &self.data.member(rank).batches;
        // Only the target of a dynamic window knows whether it will take the data.
        let is_ordered =
            self.data.is_ordered(rank) && counters.is_ordered(rank) && self.flavor != Flavor::Dynamic;
        let Some(earlier) = (!is_ordered).then(|| batches.seal()).flatten() else {
            return count_up(&counters, rank, offset);
        };
        // A flush waits for this batch, and then for the counters'.
        let batch = self.data.join_batch(rank);
        let refused = self.data.refused.clone();
        self.comm().engine.spawn(async move {
            earlier.await;
            let counted = if refused.get() { Ok(()) } else { count_up(&counters, rank, offset) };
            drop(batch);
            counted.into()
        });
        Ok(())
    }
}
