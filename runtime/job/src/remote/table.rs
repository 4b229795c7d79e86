//! The connection table: the processes of remote worlds that this one has heard of.
//!
//! Each gets the next [`Peer`] number after the job's own, which therefore means nothing to any other process.
//! A world lives and dies as a whole: its launcher ends every rank when one fails, and none says goodbye until
//! all have finalized. So one connection tells the state of a world.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Instant;

use super::Contact;
use crate::connect::{Address, ProcessId, socket};
use crate::{DeferredFault, Fault, Peer};

/// How far the connection to a remote process has come.
#[derive(Clone, PartialEq, Eq)]
pub enum PeerState {
    Unconnected,
    Connected,
    Finalized,
    /// The process cannot be reached, for this reason.
    Lost(String),
}

struct RemoteProcess {
    id: ProcessId,
    state: PeerState,
    /// Its contact, with its world's place among the worlds. A process may connect before anyone has introduced it.
    contact: Option<(Contact, usize)>,
}

#[derive(Default)]
struct World {
    /// The members that have been introduced, by their ranks.
    members: BTreeMap<u32, Peer>,
    tie: Tie,
    is_over: bool,
    /// How many members are connected, and how many have finalized.
    connected: usize,
    finalized: usize,
    /// A member that has been lost, if any has.
    lost: Option<Peer>,
}

impl World {
    /// Counts a member that has come into `state`.
    fn count(&mut self, member: Peer, state: &PeerState) {
        match state {
            PeerState::Unconnected => {}
            PeerState::Connected => self.connected += 1,
            PeerState::Finalized => self.finalized += 1,
            PeerState::Lost(_) => self.lost = self.lost.or(Some(member)),
        }
    }

    /// Undoes [`World::count`] for a member that leaves `state`.
    fn uncount(&mut self, member: Peer, state: &PeerState) {
        match state {
            PeerState::Unconnected => {}
            PeerState::Connected => self.connected -= 1,
            PeerState::Finalized => self.finalized -= 1,
            PeerState::Lost(_) => self.lost = self.lost.filter(|lost| *lost != member),
        }
    }
}

/// A dependence on a remote world. While one exists, the death of that world ends this job too.
#[derive(Clone, Default)]
pub struct Tie(Rc<()>);

#[derive(Default)]
struct Inner {
    own: Option<Contact>,
    processes: Vec<RemoteProcess>,
    peers: BTreeMap<ProcessId, Peer>,
    worlds: Vec<World>,
    /// The worlds' places by their names. Several can have one name in turn: a script may run two programs in one
    /// job.
    places: BTreeMap<u64, Vec<usize>>,
    hosts: BTreeMap<(usize, u32), u32>,
    losses: Vec<(Peer, Instant)>,
    connected: usize,
}

/// The remote processes, their worlds and the states of their connections.
pub struct ConnectionTable {
    /// The size of this process's own world.
    size: u32,
    inner: RefCell<Inner>,
}

impl ConnectionTable {
    pub fn new(size: u32) -> ConnectionTable {
        ConnectionTable { size, inner: RefCell::default() }
    }

    fn index(&self, peer: Peer) -> usize {
        (peer - self.size) as usize
    }

    /// Whether no remote process has been heard of.
    pub fn is_empty(&self) -> bool {
        self.inner.borrow().processes.is_empty()
    }

    pub fn has_connections(&self) -> bool {
        self.inner.borrow().connected > 0
    }

    /// Returns this process's contact, once it listens for remote worlds.
    pub fn own(&self) -> Option<Contact> {
        self.inner.borrow().own.clone()
    }

    pub fn set_own(&self, contact: Contact) {
        self.inner.borrow_mut().own = Some(contact);
    }

    /// Treats every remote process as finalized, for when the transports have been closed.
    pub fn part_from_all(&self) {
        let inner = &mut *self.inner.borrow_mut();
        inner.own = None;
        inner.losses.clear();
        inner.connected = 0;
        for process in &mut inner.processes {
            process.state = PeerState::Finalized;
        }
        for world in &mut inner.worlds {
            world.connected = 0;
            world.finalized = world.members.len();
            world.lost = None;
        }
        inner.peers.clear();
        inner.places.clear();
    }

    /// Returns the peer number of the process that identifies itself by `id`, and gives it one if it is new.
    pub fn peer(&self, id: ProcessId) -> Peer {
        let Inner { processes, peers, .. } = &mut *self.inner.borrow_mut();
        *peers.entry(id).or_insert_with(|| {
            processes.push(RemoteProcess { id, state: PeerState::Unconnected, contact: None });
            if processes.len().is_power_of_two() {
                socket::make_room_for(2 * processes.len() as u64);
            }
            self.size + processes.len() as u32 - 1
        })
    }

    /// Enters a process by its contact, and returns its peer number. This process must have a contact of its own, by
    /// which it knows the members of its world.
    pub fn introduce(&self, contact: Contact) -> Peer {
        let is_own_world = self.inner.borrow().own.as_ref().is_some_and(|own| own.world == contact.world);
        if is_own_world && contact.rank < self.size {
            return contact.rank;
        }
        let peer = self.peer(contact.id());
        let Inner { processes, worlds, places, hosts, .. } = &mut *self.inner.borrow_mut();
        let process = &mut processes[self.index(peer)];
        process.contact.get_or_insert_with(|| {
            let namesakes = places.entry(contact.world).or_default();
            let has_room = |world: &World| !world.is_over && !world.members.contains_key(&contact.rank);
            let place =
                namesakes.iter().copied().find(|place| has_room(&worlds[*place])).unwrap_or_else(|| {
                    namesakes.push(worlds.len());
                    worlds.push(World::default());
                    worlds.len() - 1
                });
            worlds[place].members.insert(contact.rank, peer);
            worlds[place].count(peer, &process.state);
            let next_host = self.size + hosts.len() as u32;
            hosts.entry((place, contact.host)).or_insert(next_host);
            (contact, place)
        });
        peer
    }

    /// Calls `read` with the contact and the world of `peer`. Returns `None` for a process of this world.
    fn with_contact<T>(&self, peer: Peer, read: impl FnOnce(&Inner, &Contact, usize) -> T) -> Option<T> {
        let inner = self.inner.borrow();
        let (contact, world) = inner.processes[peer.checked_sub(self.size)? as usize].contact.as_ref()?;
        Some(read(&inner, contact, *world))
    }

    pub fn address(&self, peer: Peer) -> Option<Address> {
        self.with_contact(peer, |_, contact, _| contact.address.clone())
    }

    pub fn id(&self, peer: Peer) -> ProcessId {
        self.inner.borrow().processes[self.index(peer)].id
    }

    /// Names `peer` for a message.
    pub fn describe(&self, peer: Peer) -> String {
        self.with_contact(peer, |_, it, _| format!("rank {} of another job, on {}", it.rank, it.address.host))
            .unwrap_or("a process of another job".into())
    }

    /// Returns the number of a remote process's host, or `None` for a process of this world. Worlds share no memory,
    /// so each has hosts of its own.
    pub fn host(&self, peer: Peer) -> Option<u32> {
        self.with_contact(peer, |inner, contact, world| inner.hosts[&(world, contact.host)])
    }

    /// Returns the number of a remote process's world, or `None` for a process of this world.
    pub fn world(&self, peer: Peer) -> Option<usize> {
        self.with_contact(peer, |_, _, world| world)
    }

    /// Returns a key by which every process puts any two in the same order.
    pub fn seniority(&self, peer: Peer) -> (u64, u32) {
        self.with_contact(peer, |_, contact, _| (contact.world, contact.rank))
            .unwrap_or_else(|| (self.inner.borrow().own.as_ref().map_or(0, |own| own.world), peer))
    }

    /// Whether a member of `world` has finalized, which shows that all have.
    pub fn has_finalized(&self, world: usize) -> bool {
        self.inner.borrow().worlds[world].finalized > 0
    }

    /// Whether this process would hear of the death of `world`.
    pub fn is_watched(&self, world: usize) -> bool {
        self.inner.borrow().worlds[world].connected > 0 || self.has_finalized(world)
    }

    /// Returns why `peer` will answer no more, if that is so.
    pub fn absence(&self, peer: Peer) -> Option<String> {
        match &self.inner.borrow().processes[peer.checked_sub(self.size)? as usize].state {
            PeerState::Unconnected | PeerState::Connected => None,
            PeerState::Finalized => Some(format!("{} has finalized MPI", self.describe(peer))),
            PeerState::Lost(reason) => Some(reason.clone()),
        }
    }

    /// Makes this job depend on `world`.
    pub fn tie(&self, world: usize) -> Tie {
        let Inner { worlds, losses, .. } = &mut *self.inner.borrow_mut();
        if let Some(lost) = worlds[world].lost {
            losses.push((lost, Instant::now()));
        }
        worlds[world].tie.clone()
    }

    /// Records what the transport has learned about `peer`.
    pub fn set_state(&self, peer: Peer, state: PeerState) {
        let inner = &mut *self.inner.borrow_mut();
        if matches!(state, PeerState::Lost(_)) {
            inner.losses.push((peer, Instant::now()));
        }
        let process = &mut inner.processes[self.index(peer)];
        inner.connected -= usize::from(process.state == PeerState::Connected);
        inner.connected += usize::from(state == PeerState::Connected);
        if let Some((_, world)) = process.contact {
            let world = &mut inner.worlds[world];
            world.is_over |= state != PeerState::Connected;
            world.uncount(peer, &process.state);
            world.count(peer, &state);
        }
        process.state = state;
    }

    /// Fails for a loss that still matters after a moment, in which a disconnection may end.
    pub fn check_ties(&self) -> Result<(), Fault> {
        let is_due = |(_, since): &mut (Peer, Instant)| since.elapsed() >= DeferredFault::GRACE;
        let due: Vec<_> = self.inner.borrow_mut().losses.extract_if(.., is_due).collect();
        let is_tied = |world: usize| Rc::strong_count(&self.inner.borrow().worlds[world].tie.0) > 1;
        let matters =
            |peer: &Peer| self.world(*peer).is_some_and(|it| is_tied(it) && !self.has_finalized(it));
        let reason = due.into_iter().map(|(peer, _)| peer).find(matters).and_then(|peer| self.absence(peer));
        reason.map_or(Ok(()), |reason| Err(Fault::new(reason)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Secret;

    fn contact(world: u64, rank: u32) -> Contact {
        let secret = Secret::random().unwrap();
        Contact {
            world,
            rank,
            host: rank / 2,
            address: Address { host: String::new(), network: 0, secret, port: 1, ip_addresses: vec![] },
        }
    }

    #[test]
    fn each_process_gets_one_number_and_worlds_of_one_name_are_told_apart() {
        let table = ConnectionTable::new(2);
        table.set_own(contact(1, 0));
        assert_eq!(table.introduce(contact(1, 1)), 1);

        let early = contact(2, 0);
        let first = table.peer(early.id());
        assert_eq!([first, table.introduce(contact(2, 1)), table.introduce(early)], [2, 3, 2]);
        assert!(table.host(2) == table.host(3) && table.host(2) >= Some(2));

        table.set_state(first, PeerState::Finalized);
        let later = [2, 0].map(|rank| table.world(table.introduce(contact(2, rank))).unwrap());
        assert!(later[0] == later[1] && !table.has_finalized(later[0]));
        assert!(table.has_finalized(table.world(3).unwrap()));
    }

    #[test]
    fn a_world_is_watched_while_a_member_is_connected_even_one_that_connected_before_its_introduction() {
        let table = ConnectionTable::new(1);
        let early = contact(2, 0);
        let first = table.peer(early.id());
        table.set_state(first, PeerState::Connected);
        let second = table.introduce(contact(2, 1));
        let world = table.world(second).unwrap();
        assert!(!table.is_watched(world));
        table.introduce(early);
        assert!(table.is_watched(world) && !table.has_finalized(world));
        table.set_state(first, PeerState::Lost("gone".into()));
        assert!(!table.is_watched(world));
        table.part_from_all();
        assert!(table.has_finalized(world));
    }
}
