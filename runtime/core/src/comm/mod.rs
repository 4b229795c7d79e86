//! Communicators, with their point-to-point calls and topologies. The `creation` module makes new ones.

mod grid;
mod partitioned;
mod point_to_point;
mod revoke;
mod topology;

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

use weft_debugger::records::{self, Text};
use weft_job::Tie;
use weft_protocol::Lane;

use crate::attributes::Attributes;
use crate::errhandler::Errhandler;
use crate::request::{Activity, RequestId, SendBuffer};
use crate::{Comparison, Engine, Error, Group, HandleIndex, Info, Result, ensure};
pub use grid::{Grid, balance_dimensions};
pub use point_to_point::{Claimed, Mode};
pub use topology::{Edges, Graph, Topology};

/// An `MPI_Comm`.
pub struct Comm {
    pub handle: HandleIndex,
    pub engine: Rc<Engine>,
    pub rank: u32,
    pub group: Rc<Group>,
    /// The other side of an intercommunicator.
    pub remote: Option<Rc<Group>>,
    pub errhandler: RefCell<Rc<Errhandler>>,
    pub name: RefCell<Vec<u8>>,
    pub hints: Rc<Info>,
    pub attributes: Attributes,
    pub topology: OnceCell<Rc<Topology>>,
    pub send_buffer: SendBuffer,
    /// The record that debuggers read. Its id is never used again.
    pub(crate) record: records::Comm,
    /// How many collectives it has had. The nonblocking ones are numbered apart.
    pub(crate) blocking: Cell<u64>,
    pub(crate) nonblocking: Cell<u64>,
    /// Its entry in the list that debuggers read.
    listing: Cell<Option<u32>>,
    /// Its twin for the collectives that must work after a revocation.
    recovery: OnceCell<Rc<Comm>>,
    /// Whether its members on this host share processors. They must choose algorithms alike, so it is settled when they
    /// first meet, handed down, and kept across a checkpoint.
    pub(crate) is_oversubscribed: Cell<bool>,
    /// Its ties to the remote worlds that it has members in.
    ties: Vec<Tie>,
}

impl Drop for Comm {
    fn drop(&mut self) {
        self.engine.hide_comm(self.listing.get());
    }
}

/// The hints that are understood, and their defaults. Others are dropped.
const HINTS: [&str; 5] = [
    "mpi_assert_no_any_tag",
    "mpi_assert_no_any_source",
    "mpi_assert_exact_length",
    "mpi_assert_allow_overtaking",
    "mpi_assert_strict_persistent_collective_ordering",
];

impl Comm {
    /// The key that names the kind of hardware that a communicator was split by.
    pub const RESOURCE_TYPE: &[u8] = b"mpi_hw_resource_type";

    /// Makes a communicator named `id`. `group` includes this process.
    pub(crate) fn new(
        engine: &Rc<Engine>,
        id: u64,
        group: Rc<Group>,
        remote: Option<Rc<Group>>,
        errhandler: Rc<Errhandler>,
    ) -> Rc<Comm> {
        let rank = group.rank_of(engine.rank).expect("a process only makes communicators that it is in");
        let record = records::Comm {
            id: id.into(),
            rank,
            local: group.record(),
            remote: remote.as_ref().map(|remote| remote.record()).unwrap_or_default(),
            ..records::Comm::default()
        };
        let comm = Rc::new(Comm {
            handle: HandleIndex::default(),
            engine: engine.clone(),
            rank,
            ties: engine.ties(&group, remote.as_ref()),
            group,
            remote,
            errhandler: errhandler.into(),
            name: RefCell::default(),
            hints: Rc::default(),
            attributes: Attributes::default(),
            topology: OnceCell::new(),
            send_buffer: SendBuffer::default(),
            record,
            blocking: Cell::new(0),
            nonblocking: Cell::new(0),
            listing: Cell::new(None),
            recovery: OnceCell::new(),
            is_oversubscribed: Cell::new(false),
        });
        comm.listing.set(Some(engine.show_comm(&comm.record)));
        comm
    }

    /// Keeps the messages of a window's or a file's own communicator from being shown as the program's.
    pub(crate) fn make_private(&self) {
        self.record.id.update(|id| id | Lane::PRIVATE);
        self.engine.hide_comm(self.listing.take());
    }

    pub fn set_name(&self, name: &[u8]) {
        self.name.replace(name.into());
        self.record.name.set(Text::of(name));
    }

    /// Makes `MPI_COMM_WORLD`. Its collectives need [`Comm::join_job`] on every rank or on none.
    pub fn world(engine: &Rc<Engine>, errhandler: Rc<Errhandler>) -> Rc<Comm> {
        Comm::new(engine, 0, Group::consecutive(0..engine.size, None), None, errhandler)
    }

    /// Returns the communicator on which `error` is to be raised, if it names one.
    pub fn of_error(error: &Error) -> Option<Rc<Comm>> {
        error.object()?.downcast().ok()
    }

    /// Makes `MPI_COMM_SELF`.
    pub fn of_self(engine: &Rc<Engine>, errhandler: Rc<Errhandler>) -> Rc<Comm> {
        Comm::new(
            engine,
            Lane::COUNT,
            Group::consecutive(engine.rank..engine.rank + 1, None),
            None,
            errhandler,
        )
    }

    /// Makes a communicator that inherits from this one.
    pub(crate) fn derive(&self, id: u64, group: Rc<Group>, remote: Option<Rc<Group>>) -> Rc<Comm> {
        let comm = Comm::new(&self.engine, id, group, remote, self.errhandler.borrow().clone());
        comm.is_oversubscribed.set(self.is_oversubscribed.get());
        comm
    }

    /// Makes a persistent request, which `restart` starts.
    pub fn persistent(self: &Rc<Comm>, restart: impl Fn() -> Result<Activity> + 'static) -> RequestId {
        let id = self.engine.request(Some(self.clone()), Activity::Inactive);
        let comm = self.clone();
        let restart = move || comm.require_unrevoked().and_then(|()| restart());
        self.engine.with_extras(id, |extras| extras.restart = Some(Rc::new(restart)));
        id
    }

    /// Whether some members belong to a remote world. Only messages reach those.
    pub fn spans_worlds(&self) -> bool {
        !self.ties.is_empty()
    }

    /// Settles whether it is oversubscribed, for members that have just met and come from no one communicator.
    pub(crate) fn newly_met(self: Rc<Comm>) -> Rc<Comm> {
        let members = Vec::from_iter(self.group.peers());
        self.is_oversubscribed.set(self.engine.messaging.borrow_mut().links.note_members(&members));
        self
    }

    #[inline(always)]
    pub(crate) fn context(&self, lane: Lane) -> u64 {
        self.record.id.get() | lane as u64
    }

    #[inline(always)]
    pub fn size(&self) -> u32 {
        self.group.size()
    }

    /// Returns the group whose ranks name destinations and sources.
    #[inline(always)]
    pub fn others(&self) -> &Group {
        self.remote.as_deref().unwrap_or(&self.group)
    }

    pub fn require_intra(&self) -> Result<()> {
        ensure!(self.remote.is_none(), Comm, "this call does not take an intercommunicator");
        Ok(())
    }

    pub fn require_remote(&self) -> Result<&Rc<Group>> {
        self.remote.as_ref().ok_or_else(|| crate::error!(Comm, "this call takes only an intercommunicator"))
    }

    pub fn compare(&self, other: &Comm) -> Comparison {
        if std::ptr::eq(self, other) {
            return Comparison::Identical;
        }
        if self.remote.is_some() != other.remote.is_some() {
            return Comparison::Unequal;
        }
        self.group.compare(&other.group).max(self.others().compare(other.others())).max(Comparison::Congruent)
    }

    pub fn set_hints(&self, info: Option<&Info>) {
        for key in HINTS.map(str::as_bytes) {
            if let Some(value) =
                info.and_then(|info| info.get(key)).filter(|value| value == b"true" || value == b"false")
            {
                self.hints.set(key, &value);
            }
        }
    }

    pub fn hints_in_use(&self) -> Rc<Info> {
        let used = Info::of([("mpi_memory_alloc_kinds", self.engine.memory_kinds.get())]);
        if let Some(resource) = self.hints.get(Comm::RESOURCE_TYPE) {
            used.set(Comm::RESOURCE_TYPE, &resource);
        }
        HINTS
            .map(str::as_bytes)
            .iter()
            .for_each(|key| used.set(key, &self.hints.get(key).unwrap_or(b"false".into())));
        used
    }
}
