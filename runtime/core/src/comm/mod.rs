//! Communicators.

mod create;
mod grid;
mod inter;
mod point_to_point;
mod ports;
mod revoke;
mod topology;
mod world;
mod worlds;

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

use weft_debugger::records::{self, Text};
use weft_transport::Tie;

use crate::attributes::Attributes;
use crate::collective::Levels;
use crate::errhandler::Errhandler;
use crate::request::SendBuffer;
use crate::{Comparison, Engine, Group, HandleIndex, Info, Result, ensure};
pub use grid::{Grid, balance_dimensions};
pub use point_to_point::{Claimed, Mode};
pub use ports::Meeting;
pub(crate) use ports::Ports;
pub(crate) use revoke::revoked;
pub use topology::{Edges, Graph, Topology};

/// A communicator's separate streams of messages.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Lane {
    PointToPoint,
    Collective,
    PersistentCollective,
    /// For making a communicator among only some of the members.
    Creation,
    Partitioned,
    NonblockingCollective,
}

impl Lane {
    /// Added to the lanes of a communicator that the library keeps for itself.
    pub const PRIVATE: u64 = 8;
    pub const COUNT: u64 = 16;
}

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
    /// Its id is never used again, and its count of collectives tags their messages.
    pub(crate) record: records::Comm,
    /// How many of those were nonblocking, which are numbered apart.
    pub(crate) nonblocking: Cell<u32>,
    listing: Cell<Option<u32>>,
    pub(crate) levels: OnceCell<Option<Levels>>,
    recovery: OnceCell<Rc<Comm>>,
    /// Whether its members on this host share processors. They must choose algorithms alike, so it is settled when they
    /// first meet, handed down, and kept across a checkpoint.
    pub(crate) is_oversubscribed: Cell<bool>,
    /// To the other worlds that it has members in.
    ties: Vec<Tie>,
}

impl Drop for Comm {
    fn drop(&mut self) {
        self.engine.showcase.hide(self.listing.get());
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
    /// `group` includes this process.
    fn new(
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
            nonblocking: Cell::new(0),
            listing: Cell::new(None),
            levels: OnceCell::new(),
            recovery: OnceCell::new(),
            is_oversubscribed: Cell::new(false),
        });
        comm.listing.set(Some(engine.showcase.show(&comm.record)));
        comm
    }

    /// Keeps the messages of a window's or a file's own communicator from being shown as the program's.
    pub(crate) fn make_private(&self) {
        self.record.id.update(|id| id | Lane::PRIVATE);
        self.engine.showcase.hide(self.listing.take());
    }

    pub fn set_name(&self, name: &[u8]) {
        self.name.replace(name.into());
        self.record.name.set(Text::of(name));
    }

    pub fn of_self(engine: &Rc<Engine>, errhandler: Rc<Errhandler>) -> Rc<Comm> {
        Comm::new(
            engine,
            Lane::COUNT,
            Group::consecutive(engine.rank..engine.rank + 1, None),
            None,
            errhandler,
        )
    }

    pub(crate) fn derive(&self, id: u64, group: Rc<Group>, remote: Option<Rc<Group>>) -> Rc<Comm> {
        let comm = Comm::new(&self.engine, id, group, remote, self.errhandler.borrow().clone());
        comm.is_oversubscribed.set(self.is_oversubscribed.get());
        comm
    }

    /// For a group whose members have just met, and come from no one communicator.
    fn newly_met(self: Rc<Comm>) -> Rc<Comm> {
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

    /// The group whose ranks name destinations and sources.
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
        HINTS
            .map(str::as_bytes)
            .iter()
            .for_each(|key| used.set(key, &self.hints.get(key).unwrap_or(b"false".into())));
        used
    }
}
