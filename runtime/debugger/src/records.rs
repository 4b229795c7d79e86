//! The layout of what a rank shows. Everything is reached from one [`Root`], with no need for debug information.
//! Any change here needs a new [`VERSION`].

use std::cell::Cell;

/// The number of this layout. A reader refuses any other.
pub const VERSION: u64 = 3;
/// A rank maps a memory file with this name, followed by its root's address in hexadecimal, its rank, the
/// size of its world and the name of its job, with spaces between them.
pub const MARKER: &str = "weft-rank-";
/// The value of a wildcard source or tag.
pub const ANY: u32 = u32::MAX;

/// The names of the collectives that are counted. The first 14 have the numbers that padb gives them.
pub const COLLECTIVES: [&str; 22] = [
    "Barrier",
    "Bcast",
    "Allgather",
    "Allgatherv",
    "Allreduce",
    "Alltoall",
    "Alltoallv",
    "Reduce_scatter",
    "Reduce",
    "Gather",
    "Gatherv",
    "Scan",
    "Scatter",
    "Scatterv",
    "Alltoallw",
    "Exscan",
    "Reduce_scatter_block",
    "Neighbor_allgather",
    "Neighbor_allgatherv",
    "Neighbor_alltoall",
    "Neighbor_alltoallv",
    "Neighbor_alltoallw",
];

/// Returns the place of `name` in [`COLLECTIVES`], for use while compiling.
pub const fn collective(name: &str) -> usize {
    let mut index = 0;
    while !COLLECTIVES[index].eq_ignore_ascii_case(name) {
        index += 1;
    }
    index
}

/// The three ways to call a collective.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "survey", derive(serde::Serialize, serde::Deserialize), serde(rename_all = "lowercase"))]
pub enum Form {
    Blocking,
    Nonblocking,
    Persistent,
}

pub const FORMS: [Form; 3] = [Form::Blocking, Form::Nonblocking, Form::Persistent];

/// A type that can be read straight from another process's memory.
///
/// # Safety
/// Any bytes are a value of the type, and it has no padding.
pub unsafe trait Record: Default {}

/// Returns the address of something that another process will read, and keeps stores to it from being optimised away.
pub fn address<T: ?Sized>(shown: &T) -> u64 {
    std::ptr::from_ref(shown).cast::<u8>().expose_provenance() as u64
}

/// The record from which a reader starts. Its addresses lead to a word or a [`Table`].
#[repr(C)]
#[derive(Default)]
pub struct Root {
    pub version: u64,
    pub rank: u32,
    pub size: u32,
    pub job: Text,
    /// A word that holds the address of the latest call's name.
    pub call: u64,
    /// A byte that is 1 if several threads may call MPI at once.
    pub threaded: u64,
    /// A word that changes whenever a message moves.
    pub events: u64,
    /// A word that changes whenever a waiting or testing thread has looked for messages.
    pub polls: u64,
    /// A [`Traffic`], as the latest such look left it.
    pub traffic: u64,
    /// A table of [`Label`]s for sends and receives.
    pub transfers: u64,
    /// A table of [`Label`]s for unexpected messages and probes.
    pub queued: u64,
    /// A table of the addresses of [`Comm`]s, or zeros.
    pub comms: u64,
    /// A table of [`Waiter`]s.
    pub waiters: u64,
}

/// An array whose entries each begin with a record. A vacant one is all zeros, or says that it is vacant.
#[repr(C)]
#[derive(Default, Clone, Copy)]
pub struct Table {
    pub address: u64,
    pub stride: u64,
    pub length: u64,
}

impl Table {
    pub fn of<T>(entries: &[T]) -> Table {
        Table { address: address(entries), stride: size_of::<T>() as u64, length: entries.len() as u64 }
    }
}

/// The counts that tell whether a message is still on its way.
#[repr(C)]
#[derive(Default)]
pub struct Traffic {
    /// A `u32` for each rank of the world, which counts the messages of any kind that have gone to it.
    pub sent: Table,
    /// A `u64` for each rank, which counts those that have come from it.
    pub arrived: Table,
    /// 1 if the rank waits for a transport, to take a message or to reach another rank's memory.
    pub is_busy: u64,
}

/// A name, cut short if need be and ended by a zero.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Text(pub [u8; 64]);

impl Default for Text {
    fn default() -> Text {
        Text([0; 64])
    }
}

impl Text {
    pub fn of(bytes: &[u8]) -> Text {
        let mut text = Text::default();
        let length = bytes.len().min(63);
        text.0[..length].copy_from_slice(&bytes[..length]);
        text
    }
}

/// The description of one of the program's own messages.
#[repr(C)]
#[derive(Default, Clone, Copy)]
pub struct Label {
    /// The number of its [`crate::Queue`], or zero if the label is vacant.
    pub queue: u32,
    /// A number that grows with each label of a table.
    pub order: u32,
    /// The other side's rank in the communicator.
    pub other: u32,
    pub tag: u32,
    pub comm: u64,
    pub bytes: u64,
    pub buffer: u64,
}

/// A thread that waits in an MPI call.
#[repr(C)]
#[derive(Default, Clone, Copy)]
pub struct Waiter {
    /// The wait's number, or zero if the record is vacant. A wait that goes on after something has happened gets a new
    /// one.
    pub serial: u64,
    /// The address of the call's name.
    pub call: u64,
    pub thread: u64,
}

/// The world ranks of a communicator's group.
#[repr(C)]
#[derive(Default, Clone, Copy)]
pub struct Group {
    pub size: u32,
    /// The members are consecutive world ranks from this one, unless `listed` has the address of their list, or they
    /// are a table of [`Run`]s.
    pub first: u32,
    pub listed: u64,
    pub runs: Table,
}

/// World ranks at equal distances.
#[repr(C)]
#[derive(Default, Clone, Copy)]
pub struct Run {
    pub first: u32,
    pub stride: i32,
    pub length: u32,
}

impl Run {
    pub fn at(self, place: u32) -> u32 {
        self.first.wrapping_add(place.wrapping_mul(self.stride as u32))
    }
}

/// A communicator, with the counts of its collectives.
#[repr(C)]
#[derive(Default)]
pub struct Comm {
    /// A number that is the same on every member. Communicators with no member in common may share it.
    pub id: Cell<u64>,
    pub rank: u32,
    /// How many collectives of any kind have been called, the library's own included.
    pub collectives: Cell<u32>,
    /// The counts of calls, by form and collective.
    pub counts: [[Count; COLLECTIVES.len()]; FORMS.len()],
    pub local: Group,
    /// The remote group, which is empty but for an intercommunicator.
    pub remote: Group,
    pub name: Cell<Text>,
}

/// How many calls of one collective have been entered, and how many left.
#[repr(C)]
#[derive(Default)]
pub struct Count {
    pub entered: Cell<u64>,
    pub left: Cell<u64>,
}

macro_rules! records {
    ($($record:ty),*) => {
        // SAFETY: each is made of integers, which fill it.
        $(unsafe impl Record for $record {})*
    };
}

records!(u8, u32, u64, Root, Table, Traffic, Text, Label, Waiter, Comm, Run);
