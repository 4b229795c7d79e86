//! Windows and one-sided communication.
//!
//! No operation, lock or flush needs its target's program to call MPI, so any of them may wait for its own completion.

mod area;
mod bounce_buffer;
mod change;
mod epochs;
#[cfg(feature = "fuzz")]
pub(crate) mod fuzz;
mod grant;
mod host;
mod near;
mod notify;
mod operations;
mod place;
mod service;
mod wire;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use weft_protocol::Lane;

use crate::attributes::Attributes;
use crate::comm::Comm;
use crate::errhandler::Errhandler;
use crate::{Group, HandleIndex, Info, Rank, Result, Span, ensure};
pub use area::Memory;
#[cfg(test)]
pub(crate) use area::bits_of_scattered_ranks;
use area::{Area, Reach};
use epochs::Epochs;
pub use operations::Target;

/// The tags of the messages on a window's own communicator.
mod tags {
    pub const INVITATION: i32 = 0;
    pub const POSTED: i32 = 1;
    pub const COMPLETED: i32 = 2;
}

/// A window's two areas are named by two contexts of its own communicator.
const DATA_NAME: Lane = Lane::PointToPoint;
const COUNTERS_NAME: Lane = Lane::Collective;

/// The call that made a window.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flavor {
    Create,
    Allocate,
    Shared,
    Dynamic,
}

/// One rank's memory, as this process can load and store it.
pub struct Part {
    pub address: usize,
    pub size: usize,
    pub unit: isize,
}

/// An `MPI_Win`.
pub struct Window {
    pub handle: HandleIndex,
    pub errhandler: RefCell<Rc<Errhandler>>,
    pub name: RefCell<Vec<u8>>,
    pub attributes: Attributes,
    pub flavor: Flavor,
    /// The size of this rank's memory. C reads it through a pointer.
    pub size: Rc<i64>,
    hints: Info,
    data: Area,
    counters: RefCell<Option<Rc<Area>>>,
    awaited_counts: notify::AwaitedCounts,
    epochs: Epochs,
    /// Whether an operation may have stored to mapped memory since the last fence.
    has_stored: Cell<bool>,
}

const NONCONTIGUOUS: &str = "alloc_shared_noncontig";

/// A hint's key, its default, and whether a value makes sense.
type Hint = (&'static str, &'static str, fn(&str) -> bool);

/// The hints that are understood. Others are dropped.
const HINTS: [Hint; 7] = {
    let is_boolean: fn(&str) -> bool = |value| matches!(value, "true" | "false");
    [
        ("no_locks", "false", is_boolean),
        ("accumulate_ordering", "rar,raw,war,waw", |value| {
            value == "none" || value.split(',').all(|order| matches!(order, "rar" | "raw" | "war" | "waw"))
        }),
        ("accumulate_ops", "same_op_no_op", |value| matches!(value, "same_op" | "same_op_no_op")),
        ("mpi_accumulate_granularity", "0", |value| value == "0"),
        ("same_size", "false", is_boolean),
        ("same_disp_unit", "false", is_boolean),
        (NONCONTIGUOUS, "false", is_boolean),
    ]
};

impl Window {
    /// Makes a window. The call is collective.
    pub fn new(
        comm: &Rc<Comm>,
        memory: Memory,
        unit: isize,
        hints: Option<&Info>,
        errhandler: Rc<Errhandler>,
    ) -> Result<Rc<Window>> {
        comm.require_intra()?;
        let host_of = &comm.engine.host_of;
        ensure!(
            !matches!(memory, Memory::Shared(_))
                || comm.group.peers().all(|peer| host_of(peer) == host_of(comm.engine.rank)),
            RmaShared,
            "the ranks are not all on one host; split comm with MPI_COMM_TYPE_SHARED first"
        );
        let (own, naming) = comm.duplicate();
        naming.run()?;
        own.make_private();
        let flavor = match memory {
            Memory::Given(..) => Flavor::Create,
            Memory::Allocated(_) => Flavor::Allocate,
            Memory::Shared(_) => Flavor::Shared,
            Memory::Dynamic => Flavor::Dynamic,
        };
        let may_have_gaps =
            hints.and_then(|it| it.get(NONCONTIGUOUS.as_bytes())).is_some_and(|it| it == b"true");
        let name = own.context(DATA_NAME);
        let data = Area::new(own, name, &memory, unit, flavor == Flavor::Shared && !may_have_gaps)?;
        let window = Window {
            handle: HandleIndex::default(),
            errhandler: errhandler.into(),
            name: RefCell::default(),
            attributes: Attributes::default(),
            flavor,
            has_stored: Cell::new(false),
            size: Rc::new(data.mine().size as i64),
            hints: Info::default(),
            counters: RefCell::default(),
            awaited_counts: Rc::default(),
            epochs: Epochs::default(),
            data,
        };
        HINTS.iter().for_each(|(key, default, _)| window.hints.set(key.as_bytes(), default.as_bytes()));
        window.set_hints(hints);
        Ok(Rc::new(window))
    }

    /// Frees the window, collectively. If that fails, the window is as it was.
    /// Returns whether it needed the progress thread to the last, which an attribute's callback may change.
    pub fn free(&self) -> Result<bool> {
        self.require_no_epoch()?;
        self.attributes.delete_all(&self.handle)?;
        let needed_progress_thread = self.needs_progress_thread();
        self.data.free();
        if self.counters.borrow().is_some() {
            self.free_counters()?;
        }
        Ok(needed_progress_thread)
    }

    #[inline(always)]
    fn comm(&self) -> &Comm {
        &self.data.comm
    }

    pub fn group(&self) -> Rc<Group> {
        self.comm().group.clone()
    }

    /// Whether peers' requests must be answered while the program computes.
    pub fn needs_progress_thread(&self) -> bool {
        self.data.needs_progress_thread.get()
            || self.counters.borrow().as_ref().is_some_and(|counters| counters.needs_progress_thread.get())
    }

    /// Checks a target's rank. Returns `None` for the null process.
    #[inline(always)]
    fn check_rank(&self, rank: Rank) -> Result<Option<u32>> {
        let Rank::Of(rank) = rank else { return Ok(None) };
        let size = self.data.members.size;
        ensure!(rank < size, Rank, "the rank is {rank}; the window's are 0 to {}", size - 1);
        Ok(Some(rank))
    }

    pub fn own_part(&self) -> Part {
        let mine = self.data.mine();
        Part { address: mine.base, size: mine.size, unit: mine.unit }
    }

    /// Returns a rank's memory, which is empty if this process cannot load and store it. The null process stands for the
    /// first rank that has any.
    pub fn shared_part(&self, rank: Rank) -> Result<Part> {
        ensure!(
            self.flavor != Flavor::Dynamic,
            RmaFlavor,
            "a dynamic window has no memory of its own to share"
        );
        let first = || (0..self.comm().size()).find(|rank| self.data.extent(*rank).0 > 0).unwrap_or(0);
        let rank = self.check_rank(rank)?.unwrap_or_else(first);
        let (size, unit) = self.data.extent(rank);
        match self.data.members.find(rank).map(|member| &member.reach) {
            Some(Reach::Mapped(memory)) if size > 0 && !memory.is_on_device() => {
                self.lend(rank)?;
                Ok(Part { address: memory.address().unwrap_or_default(), size, unit })
            }
            _ => Ok(Part { address: 0, size: 0, unit }),
        }
    }

    pub fn attach(&self, address: usize, memory: Span) -> Result<()> {
        self.data.attach(address, memory)
    }

    pub fn detach(&self, address: usize) -> Result<()> {
        self.data.detach(address)
    }

    pub fn set_hints(&self, info: Option<&Info>) {
        for (key, _, makes_sense) in HINTS {
            let value = info.and_then(|info| info.get(key.as_bytes()));
            if let Some(value) = value.filter(|value| str::from_utf8(value).is_ok_and(makes_sense)) {
                self.hints.set(key.as_bytes(), &value);
            }
        }
    }

    pub fn hints_in_use(&self) -> Rc<Info> {
        let used = self.hints.duplicate();
        used.set(b"mpi_memory_alloc_kinds", self.comm().engine.memory_kinds.get().as_bytes());
        used
    }
}
