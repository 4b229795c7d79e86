//! Synchronisation: which targets may be accessed now, and the calls that open and close epochs.

use std::cell::{Cell, RefCell};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::fence;
use std::task::Waker;

use super::host::EPOCH_LOCK;
use super::{Window, tags};
use crate::comm::Mode;
use crate::request::Activity;
use crate::{Group, Rank, Result, Span, ensure, error};

/// The kind of access epoch that is open.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Access {
    None,
    /// A fence has passed, which begins an epoch only if an operation follows.
    Fenced,
    InFence,
    Started,
    /// This many targets are locked one by one.
    Locked(u32),
    LockedAll,
}

/// What allows access to one target.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Grant {
    None,
    /// A thread is waiting for its lock.
    Requested,
    /// The target has posted, or the program has promised that no lock conflicts.
    Assured,
    Shared,
    Exclusive,
}

pub struct Epochs {
    access: Cell<Access>,
    grants: Box<[Cell<Grant>]>,
    /// The targets of `MPI_Win_start`.
    started: RefCell<Vec<u32>>,
    /// After `MPI_Win_post`, the receives for the origins that have yet to complete.
    posted: RefCell<Option<Vec<u32>>>,
}

impl Epochs {
    pub fn new(size: u32) -> Epochs {
        Epochs {
            access: Cell::new(Access::None),
            grants: (0..size).map(|_| Cell::new(Grant::None)).collect(),
            started: RefCell::default(),
            posted: RefCell::default(),
        }
    }

    #[inline(always)]
    fn grant(&self, rank: u32) -> &Cell<Grant> {
        &self.grants[rank as usize]
    }

    #[inline(always)]
    pub fn is_open_to(&self, rank: u32) -> bool {
        matches!(self.grant(rank).get(), Grant::Assured | Grant::Shared | Grant::Exclusive)
            || self.access.get() == Access::InFence
    }

    #[inline(always)]
    pub fn is_locked(&self, rank: u32) -> bool {
        match self.access.get() {
            Access::LockedAll => true,
            Access::Locked(_) => self.grant(rank).get() != Grant::None,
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
    pub(super) fn require_no_epoch(&self) -> Result<()> {
        self.epochs.require_no_access()?;
        self.epochs.require_no_exposure()
    }

    /// Checks that an epoch allows an operation on `rank`.
    #[inline(always)]
    pub(super) fn admit(&self, rank: u32) -> Result<()> {
        if self.epochs.is_open_to(rank) { Ok(()) } else { self.admit_first(rank) }
    }

    #[inline(never)]
    fn admit_first(&self, rank: u32) -> Result<()> {
        let grant = self.epochs.grant(rank);
        match grant.get() {
            Grant::Requested => {
                self.comm().engine.wait_until(|| (grant.get() != Grant::Requested).then_some(()));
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
        let is_locked = self.epochs.is_locked(rank);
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
            self.epochs.grant(target).set(Grant::Assured);
        }
        self.epochs.started.replace(targets);
        Ok(())
    }

    pub fn complete(&self) -> Result<()> {
        ensure!(self.epochs.access.get() == Access::Started, RmaSync, "MPI_Win_start has not been called");
        for target in self.epochs.started.take() {
            self.settle(target);
            self.epochs.grant(target).set(Grant::None);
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
        let grant = self.epochs.grant(rank);
        if wanted != Grant::Assured {
            grant.set(Grant::Requested);
            self.data.acquire(rank, EPOCH_LOCK, wanted == Grant::Exclusive);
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
        if let held @ (Grant::Shared | Grant::Exclusive) = self.epochs.grant(rank).replace(Grant::None) {
            self.data.release(rank, EPOCH_LOCK, held == Grant::Exclusive);
        }
    }

    /// Locks one target. With `is_assured` the program promises that no other lock conflicts.
    pub fn lock(&self, rank: Rank, is_exclusive: bool, is_assured: bool) -> Result<()> {
        let Some(rank) = self.check_rank(rank)? else { return Ok(()) };
        let held = match self.epochs.access.get() {
            Access::Locked(held) => held,
            _ => self.epochs.require_no_access().map(|()| 0)?,
        };
        ensure!(self.epochs.grant(rank).get() == Grant::None, RmaSync, "rank {rank} is locked already");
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

    pub fn lock_all(&self, is_assured: bool) -> Result<()> {
        self.epochs.require_no_access()?;
        self.epochs.access.set(Access::LockedAll);
        // Every rank locks in one order. Locks taken on first use could each wait behind a writer that waits for the other.
        for rank in 0..self.comm().size() {
            self.take_lock(rank, if is_assured { Grant::Assured } else { Grant::Shared });
        }
        Ok(())
    }

    pub fn unlock_all(&self) -> Result<()> {
        ensure!(
            self.epochs.access.get() == Access::LockedAll,
            RmaSync,
            "MPI_Win_lock_all has not been called"
        );
        (0..self.comm().size()).for_each(|rank| self.give_up_lock(rank));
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
