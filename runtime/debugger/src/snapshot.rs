//! Reading a rank's records. A rank that runs meanwhile may show anything, so nothing read is trusted.

use std::fmt;
use std::fs::File;
use std::os::unix::fs::FileExt;

use crate::records::{self, ANY, COLLECTIVES, FORMS, Form, Label, Record, Root, Table, Text, VERSION};

/// The most that is read at once, which is more than any table or group really holds.
const MOST_BYTES: u64 = 1 << 30;

/// The memory of the process that is looked at.
pub trait Memory {
    /// Reads from an address, and returns whether all of `into` was filled.
    fn read(&self, address: u64, into: &mut [u8]) -> bool;
}

/// A process's `mem` file.
impl Memory for File {
    fn read(&self, address: u64, into: &mut [u8]) -> bool {
        self.read_exact_at(into, address).is_ok()
    }
}

/// Why there is no snapshot.
#[derive(Debug, PartialEq)]
pub enum Unreadable {
    Memory,
    NotStarted,
    Version(u64),
}

impl fmt::Display for Unreadable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Unreadable::Memory => write!(f, "its memory cannot be read"),
            Unreadable::NotStarted => write!(f, "it has not started MPI"),
            Unreadable::Version(version) => {
                write!(
                    f,
                    "its records are of version {version}, not {VERSION}; use the tools of its own release"
                )
            }
        }
    }
}

macro_rules! data {
    ($($item:item)*) => {$(
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
        #[cfg_attr(feature = "survey", derive(serde::Serialize, serde::Deserialize), serde(rename_all = "snake_case"))]
        $item
    )*};
}

data! {
    /// All that one rank showed at one moment.
    #[derive(Default)]
    pub struct Snapshot {
        pub job: String,
        pub rank: u32,
        pub size: u32,
        pub threaded: bool,
        pub latest_call: String,
        pub events: u64,
        pub polls: u64,
        pub traffic: Traffic,
        pub waits: Vec<Wait>,
        pub communicators: Vec<Communicator>,
    }

    /// A rank's counts of messages. Each list has world ranks in order, with their counts if those are not zero. The
    /// counts wrap.
    #[derive(Default)]
    pub struct Traffic {
        pub sent: Vec<(u32, u32)>,
        pub arrived: Vec<(u32, u32)>,
        pub is_busy: bool,
    }

    /// A thread's wait in an MPI call.
    pub struct Wait {
        pub call: String,
        pub thread: u64,
        pub serial: u64,
    }

    #[derive(Default)]
    pub struct Communicator {
        pub id: u64,
        pub name: String,
        pub rank: u32,
        pub local: Members,
        pub remote: Members,
        /// How many collectives of any kind have been called on it.
        pub sequence: u32,
        /// The counts of those collectives that have been called.
        pub collectives: Vec<Calls>,
        /// Its pending messages, in the order in which they began.
        pub messages: Vec<Message>,
    }

    /// Runs of world ranks, as the first of each and its length.
    #[derive(Default)]
    pub struct Members(pub Vec<(u32, u32)>);

    /// The counts of one collective in one form.
    pub struct Calls {
        pub collective: String,
        pub form: Form,
        pub entered: u64,
        pub left: u64,
    }

    /// Where a message waits.
    #[derive(Copy)]
    pub enum Queue {
        Send = 1,
        SynchronousSend,
        Receive,
        Unexpected,
        Probe,
    }

    pub struct Message {
        pub queue: Queue,
        /// The peer's rank in the communicator. `None` is the wildcard, here and in the tag.
        pub other: Option<u32>,
        pub tag: Option<u32>,
        pub bytes: u64,
        pub buffer: u64,
    }
}

const QUEUES: [Queue; 5] =
    [Queue::Send, Queue::SynchronousSend, Queue::Receive, Queue::Unexpected, Queue::Probe];

impl Members {
    pub fn iter(&self) -> impl Iterator<Item = u32> {
        self.0.iter().flat_map(|&(first, length)| first..first.saturating_add(length))
    }

    pub fn size(&self) -> usize {
        self.0.iter().map(|&(_, length)| length as usize).sum()
    }
}

impl Communicator {
    /// Returns the group whose ranks name destinations and sources.
    pub fn others(&self) -> &Members {
        if self.remote.size() > 0 { &self.remote } else { &self.local }
    }

    /// Returns the world rank of a message's peer, unless that is the wildcard.
    pub fn world_rank(&self, message: &Message) -> Option<u32> {
        self.others().iter().nth(message.other? as usize)
    }

    /// Returns how many calls of a collective have been entered, and how many left.
    pub fn calls(&self, collective: &str, form: Form) -> (u64, u64) {
        let found = self.collectives.iter().find(|it| it.collective == collective && it.form == form);
        found.map_or((0, 0), |it| (it.entered, it.left))
    }
}

impl Snapshot {
    /// Reads the records that start at the address `root`.
    pub fn read(memory: &impl Memory, root: u64) -> Result<Snapshot, Unreadable> {
        match fetch(memory, root).ok_or(Unreadable::Memory)? {
            0u64 => Err(Unreadable::NotStarted),
            VERSION => snapshot(memory, root).ok_or(Unreadable::Memory),
            other => Err(Unreadable::Version(other)),
        }
    }
}

fn snapshot(memory: &impl Memory, root: u64) -> Option<Snapshot> {
    let root: Root = fetch(memory, root)?;
    let mut labels: Vec<Label> = table(memory, root.transfers)?;
    labels.extend(table::<Label>(memory, root.queued)?);
    labels.retain(|label| label.queue != 0);
    labels.sort_by_key(|label| (label.comm, label.order));
    let waiters = table::<records::Waiter>(memory, root.waiters)?.into_iter().filter(|it| it.serial != 0);
    let comms = table::<u64>(memory, root.comms)?.into_iter().filter(|address| *address != 0);
    Some(Snapshot {
        job: text(root.job),
        rank: root.rank,
        size: root.size,
        threaded: fetch::<u8>(memory, root.threaded)? == 1,
        latest_call: call(memory, fetch(memory, root.call)?),
        events: fetch(memory, root.events)?,
        polls: fetch(memory, root.polls)?,
        // A checkpoint moves the tables, and they are shown again only by the next wait.
        traffic: traffic(memory, root.traffic).unwrap_or(Traffic { is_busy: true, ..Traffic::default() }),
        waits: waiters
            .map(|it| Wait { call: call(memory, it.call), thread: it.thread, serial: it.serial })
            .collect(),
        communicators: comms.map(|address| communicator(memory, address, &labels)).collect::<Option<_>>()?,
    })
}

fn traffic(memory: &impl Memory, address: u64) -> Option<Traffic> {
    let records::Traffic { sent, arrived, is_busy } = fetch(memory, address)?;
    let used = |counts: Vec<u32>| (0..).zip(counts).filter(|(_, count)| *count != 0).collect();
    let arrived = array::<u64>(memory, arrived)?.into_iter().map(|count| count as u32).collect();
    Some(Traffic { sent: used(array(memory, sent)?), arrived: used(arrived), is_busy: is_busy != 0 })
}

/// Reads one communicator and picks its messages from `labels`, which are sorted by communicator.
fn communicator(memory: &impl Memory, address: u64, labels: &[Label]) -> Option<Communicator> {
    let comm: records::Comm = fetch(memory, address)?;
    let id = comm.id.get();
    let labels = labels[labels.partition_point(|label| label.comm < id)..].iter();
    let message = |label: &Label| {
        Some(Message {
            queue: QUEUES.into_iter().find(|queue| *queue as u32 == label.queue)?,
            other: Some(label.other).filter(|rank| *rank != ANY),
            tag: Some(label.tag).filter(|tag| *tag != ANY),
            bytes: label.bytes,
            buffer: label.buffer,
        })
    };
    let calls = FORMS.into_iter().zip(&comm.counts).flat_map(|(form, counts)| {
        let called = COLLECTIVES.into_iter().zip(counts).filter(|(_, count)| count.entered.get() > 0);
        called.map(move |(name, count)| Calls {
            collective: name.into(),
            form,
            entered: count.entered.get(),
            left: count.left.get(),
        })
    });
    Some(Communicator {
        id,
        name: text(comm.name.get()),
        rank: comm.rank,
        local: members(memory, comm.local)?,
        remote: members(memory, comm.remote)?,
        sequence: comm.collectives.get(),
        collectives: calls.collect(),
        messages: labels.take_while(|label| label.comm == id).filter_map(message).collect(),
    })
}

fn members(memory: &impl Memory, group: records::Group) -> Option<Members> {
    let size = Some(group.size).filter(|size| u64::from(*size) < MOST_BYTES / 4)?;
    let strided: Vec<records::Run> = array(memory, group.runs)?;
    let ranks: Vec<u32> = if !strided.is_empty() {
        let ranks = strided.iter().flat_map(|run| (0..run.length).map(|place| run.at(place)));
        ranks.take(size as usize).collect()
    } else if group.listed != 0 {
        array(memory, Table { address: group.listed, stride: 4, length: size.into() })?
    } else {
        return Some(Members(vec![(group.first, size)]));
    };
    let runs = ranks.chunk_by(|one, next| one.checked_add(1) == Some(*next));
    Some(Members(runs.map(|run| (run[0], run.len() as u32)).collect()))
}

fn call(memory: &impl Memory, name: u64) -> String {
    fetch(memory, name).map(text).unwrap_or_default()
}

/// Decodes a name. It will be shown on a terminal, so control characters are replaced.
fn text(Text(bytes): Text) -> String {
    let bytes = bytes.split(|byte| *byte == 0).next().unwrap_or_default();
    String::from_utf8_lossy(bytes).replace(char::is_control, "?")
}

fn fetch<T: Record>(memory: &impl Memory, address: u64) -> Option<T> {
    array(memory, Table { address, stride: size_of::<T>() as u64, length: 1 })?.pop()
}

fn table<T: Record>(memory: &impl Memory, address: u64) -> Option<Vec<T>> {
    array(memory, fetch(memory, address)?)
}

fn array<T: Record>(memory: &impl Memory, Table { address, stride, length }: Table) -> Option<Vec<T>> {
    if length == 0 {
        return Some(Vec::new());
    }
    let size =
        stride.checked_mul(length).filter(|size| *size <= MOST_BYTES && stride >= size_of::<T>() as u64)?;
    let mut bytes = vec![0; size as usize];
    // SAFETY: each chunk is at least as long as a `T`, and any bytes are one.
    let decode = |chunk: &[u8]| unsafe { chunk.as_ptr().cast::<T>().read_unaligned() };
    memory.read(address, &mut bytes).then(|| bytes.chunks_exact(stride as usize).map(decode).collect())
}
