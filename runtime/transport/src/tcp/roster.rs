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
    /// The latest world of each name. A script can run several in turn in one job.
    places: BTreeMap<u64, usize>,
    hosts: BTreeMap<(usize, u32), u32>,
    losses: Vec<(Peer, Instant)>,
}

pub struct Roster {
    /// Of this process's own world.
    size: u32,
    book: RefCell<Book>,
}

impl Roster {
    pub(crate) fn new(size: u32) -> Roster {
        Roster { size, book: RefCell::default() }
    }

    fn index(&self, peer: Peer) -> usize {
        (peer - self.size) as usize
    }

    pub fn is_empty(&self) -> bool {
        self.book.borrow().foreigners.is_empty()
    }

    pub(crate) fn own(&self) -> Option<Contact> {
        self.book.borrow().own.clone()
    }

    pub(super) fn set_own(&self, contact: Contact) {
        self.book.borrow_mut().own = Some(contact);
    }

    /// For when the transports have been closed.
    pub(crate) fn part_from_all(&self) {
        let book = &mut *self.book.borrow_mut();
        (book.own, book.losses) = Default::default();
        book.foreigners.iter_mut().for_each(|foreigner| foreigner.fate = Fate::Finalized);
        book.peers.clear();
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
            let latest = places.get(&contact.world).copied();
            let place = latest.filter(|place| !worlds[*place].members.contains_key(&contact.rank));
            let place = place.unwrap_or_else(|| {
                worlds.push(World::default());
                worlds.len() - 1
            });
            places.insert(contact.world, place);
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
        book.foreigners[self.index(peer)].fate = fate;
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
