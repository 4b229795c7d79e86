//! Synchronisation: which targets may be accessed now, and the calls that open and close epochs.

use std::cell::{Cell, RefCell};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::fence;
use std::task::Waker;

use super::area::Member;
use super::grant::Grant;
use super::{Window, tags};
use crate::comm::Mode;
use crate::request::Activity;
use crate::{Group, Rank, Result, Span, ensure, error};

/// The kind of access epoch that is open.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Access {
    #[default]
    None,
    /// A fence has passed, which begins an epoch only if an operation follows.
    Fenced,
    InFence,
    Started,
    /// This many targets are locked one by one.
    Locked(u32),
    LockedAll,
}

#[derive(Default)]
pub struct Epochs {
    access: Cell<Access>,
    /// The targets of `MPI_Win_start`, or those that `MPI_Win_lock_all` has locked on first use.
    targets: RefCell<Vec<u32>>,
    /// What such a first use is granted.
    on_first_use: Cell<Grant>,
    /// After `MPI_Win_post`, the receives for the origins that have yet to complete.
    posted: RefCell<Option<Vec<u32>>>,
}

impl Epochs {
    #[inline(always)]
    pub fn is_open_to(&self, member: &Member) -> bool {
        !matches!(member.grant.get(), Grant::None | Grant::Requested) || self.access.get() == Access::InFence
    }

    /// Whether a passive epoch includes the target that has this grant.
    #[inline(always)]
    pub fn is_locked(&self, grant: impl FnOnce() -> Grant) -> bool {
        match self.access.get() {
            Access::LockedAll => true,
            Access::Locked(_) => grant() != Grant::None,
            _ => false,
        }
    }

    fn require_no_access(&self) -> Result<()> {
        let closer = match self.access.get() {
            Access::None | Access::Fenced => return Ok(()),
            Access::InFence => "MPI_Win_fence",
            Access::Started => "MPI_Win_complete",
            Access::Locked(_) => "MPI_Win_unlock",
            Access::LockedAll => "MPI_Win_unlock_all",
        };
        Err(error!(RmaSync, "an access epoch is open; end it with {closer} first"))
    }

    /// Begins the epoch that a fence allows, if there has been one and no operation since.
    #[inline(always)]
    pub(super) fn begins_after_fence(&self) -> bool {
        let is_fenced = self.access.get() == Access::Fenced;
        if is_fenced {
            self.access.set(Access::InFence);
        }
        is_fenced
    }

    fn require_no_exposure(&self) -> Result<()> {
        ensure!(
            self.posted.borrow().is_none(),
            RmaSync,
            "an exposure epoch is open; end it with MPI_Win_wait first"
        );
        Ok(())
    }
}

impl Window {
    #[inline(always)]
    fn grant(&self, rank: u32) -> &Cell<Grant> {
        &self.data.member(rank).grant
    }

    pub(super) fn require_no_epoch(&self) -> Result<()> {
        self.epochs.require_no_access()?;
        self.epochs.require_no_exposure()
    }

    /// Checks that an epoch allows an operation on `rank`.
    #[inline(always)]
    pub(super) fn admit(&self, rank: u32) -> Result<()> {
        if self.epochs.is_open_to(self.data.member(rank)) { Ok(()) } else { self.admit_first(rank) }
    }

    #[inline(never)]
    fn admit_first(&self, rank: u32) -> Result<()> {
        let grant = self.grant(rank);
        match grant.get() {
            Grant::Requested => {
                self.comm().engine.wait_until(|| (grant.get() != Grant::Requested).then_some(()));
            }
            _ if self.epochs.access.get() == Access::LockedAll => {
                self.epochs.targets.borrow_mut().push(rank);
                self.take_lock(rank, self.epochs.on_first_use.get());
            }
            _ if self.epochs.begins_after_fence() => {}
            _ => {
                return Err(error!(
                    RmaSync,
                    "no access epoch includes rank {rank}; begin one with a fence, a lock or MPI_Win_start"
                ));
            }
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn require_passive(&self, rank: u32) -> Result<()> {
        let is_locked = self.epochs.is_locked(|| self.grant(rank).get());
        ensure!(is_locked, RmaSync, "rank {rank} is not locked; call MPI_Win_lock or MPI_Win_lock_all first");
        Ok(())
    }

    #[inline(always)]
    fn settle(&self, rank: u32) {
        self.data.settle(rank);
        let counters = self.counters.borrow().clone();
        if let Some(counters) = counters {
            counters.settle(rank);
        }
    }

    /// Completes every operation so far, whatever the epoch.
    pub fn settle_all(&self) {
        self.data.settle_all();
        let counters = self.counters.borrow().clone();
        if let Some(counters) = counters {
            counters.settle_all();
        }
    }

    /// Orders this process's loads and stores with what follows.
    #[inline(always)]
    fn conclude(&self) -> Result<()> {
        self.sync();
        self.data.report_refusals()
    }

    #[inline(always)]
    pub fn sync(&self) {
        fence(SeqCst);
        self.comm().engine.progress_periodically();
    }

    /// Ends and begins an epoch on all ranks. With `is_last`, no epoch follows.
    pub fn fence(&self, is_last: bool) -> Result<()> {
        if self.epochs.access.get() != Access::InFence {
            self.epochs.require_no_access()?;
        }
        self.epochs.require_no_exposure()?;
        self.settle_all();
        self.data.barrier();
        self.epochs.access.set(if is_last { Access::None } else { Access::Fenced });
        self.data.report_refusals()
    }

    fn ranks_of(&self, group: &Group) -> Result<Vec<u32>> {
        let ranks = group.peers().map(|peer| self.comm().group.rank_of(peer)).collect::<Option<_>>();
        ranks.ok_or_else(|| error!(Group, "the group has processes that the window has not"))
    }

    pub fn post(&self, origins: &Group) -> Result<()> {
        self.epochs.require_no_exposure()?;
        let comm = self.comm();
        let mut completions = Vec::new();
        for origin in self.ranks_of(origins)?.into_iter().map(Rank::Of) {
            if let Activity::Transfer(receive) =
                comm.start_receive(Span::EMPTY, origin, Some(tags::COMPLETED))
            {
                completions.push(receive);
            }
            if let Activity::Transfer(send) =
                comm.start_send(Mode::Standard, &Span::EMPTY, origin, tags::POSTED)?
            {
                comm.engine.messaging.borrow_mut().release(send);
            }
        }
        self.epochs.posted.replace(Some(completions));
        Ok(())
    }

    /// Begins an access epoch, and waits for the targets' posts.
    pub fn start(&self, targets: &Group) -> Result<()> {
        self.epochs.require_no_access()?;
        let targets = self.ranks_of(targets)?;
        self.epochs.access.set(Access::Started);
        for &target in &targets {
            self.comm().receive(Span::EMPTY, Rank::Of(target), Some(tags::POSTED));
            self.grant(target).set(Grant::Assured);
        }
        self.epochs.targets.replace(targets);
        Ok(())
    }

    pub fn complete(&self) -> Result<()> {
        ensure!(self.epochs.access.get() == Access::Started, RmaSync, "MPI_Win_start has not been called");
        for target in self.epochs.targets.take() {
            self.settle(target);
            self.grant(target).set(Grant::None);
            self.comm().send(Mode::Standard, &Span::EMPTY, Rank::Of(target), tags::COMPLETED)?;
        }
        self.epochs.access.set(Access::None);
        self.data.report_refusals()
    }

    /// Ends the exposure epoch if every origin has completed. Otherwise `waker` is woken when the next one has.
    fn end_exposure(&self, waker: &Waker) -> Option<Result<()>> {
        let mut posted = self.epochs.posted.borrow_mut();
        let Some(completions) = posted.as_mut() else {
            return Some(Err(error!(RmaSync, "MPI_Win_post has not been called")));
        };
        while completions.pop_if(|receive| self.comm().engine.collect(*receive, waker).is_some()).is_some() {}
        posted.take_if(|completions| completions.is_empty()).map(|_| Ok(()))
    }

    pub fn wait(&self) -> Result<()> {
        self.comm().engine.wait_for(|waker| self.end_exposure(waker))
    }

    pub fn test(&self) -> Result<bool> {
        Ok(self.comm().engine.look(|| self.end_exposure(Waker::noop())).transpose()?.is_some())
    }

    fn take_lock(&self, rank: u32, wanted: Grant) {
        let grant = self.grant(rank);
        if wanted != Grant::Assured {
            grant.set(Grant::Requested);
            self.data.lock(rank, wanted);
            self.comm().engine.note_event();
        }
        grant.set(wanted);
    }

    /// Releases a lock. That may take until the rank is settled again.
    fn give_up_lock(&self, rank: u32) {
        let is_ordered = self.data.is_ordered(rank) && self.data.member(rank).neighbour.is_none();
        if !is_ordered {
            self.settle(rank);
        }
        self.data.unlock(rank, self.grant(rank).replace(Grant::None));
    }

    /// Locks one target. With `is_assured` the program promises that no other lock conflicts.
    pub fn lock(&self, rank: Rank, is_exclusive: bool, is_assured: bool) -> Result<()> {
        let Some(rank) = self.check_rank(rank)? else { return Ok(()) };
        let held = match self.epochs.access.get() {
            Access::Locked(held) => held,
            _ => self.epochs.require_no_access().map(|()| 0)?,
        };
        ensure!(self.grant(rank).get() == Grant::None, RmaSync, "rank {rank} is locked already");
        self.epochs.access.set(Access::Locked(held + 1));
        let wanted = if is_exclusive { Grant::Exclusive } else { Grant::Shared };
        self.take_lock(rank, if is_assured { Grant::Assured } else { wanted });
        Ok(())
    }

    pub fn unlock(&self, rank: Rank) -> Result<()> {
        let Some(rank) = self.check_rank(rank)? else { return Ok(()) };
        ensure!(
            self.epochs.access.get() != Access::LockedAll,
            RmaSync,
            "end this epoch with MPI_Win_unlock_all"
        );
        self.require_passive(rank)?;
        self.give_up_lock(rank);
        self.settle(rank);
        self.epochs.access.update(|access| match access {
            Access::Locked(held @ 2..) => Access::Locked(held - 1),
            _ => Access::None,
        });
        self.conclude()
    }

    /// Locks the ranks whose memory the program may load and store, and those that cost no connection. Any other is
    /// locked when an operation first names it.
    pub fn lock_all(&self, is_assured: bool) -> Result<()> {
        self.epochs.require_no_access()?;
        self.epochs.access.set(Access::LockedAll);
        self.epochs.on_first_use.set(if is_assured { Grant::Assured } else { Grant::Late });
        // These locks wait their turn, so every rank takes them in one order.
        for &rank in &self.data.neighbours {
            if self.data.locks_neighbours_directly()
                || rank == self.comm().rank
                || self.data.member(rank).is_lent.get()
            {
                self.take_lock(rank, if is_assured { Grant::Assured } else { Grant::Shared });
            }
        }
        Ok(())
    }

    /// Notes that the program gets the address of a rank's memory, and may then use it with no call.
    pub(super) fn lend(&self, rank: u32) -> Result<()> {
        self.data.member(rank).is_lent.set(true);
        if self.epochs.access.get() == Access::LockedAll { self.admit(rank) } else { Ok(()) }
    }

    pub fn unlock_all(&self) -> Result<()> {
        ensure!(
            self.epochs.access.get() == Access::LockedAll,
            RmaSync,
            "MPI_Win_lock_all has not been called"
        );
        let locked_late = self.epochs.targets.take();
        locked_late.iter().chain(&self.data.neighbours).for_each(|rank| self.give_up_lock(*rank));
        self.settle_all();
        self.epochs.access.set(Access::None);
        self.conclude()
    }

    #[inline(always)]
    pub fn flush(&self, rank: Rank) -> Result<()> {
        let Some(rank) = self.check_rank(rank)? else { return Ok(()) };
        self.require_passive(rank)?;
        self.settle(rank);
        self.conclude()
    }

    pub fn flush_all(&self) -> Result<()> {
        ensure!(
            matches!(self.epochs.access.get(), Access::Locked(_) | Access::LockedAll),
            RmaSync,
            "no rank is locked; call MPI_Win_lock or MPI_Win_lock_all first"
        );
        self.settle_all();
        self.conclude()
    }
}
