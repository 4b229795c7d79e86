//! Who waits for whom.

use std::collections::{BTreeMap, BTreeSet};

use super::words::{Phrase, name_runs};
use super::{Observation, State};
use crate::records::Form;
use crate::{Calls, Communicator, Message, Queue};

/// Calls that wait for nothing but the rank's pending messages.
const MESSAGE_CALLS: [&str; 7] = ["Send", "Ssend", "Rsend", "Recv", "Sendrecv", "Probe", "Mprobe"];

/// The ranks of one world that were seen.
pub struct World<'a> {
    pub size: u32,
    pub seen: BTreeMap<u32, &'a Observation>,
    /// The ranks whose count of a waiting rank's messages differs from that rank's own.
    behind: BTreeSet<u32>,
    /// Each rank's own record of each of its communicators.
    views: BTreeMap<(u32, Identity), &'a Communicator>,
}

/// One call of a collective, as a rank that is in it sees it.
#[derive(Clone, Copy)]
pub struct CollectiveCall<'a> {
    pub comm: &'a Communicator,
    pub calls: &'a Calls,
}

/// Where a member of the communicator stands in a [`CollectiveCall`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Participation {
    Inside,
    Left,
    Absent,
    /// It made another collective call in this one's place.
    Elsewhere,
    Unknown,
}

/// A value that is the same on all members of a communicator, and on no other communicator.
type Identity = (u64, Option<u32>);

/// A node of the wait-for graph. Ranks that wait for a whole group share one node for it, which keeps the graph
/// linear in the ranks.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Awaited<'a> {
    Rank(u32),
    /// The members that have not left the call with this number.
    Collective {
        comm: Identity,
        name: &'a str,
        form: Form,
        number: u64,
    },
    /// Any rank of the group that begins with `first`. An intercommunicator has two groups.
    AnySource {
        comm: Identity,
        first: Option<u32>,
    },
}

pub fn members(comm: &Communicator) -> BTreeSet<u32> {
    comm.local.iter().chain(comm.remote.iter()).collect()
}

/// Returns a communicator's number and the first rank of its lower group.
fn identity(comm: &Communicator) -> Identity {
    (comm.id, comm.local.iter().take(1).chain(comm.remote.iter().take(1)).min())
}

/// Names a communicator, by its members if it has no name.
pub fn title(comm: &Communicator) -> String {
    if !comm.name.is_empty() {
        return comm.name.replace('{', "(").replace('}', ")");
    }
    let mut runs = [&comm.local.0[..], &comm.remote.0].concat();
    runs.sort_unstable();
    format!("the communicator of {}", name_runs(&runs))
}

pub fn procedure(calls: &Calls) -> String {
    match calls.form {
        Form::Blocking => calls.collective.clone(),
        Form::Nonblocking => format!("I{}", calls.collective.to_lowercase()),
        Form::Persistent => format!("{}_init", calls.collective),
    }
}

impl CollectiveCall<'_> {
    /// Returns the call's number. Of several nonblocking calls, it is the first that can be unfinished.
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
    /// Returns the names of the calls that its threads wait in, without `MPI_`.
    fn waiting_calls(&self) -> impl Iterator<Item = &str> {
        self.snapshot.waits.iter().map(|wait| wait.call.trim_start_matches("MPI_"))
    }

    fn waits_for_requests(&self) -> bool {
        self.waiting_calls().any(|call| call.starts_with("Wait"))
    }

    fn waits_for_messages(&self) -> bool {
        self.waiting_calls().any(|call| MESSAGE_CALLS.iter().any(|name| call.starts_with(name)))
    }

    /// Returns the collective calls that keep it waiting.
    pub fn collective_calls(&self) -> impl Iterator<Item = CollectiveCall<'_>> {
        let all = self.snapshot.communicators.iter().flat_map(|comm| {
            comm.collectives
                .iter()
                .filter(|calls| calls.entered > calls.left)
                .map(move |calls| CollectiveCall { comm, calls })
        });
        all.filter(|it| it.calls.form == Form::Blocking || self.waits_for_requests())
    }

    pub fn messages(&self) -> impl Iterator<Item = (&Communicator, &Message)> {
        let comms = self.snapshot.communicators.iter();
        comms.flat_map(|comm| comm.messages.iter().map(move |message| (comm, message)))
    }

    /// Returns the messages that may keep it waiting, in the order in which they began.
    pub fn awaited(&self) -> impl Iterator<Item = (&Communicator, &Message)> {
        let applies = self.waits_for_requests() || self.waits_for_messages();
        self.messages().filter(move |(_, message)| applies && message.queue != Queue::Unexpected)
    }

    /// Whether it waits for nothing that cannot be seen. A request may be a window's, a file's or the program's own.
    fn is_plain(&self) -> bool {
        let is_understood = self.waits_for_messages() || self.collective_calls().next().is_some();
        is_understood && self.snapshot.waits.len() == 1 && !self.waits_for_requests() && self.omitted == 0
    }
}

/// Describes a message, as in `tag 42 from {}`.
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
                if traffic(to).is_some_and(|theirs| !has(&theirs.arrived, (rank, count))) {
                    behind.insert(to);
                }
            }
            for &(from, count) in &own.arrived {
                if traffic(from).is_some_and(|theirs| !has(&theirs.sent, (rank, count))) {
                    behind.insert(rank);
                }
            }
        }
        let mut views = BTreeMap::new();
        for (&rank, observation) in &seen {
            for comm in &observation.snapshot.communicators {
                views.entry((rank, identity(comm))).or_insert(comm);
            }
        }
        World { size, seen, behind, views }
    }

    /// Returns another rank's record of a communicator.
    pub fn view(&self, rank: u32, comm: &Communicator) -> Option<&'a Communicator> {
        self.views.get(&(rank, identity(comm))).copied()
    }

    pub fn participation(&self, rank: u32, call: CollectiveCall) -> Participation {
        let Some(theirs) = self.view(rank, call.comm) else { return Participation::Unknown };
        let (entered, left) = theirs.calls(&call.calls.collective, call.calls.form);
        let is_level = theirs.sequence.wrapping_sub(call.comm.sequence) as i32 >= 0;
        if left >= call.number() {
            Participation::Left
        } else if entered >= call.number() {
            Participation::Inside
        } else if is_level && call.calls.form == Form::Blocking {
            Participation::Elsewhere
        } else {
            Participation::Absent
        }
    }

    /// Builds the wait-for graph of these ranks, as the nodes that wait for each node.
    fn waiters(&self, ranks: &BTreeSet<u32>) -> BTreeMap<Awaited<'a>, Vec<Awaited<'a>>> {
        let mut waiters = BTreeMap::<_, Vec<_>>::new();
        // It returns whether this is the first waiter.
        let mut add = |waiter, awaited| {
            let known = waiters.entry(awaited).or_default();
            known.push(waiter);
            known.len() == 1
        };
        for &rank in ranks {
            let observation = self.seen[&rank];
            for call in observation.collective_calls() {
                let group = Awaited::Collective {
                    comm: identity(call.comm),
                    name: &call.calls.collective,
                    form: call.calls.form,
                    number: call.number(),
                };
                if add(Awaited::Rank(rank), group) {
                    let all = members(call.comm).into_iter();
                    for member in all.filter(|it| self.participation(*it, call) != Participation::Left) {
                        add(group, Awaited::Rank(member));
                    }
                }
            }
            for (comm, message) in observation.awaited() {
                if let Some(other) = comm.world_rank(message) {
                    add(Awaited::Rank(rank), Awaited::Rank(other));
                    continue;
                }
                let group = Awaited::AnySource { comm: identity(comm), first: comm.others().iter().next() };
                if add(Awaited::Rank(rank), group) {
                    for member in comm.others().iter() {
                        add(group, Awaited::Rank(member));
                    }
                }
            }
        }
        waiters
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

    /// Finds the waiting ranks that no rank which can act is able to release.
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
        let is_visible =
            |it: &Observation| it.is_plain() || it.collective_calls().count() + it.awaited().count() > 0;
        if is_alone && stuck.len() == self.size as usize && self.seen.values().any(|it| is_visible(it)) {
            return stuck;
        }
        stuck.retain(|rank| self.seen[rank].is_plain());
        let mut waiters = self.waiters(&stuck);
        let can_act = |node: &Awaited| matches!(node, Awaited::Rank(rank) if !stuck.contains(rank));
        let mut free: Vec<_> = waiters.keys().copied().filter(can_act).collect();
        while let Some(node) = free.pop() {
            if let Awaited::Rank(rank) = node {
                stuck.remove(&rank);
            }
            free.extend(waiters.remove(&node).unwrap_or_default());
        }
        stuck
    }

    /// Finds ranks that each wait for a message of the next, and the last for the first.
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Members, Snapshot, Wait};

    /// A rank in `call` on the communicator of the ranks in `run`. One with no call computes.
    fn observation(call: &str, run: (u32, u32)) -> Observation {
        let mut comm = Communicator { id: 7, local: Members(vec![run]), ..Communicator::default() };
        match call {
            "MPI_Barrier" => comm.collectives.push(Calls {
                collective: "Barrier".into(),
                form: Form::Blocking,
                entered: 1,
                left: 0,
            }),
            "MPI_Recv" => comm.messages.push(Message {
                queue: Queue::Receive,
                other: None,
                tag: None,
                bytes: 0,
                buffer: 0,
            }),
            _ => {}
        }
        let waits = vec![Wait { call: call.into(), thread: 1, serial: 1 }];
        Observation {
            host: String::new(),
            pid: 1,
            state: if call.is_empty() { State::Computing } else { State::Waiting },
            has_free_threads: false,
            omitted: 0,
            snapshot: Snapshot { waits, communicators: vec![comm], ..Snapshot::default() },
        }
    }

    #[test]
    fn a_member_that_can_act_releases_only_its_own_group() {
        const SIZE: u32 = 2_000;
        const HALF: u32 = SIZE / 2;
        for call in ["MPI_Barrier", "MPI_Recv"] {
            let observe = |rank| observation(if rank == 3 { "" } else { call }, (rank / HALF * HALF, HALF));
            let ranks = Vec::from_iter((0..SIZE).map(observe));
            let world = World::new(SIZE, (0..).zip(&ranks).collect());
            assert_eq!(world.deadlocked(), (HALF..SIZE).collect(), "{call}");
        }
    }

    #[test]
    fn a_communicator_with_no_name_goes_by_its_members() {
        let comm = Communicator {
            local: Members(vec![(8, 1), (2, 2)]),
            remote: Members(vec![(0, 2), (9, 0)]),
            ..Communicator::default()
        };
        assert_eq!(title(&comm), "the communicator of ranks 0-3, 8");
    }
}
