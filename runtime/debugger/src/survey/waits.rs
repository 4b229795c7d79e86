//! Who waits for whom.

use std::collections::{BTreeMap, BTreeSet};

use super::words::{Phrase, name_ranks};
use super::{Observation, State};
use crate::records::Form;
use crate::{Calls, Communicator, Message, Queue};

/// Calls that wait for nothing but the rank's pending messages.
const MESSAGE_CALLS: [&str; 7] = ["Send", "Ssend", "Rsend", "Recv", "Sendrecv", "Probe", "Mprobe"];

/// The ranks of one world that were seen.
pub struct World<'a> {
    pub size: u32,
    pub seen: BTreeMap<u32, &'a Observation>,
    /// Those whose count of a waiting rank's messages differs from that rank's own.
    behind: BTreeSet<u32>,
}

/// One call of a collective, as a rank that is in it sees it.
#[derive(Clone, Copy)]
pub struct Meeting<'a> {
    pub comm: &'a Communicator,
    pub calls: &'a Calls,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Attendance {
    Inside,
    Left,
    Absent,
    /// It made another collective call in this one's place.
    Elsewhere,
    Unknown,
}

pub fn members(comm: &Communicator) -> BTreeSet<u32> {
    comm.local.iter().chain(comm.remote.iter()).collect()
}

/// The same on all of its members, and on no other communicator.
pub fn identity(comm: &Communicator) -> (u64, Option<u32>) {
    (comm.id, comm.local.iter().take(1).chain(comm.remote.iter().take(1)).min())
}

pub fn title(comm: &Communicator) -> String {
    match comm.name.is_empty() {
        true => format!("the communicator of {}", name_ranks(members(comm))),
        false => comm.name.replace('{', "(").replace('}', ")"),
    }
}

pub fn procedure(calls: &Calls) -> String {
    match calls.form {
        Form::Blocking => calls.collective.clone(),
        Form::Nonblocking => format!("I{}", calls.collective.to_lowercase()),
        Form::Persistent => format!("{}_init", calls.collective),
    }
}

impl Meeting<'_> {
    /// Of several nonblocking calls, the first that can be unfinished.
    fn number(&self) -> u64 {
        self.calls.left.saturating_add(1)
    }

    pub fn name(&self) -> String {
        format!("{} call {}", procedure(self.calls), self.number())
    }

    pub fn place(&self) -> String {
        format!("{} on {}", self.name(), title(self.comm))
    }
}

impl Observation {
    /// Without `MPI_`.
    fn waiting_calls(&self) -> impl Iterator<Item = &str> {
        self.snapshot.waits.iter().map(|wait| wait.call.trim_start_matches("MPI_"))
    }

    fn waits_for_requests(&self) -> bool {
        self.waiting_calls().any(|call| call.starts_with("Wait"))
    }

    fn waits_for_messages(&self) -> bool {
        self.waiting_calls().any(|call| MESSAGE_CALLS.iter().any(|name| call.starts_with(name)))
    }

    /// The collectives that keep it waiting.
    pub fn meetings(&self) -> impl Iterator<Item = Meeting<'_>> {
        let all = self.snapshot.communicators.iter().flat_map(|comm| {
            comm.collectives
                .iter()
                .filter(|calls| calls.entered > calls.left)
                .map(move |calls| Meeting { comm, calls })
        });
        all.filter(|it| it.calls.form == Form::Blocking || self.waits_for_requests())
    }

    pub fn messages(&self) -> impl Iterator<Item = (&Communicator, &Message)> {
        let comms = self.snapshot.communicators.iter();
        comms.flat_map(|comm| comm.messages.iter().map(move |message| (comm, message)))
    }

    /// The messages that may keep it waiting, in the order in which they began.
    pub fn awaited(&self) -> impl Iterator<Item = (&Communicator, &Message)> {
        let applies = self.waits_for_requests() || self.waits_for_messages();
        self.messages().filter(move |(_, message)| applies && message.queue != Queue::Unexpected)
    }

    /// Whether it waits for nothing that cannot be seen. A request may be a window's, a file's or the program's own.
    fn is_plain(&self) -> bool {
        let is_understood = self.waits_for_messages() || self.meetings().next().is_some();
        is_understood && self.snapshot.waits.len() == 1 && !self.waits_for_requests() && self.omitted == 0
    }
}

/// Such as `tag 42 from {}`.
pub fn describe(comm: &Communicator, message: &Message) -> Phrase {
    let tag = message.tag.map_or("any tag".into(), |tag| format!("tag {tag}"));
    let way = if is_send(message) { "to" } else { "from" };
    let other = comm.world_rank(message);
    let place = if comm.id == 0 { String::new() } else { format!(" on {}", title(comm)) };
    let words = format!("{tag} {way} {}{place}", if other.is_some() { "{}" } else { "any rank" });
    Phrase { words, others: other.into_iter().collect() }
}

pub fn is_send(message: &Message) -> bool {
    matches!(message.queue, Queue::Send | Queue::SynchronousSend)
}

impl<'a> World<'a> {
    pub fn new(size: u32, seen: BTreeMap<u32, &'a Observation>) -> World<'a> {
        let traffic = |rank: u32| {
            seen.get(&rank).filter(|it| it.state == State::Waiting).map(|it| &it.snapshot.traffic)
        };
        let has = |counts: &[(u32, u32)], entry| counts.binary_search(&entry).is_ok();
        let mut behind = BTreeSet::new();
        for (rank, own) in seen.keys().filter_map(|rank| Some((*rank, traffic(*rank)?))) {
            for &(to, count) in &own.sent {
                behind.extend(traffic(to).filter(|theirs| !has(&theirs.arrived, (rank, count))).map(|_| to));
            }
            for &(from, count) in &own.arrived {
                behind.extend(traffic(from).filter(|theirs| !has(&theirs.sent, (rank, count))).map(|_| rank));
            }
        }
        World { size, seen, behind }
    }

    pub fn view(&self, rank: u32, comm: &Communicator) -> Option<&'a Communicator> {
        self.seen.get(&rank)?.snapshot.communicators.iter().find(|it| identity(it) == identity(comm))
    }

    pub fn attendance(&self, rank: u32, meeting: Meeting) -> Attendance {
        let Some(theirs) = self.view(rank, meeting.comm) else { return Attendance::Unknown };
        let (entered, left) = theirs.calls(&meeting.calls.collective, meeting.calls.form);
        let is_level = theirs.sequence.wrapping_sub(meeting.comm.sequence) as i32 >= 0;
        if left >= meeting.number() {
            Attendance::Left
        } else if entered >= meeting.number() {
            Attendance::Inside
        } else if is_level && meeting.calls.form == Form::Blocking {
            Attendance::Elsewhere
        } else {
            Attendance::Absent
        }
    }

    /// Those whom `rank` is seen to wait for. A collective waits for all that have not left it.
    fn awaited_by(&self, rank: u32) -> BTreeSet<u32> {
        let mut others = BTreeSet::new();
        for meeting in self.seen[&rank].meetings() {
            let all = members(meeting.comm).into_iter();
            others.extend(all.filter(|it| self.attendance(*it, meeting) != Attendance::Left));
        }
        for (comm, message) in self.seen[&rank].awaited() {
            match comm.world_rank(message) {
                Some(other) => others.extend([other]),
                None => others.extend(comm.others().iter()),
            }
        }
        others
    }

    /// Whether a send of this rank has a receive that matches it, so that only the transport is awaited.
    pub fn has_message_under_way(&self, rank: u32) -> bool {
        self.seen[&rank].messages().filter(|(_, message)| is_send(message)).any(|(comm, send)| {
            let theirs = comm.world_rank(send).and_then(|other| self.view(other, comm));
            theirs.iter().flat_map(|it| &it.messages).any(|it| {
                let from_us = it.other.is_none_or(|source| source == comm.rank);
                it.queue == Queue::Receive && from_us && (it.tag.is_none() || it.tag == send.tag)
            })
        })
    }

    /// Whether a transport has work of this rank's, or a waiting rank has sent it something that has not come.
    /// Equal counts also show that the two were read at moments that fit together, whatever their hosts' clocks say.
    pub fn awaits_transport(&self, rank: u32) -> bool {
        self.seen[&rank].snapshot.traffic.is_busy || self.behind.contains(&rank)
    }

    /// The waiting ranks that no rank which can act is able to release.
    pub fn deadlocked(&self) -> BTreeSet<u32> {
        let is_idle = |(rank, it): &(&u32, &&Observation)| {
            let may_move = self.has_message_under_way(**rank) || self.awaits_transport(**rank);
            it.state == State::Waiting && !it.has_free_threads && !may_move
        };
        let mut stuck: BTreeSet<_> = self.seen.iter().filter(is_idle).map(|(rank, _)| *rank).collect();
        // Processes of other worlds are not seen, and may release anyone.
        let comms = self.seen.values().flat_map(|it| &it.snapshot.communicators);
        let mut runs = comms.flat_map(|comm| comm.local.0.iter().chain(&comm.remote.0));
        let is_alone = runs.all(|(first, length)| first.saturating_add(*length) <= self.size);
        let is_visible = |it: &Observation| it.is_plain() || it.meetings().count() + it.awaited().count() > 0;
        if is_alone && stuck.len() == self.size as usize && self.seen.values().any(|it| is_visible(it)) {
            return stuck;
        }
        stuck.retain(|rank| self.seen[rank].is_plain());
        let mut waiters = BTreeMap::<u32, Vec<u32>>::new();
        for &rank in &stuck {
            self.awaited_by(rank).into_iter().for_each(|other| waiters.entry(other).or_default().push(rank));
        }
        let mut free: Vec<_> = waiters.keys().copied().filter(|rank| !stuck.contains(rank)).collect();
        while let Some(rank) = free.pop() {
            free.extend(waiters.remove(&rank).into_iter().flatten().filter(|waiter| stuck.remove(waiter)));
        }
        stuck
    }

    /// Ranks that each wait for a message of the next, and the last for the first.
    pub fn cycle(&self, among: &BTreeSet<u32>) -> Option<Vec<u32>> {
        let next = |rank: u32| {
            let (comm, message) = self.seen[&rank].awaited().last()?;
            comm.world_rank(message).filter(|other| among.contains(other))
        };
        let mut visited = BTreeSet::new();
        among.iter().find_map(|&start| {
            let walk = std::iter::successors(Some(start), |rank| next(*rank));
            let path: Vec<_> = walk.take_while(|rank| visited.insert(*rank)).collect();
            let closing = next(*path.last()?)?;
            Some(path[path.iter().position(|rank| *rank == closing)?..].to_vec())
        })
    }
}
