//! The processes of other worlds that this one has heard of.
//!
//! Each gets the next [`Peer`] number after the job's own, which therefore means nothing to any other process.
//! A world lives and dies as a whole: its launcher ends every rank when one fails, and none says goodbye until
//! all have finalized. So one connection tells the fate of a world.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Instant;

use super::card::Card;
use super::contact::{Contact, number_of};
use super::handshake::Number;
use super::socket;
use crate::{Fault, Peer, Verdict};

#[derive(Clone, PartialEq, Eq)]
pub(super) enum Fate {
    Unconnected,
    Connected,
    Finalized,
    /// With the reason.
    Lost(String),
}

struct Foreigner {
    number: Number,
    fate: Fate,
    /// With its place among the worlds. A caller may come before anyone has introduced it.
    contact: Option<(Contact, usize)>,
}

#[derive(Default)]
struct World {
    /// By rank.
    members: BTreeMap<u32, Peer>,
    tie: Tie,
    is_over: bool,
}

/// While one exists, the death of its world ends this job too.
#[derive(Clone, Default)]
pub struct Tie(Rc<()>);

#[derive(Default)]
struct Book {
    own: Option<Contact>,
    foreigners: Vec<Foreigner>,
    peers: BTreeMap<Number, Peer>,
    worlds: Vec<World>,
    /// By name, which several can have in turn: a script may run two programs in one job.
    places: BTreeMap<u64, Vec<usize>>,
    hosts: BTreeMap<(usize, u32), u32>,
    losses: Vec<(Peer, Instant)>,
    connected: usize,
}

pub struct ConnectionTable {
    /// Of this process's own world.
    size: u32,
    book: RefCell<Book>,
}

impl ConnectionTable {
    pub(crate) fn new(size: u32) -> ConnectionTable {
        ConnectionTable { size, book: RefCell::default() }
    }

    fn index(&self, peer: Peer) -> usize {
        (peer - self.size) as usize
    }

    pub fn is_empty(&self) -> bool {
        self.book.borrow().foreigners.is_empty()
    }

    pub(crate) fn has_connections(&self) -> bool {
        self.book.borrow().connected > 0
    }

    pub fn own(&self) -> Option<Contact> {
        self.book.borrow().own.clone()
    }

    pub(super) fn set_own(&self, contact: Contact) {
        self.book.borrow_mut().own = Some(contact);
    }

    /// For when the transports have been closed.
    pub(crate) fn part_from_all(&self) {
        let book = &mut *self.book.borrow_mut();
        (book.own, book.losses, book.connected) = Default::default();
        book.foreigners.iter_mut().for_each(|foreigner| foreigner.fate = Fate::Finalized);
        book.peers.clear();
        book.places.clear();
    }

    pub(super) fn peer(&self, number: Number) -> Peer {
        let Book { foreigners, peers, .. } = &mut *self.book.borrow_mut();
        *peers.entry(number).or_insert_with(|| {
            foreigners.push(Foreigner { number, fate: Fate::Unconnected, contact: None });
            if foreigners.len().is_power_of_two() {
                socket::make_room_for(2 * foreigners.len() as u64);
            }
            self.size + foreigners.len() as u32 - 1
        })
    }

    /// This process must have a contact of its own, by which it knows the members of its world.
    pub fn introduce(&self, contact: Contact) -> Peer {
        let is_own_world = self.book.borrow().own.as_ref().is_some_and(|own| own.world == contact.world);
        if is_own_world && contact.rank < self.size {
            return contact.rank;
        }
        let peer = self.peer(number_of(contact.card.secret));
        let Book { foreigners, worlds, places, hosts, .. } = &mut *self.book.borrow_mut();
        foreigners[self.index(peer)].contact.get_or_insert_with(|| {
            let namesakes = places.entry(contact.world).or_default();
            let has_room = |world: &World| !world.is_over && !world.members.contains_key(&contact.rank);
            let place =
                namesakes.iter().copied().find(|place| has_room(&worlds[*place])).unwrap_or_else(|| {
                    namesakes.push(worlds.len());
                    worlds.push(World::default());
                    worlds.len() - 1
                });
            worlds[place].members.insert(contact.rank, peer);
            let next_host = self.size + hosts.len() as u32;
            hosts.entry((place, contact.host)).or_insert(next_host);
            (contact, place)
        });
        peer
    }

    /// `None` for a process of this world.
    fn with_contact<T>(&self, peer: Peer, read: impl FnOnce(&Book, &Contact, usize) -> T) -> Option<T> {
        let book = self.book.borrow();
        let (contact, world) = book.foreigners[peer.checked_sub(self.size)? as usize].contact.as_ref()?;
        Some(read(&book, contact, *world))
    }

    pub(super) fn card(&self, peer: Peer) -> Option<Card> {
        self.with_contact(peer, |_, contact, _| contact.card.clone())
    }

    pub(super) fn number(&self, peer: Peer) -> Number {
        self.book.borrow().foreigners[self.index(peer)].number
    }

    pub(super) fn describe(&self, peer: Peer) -> String {
        self.with_contact(peer, |_, it, _| format!("rank {} of another job, on {}", it.rank, it.card.host))
            .unwrap_or("a process of another job".into())
    }

    /// Worlds share no memory, so each has hosts of its own. `None` for a process of this world.
    pub fn host(&self, peer: Peer) -> Option<u32> {
        self.with_contact(peer, |book, contact, world| book.hosts[&(world, contact.host)])
    }

    /// `None` for a process of this world.
    pub fn world(&self, peer: Peer) -> Option<usize> {
        self.with_contact(peer, |_, _, world| world)
    }

    /// By this, every process puts any two in the same order.
    pub fn seniority(&self, peer: Peer) -> (u64, u32) {
        self.with_contact(peer, |_, contact, _| (contact.world, contact.rank))
            .unwrap_or_else(|| (self.book.borrow().own.as_ref().map_or(0, |own| own.world), peer))
    }

    fn has_member(&self, world: usize, fate: &Fate) -> bool {
        let book = self.book.borrow();
        book.worlds[world].members.values().any(|peer| book.foreigners[self.index(*peer)].fate == *fate)
    }

    pub fn has_finalized(&self, world: usize) -> bool {
        self.has_member(world, &Fate::Finalized)
    }

    /// Whether this process would hear of its death.
    pub fn is_watched(&self, world: usize) -> bool {
        self.has_member(world, &Fate::Connected) || self.has_finalized(world)
    }

    /// Why `peer` will answer no more, if that is so.
    pub fn absence(&self, peer: Peer) -> Option<String> {
        match &self.book.borrow().foreigners[peer.checked_sub(self.size)? as usize].fate {
            Fate::Unconnected | Fate::Connected => None,
            Fate::Finalized => Some(format!("{} has finalized MPI", self.describe(peer))),
            Fate::Lost(reason) => Some(reason.clone()),
        }
    }

    pub fn tie(&self, world: usize) -> Tie {
        let Book { foreigners, worlds, losses, .. } = &mut *self.book.borrow_mut();
        let is_lost = |peer: &&Peer| matches!(foreigners[self.index(**peer)].fate, Fate::Lost(_));
        losses.extend(worlds[world].members.values().find(is_lost).map(|peer| (*peer, Instant::now())));
        worlds[world].tie.clone()
    }

    pub(super) fn set_fate(&self, peer: Peer, fate: Fate) {
        let book = &mut *self.book.borrow_mut();
        book.losses.extend(matches!(fate, Fate::Lost(_)).then(|| (peer, Instant::now())));
        let foreigner = &mut book.foreigners[self.index(peer)];
        book.connected -= usize::from(foreigner.fate == Fate::Connected);
        book.connected += usize::from(fate == Fate::Connected);
        if let Some((_, world)) = foreigner.contact {
            book.worlds[world].is_over |= fate != Fate::Connected;
        }
        foreigner.fate = fate;
    }

    /// Fails for a loss that still matters after a moment, in which a disconnection may end.
    pub(super) fn check_ties(&self) -> Result<(), Fault> {
        let is_due = |(_, since): &mut (Peer, Instant)| since.elapsed() >= Verdict::GRACE;
        let due: Vec<_> = self.book.borrow_mut().losses.extract_if(.., is_due).collect();
        let is_tied = |world: usize| Rc::strong_count(&self.book.borrow().worlds[world].tie.0) > 1;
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
        let (host, network, secret) = (String::new(), String::new(), Secret::random().unwrap());
        Contact {
            world,
            rank,
            host: rank / 2,
            card: Card { host, network, secret, port: 1, addresses: vec![] },
        }
    }

    #[test]
    fn each_process_gets_one_number_and_worlds_of_one_name_are_told_apart() {
        let roster = ConnectionTable::new(2);
        roster.set_own(contact(1, 0));
        assert_eq!(roster.introduce(contact(1, 1)), 1);

        let early_caller = contact(2, 0);
        let first = roster.peer(number_of(early_caller.card.secret));
        assert_eq!([first, roster.introduce(contact(2, 1)), roster.introduce(early_caller)], [2, 3, 2]);
        assert!(roster.host(2) == roster.host(3) && roster.host(2) >= Some(2));

        roster.set_fate(first, Fate::Finalized);
        let later = [2, 0].map(|rank| roster.world(roster.introduce(contact(2, rank))).unwrap());
        assert!(later[0] == later[1] && !roster.has_finalized(later[0]));
        assert!(roster.has_finalized(roster.world(3).unwrap()));
    }
}
