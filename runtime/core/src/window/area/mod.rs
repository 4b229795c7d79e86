//! Memory on each rank of a communicator that the others can reach, each by the best means that it has. A window has
//! one area for its data and another for its notification counters. Epochs are not its concern.

mod accumulate;
mod create;
mod delegate;
mod descriptor;
mod directory;
mod gpu;
mod joined;
mod locks;
mod mapping;
mod members;
mod site;
mod table;
mod transfer;

use std::cell::{Cell, RefCell, RefMut};
use std::rc::Rc;

use weft_transport::{Neighbour, RemoteKey};

use super::host::Host;
use super::service::{Exposed, Service};
use crate::batch::Batch;
use crate::collective::barrier;
use crate::comm::Comm;
use crate::{Engine, Result, Span, ensure};
pub use create::Memory;
#[cfg(test)]
pub use descriptor::bits_of_scattered_ranks;
use directory::Directory;
use members::Members;
pub use members::{Member, Reach};
use table::Table;

/// What makes accumulates and locks atomic. It is the same for all members.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Arbiter {
    /// The processors of the target's host. Other hosts send messages.
    Processors,
    /// A lock on the host. Some neighbours go through the kernel, which has no atomics, so every accumulate takes a lock.
    HostLock,
    /// The target's device. Unless it is coherent, even the target itself must use it.
    Device { is_coherent: bool },
}

pub struct Area {
    pub comm: Rc<Comm>,
    pub members: Members,
    /// The ranks that share this one's memory, itself included.
    pub neighbours: Box<[u32]>,
    /// The descriptors of the other ranks, if there are any.
    table: Option<Table>,
    /// Whether no accumulate is long, so that no target needs a mark.
    pub has_only_short_accumulates: bool,
    /// Whether other members send this one requests, which must be answered even while the program computes.
    pub needs_progress_thread: Cell<bool>,
    name: u64,
    uses_device: bool,
    arbiter: Arbiter,
    exposed: Rc<Exposed>,
    /// The ranks that may have unfinished operations, so that a flush of all need not look at the others.
    unsettled: RefCell<Vec<u32>>,
    /// The attached memory, which only a dynamic window has.
    directory: Option<RefCell<Directory>>,
    /// The keys of the memory that is open to the device until the area is freed.
    shared: RefCell<Vec<RemoteKey>>,
    pub(super) refused: Rc<Cell<bool>>,
}

impl Area {
    #[inline(always)]
    fn engine(&self) -> &Engine {
        &self.comm.engine
    }

    #[inline(always)]
    fn host(&self) -> &Host {
        &self.exposed.host
    }

    #[inline(always)]
    pub fn member(&self, rank: u32) -> &Member {
        self.members.in_run(rank).unwrap_or_else(|| self.other_member(rank))
    }

    #[inline(never)]
    fn other_member(&self, rank: u32) -> &Member {
        self.members.other(rank, || {
            let descriptor = self.table.as_ref().expect("every neighbour has an entry").get(rank);
            Member::new(self.comm.group.peer(rank), &descriptor, Reach::from_afar(self.uses_device), None)
        })
    }

    /// Returns the size and the unit of a rank's data, and makes no entry for it.
    pub fn extent(&self, rank: u32) -> (usize, isize) {
        match &self.table {
            Some(table) => {
                let descriptor = table.get(rank);
                (descriptor.size, descriptor.unit)
            }
            None => (self.member(rank).size, self.member(rank).unit),
        }
    }

    pub fn mine(&self) -> &Member {
        self.member(self.comm.rank)
    }

    /// Whether all operations on `rank` travel as messages, and so take effect in order.
    pub fn is_ordered(&self, rank: u32) -> bool {
        matches!(self.member(rank).reach, Reach::Messages)
    }

    /// Returns the process of `rank`, while the kernel is the way to its memory.
    fn process_of(&self, rank: u32) -> Option<Neighbour> {
        let Member { reach: Reach::Kernel(process), is_closed, .. } = self.member(rank) else { return None };
        (!is_closed.get()).then_some(*process)
    }

    /// Whether the kernel has refused, and no device can take its place.
    fn must_request(&self, rank: u32) -> bool {
        self.member(rank).is_closed.get() && !matches!(self.arbiter, Arbiter::Device { .. })
    }

    /// Waits until the operations so far on `rank` are complete, here and there.
    #[inline(always)]
    pub fn settle(&self, rank: u32) {
        if let Some(batch) = self.members.find(rank).and_then(|member| member.batches.seal()) {
            self.engine().block_on(batch);
        }
    }

    /// Waits until the operations so far on every rank are complete.
    pub fn settle_all(&self) {
        // A rank stays listed while it is waited for, since another thread may flush meanwhile.
        let unsettled = self.unsettled.borrow().clone();
        unsettled.into_iter().for_each(|rank| self.settle(rank));
        self.unsettled.borrow_mut().retain(|rank| {
            let member = self.member(*rank);
            member.is_listed.set(!member.batches.is_idle());
            member.is_listed.get()
        });
    }

    /// Returns the batch for a new operation on `rank` to hold.
    pub fn join_batch(&self, rank: u32) -> Rc<Batch> {
        let member = self.member(rank);
        if !member.is_listed.replace(true) {
            self.unsettled.borrow_mut().push(rank);
        }
        member.batches.join()
    }

    #[inline(always)]
    pub fn report_refusals(&self) -> Result<()> {
        ensure!(
            !self.refused.take(),
            RmaRange,
            "an earlier operation named memory that its target has not attached to the window"
        );
        Ok(())
    }

    pub fn barrier(&self) {
        self.engine().block_on(barrier(&self.comm.next_blocking_call(), &self.comm));
    }

    /// Closes the memory to the others. The call is collective.
    pub fn free(&self) {
        self.settle_all();
        // This comes before the barrier, after which a GPU's memory may be freed by its owner.
        for rank in &self.neighbours {
            if let Reach::Mapped(memory) = &self.member(*rank).reach {
                memory.unmap();
            }
        }
        self.barrier();
        let attached = self.directory.as_ref().map(|directory| directory.borrow().keys());
        withdraw(
            self.engine(),
            self.name,
            self.shared.take().into_iter().chain(attached.into_iter().flatten()),
        );
    }
}

fn service(engine: &Engine) -> RefMut<'_, Service> {
    RefMut::map(engine.messaging.borrow_mut(), |messaging| messaging.handler())
}

/// Opens memory to the device. Returns `None` if there is no device, or it cannot take the memory.
fn share(engine: &Engine, memory: &Span) -> Option<RemoteKey> {
    engine.messaging.borrow_mut().links.one_sided()?.1.share(memory.region(memory.len())?)
}

fn unshare(engine: &Engine, key: RemoteKey) {
    if let Some((_, device)) = engine.messaging.borrow_mut().links.one_sided() {
        device.unshare(key);
    }
}

fn withdraw(engine: &Engine, name: u64, keys: impl IntoIterator<Item = RemoteKey>) {
    keys.into_iter().for_each(|key| unshare(engine, key));
    service(engine).exposed.remove(&name);
}
