//! Communicators whose members belong to several worlds.
//!
//! A process of another world has a [`Peer`] number only within this one, so between processes it goes by its
//! [`Contact`].

use std::collections::BTreeMap;
use std::rc::Rc;

use weft_transport::{Contact, Peer, Tie};

use super::{Comm, Lane};
use crate::collective::{Call, Team, barrier};
use crate::engine::{poll, until};
use crate::{Engine, Group, Result, error};

pub(super) const CONTACT_WORDS: usize = Contact::LONGEST / size_of::<u64>();

pub(super) fn contact_from(words: &[u64]) -> Option<Contact> {
    let bytes: Vec<_> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    Contact::parse(str::from_utf8(&bytes).ok()?.trim_end_matches('\0'))
}

impl Engine {
    pub(super) fn contact(&self) -> Result<Contact> {
        let contact = self.messaging.borrow_mut().links.contact();
        contact.map_err(|fault| error!(Other, "this process cannot be reached by other jobs: {fault}"))
    }

    pub(super) fn contact_words(&self) -> Result<Vec<u64>> {
        let mut bytes = self.contact()?.text().into_bytes();
        bytes.resize(Contact::LONGEST, 0);
        Ok(bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect())
    }

    pub(super) fn introduce(&self, contact: Contact) -> Peer {
        let peer = self.roster.introduce(contact);
        self.messaging.borrow_mut().make_room_for(peer);
        peer
    }

    /// The members of `groups` that belong to other worlds, by world.
    fn foreigners<'a>(&self, groups: impl Iterator<Item = &'a Rc<Group>>) -> BTreeMap<usize, Vec<Peer>> {
        let mut worlds = BTreeMap::<_, Vec<_>>::new();
        for peer in groups.filter(|_| !self.roster.is_empty()).flat_map(|group| group.peers()) {
            if let Some(world) = self.roster.world(peer) {
                worlds.entry(world).or_default().push(peer);
            }
        }
        worlds
    }

    pub(super) fn ties(&self, group: &Rc<Group>, remote: Option<&Rc<Group>>) -> Vec<Tie> {
        let worlds = self.foreigners([group].into_iter().chain(remote));
        worlds.into_keys().map(|world| self.roster.tie(world)).collect()
    }
}

/// Tells everyone on one side who is on the other. Only the leader has a `bridge`.
pub(super) async fn trade_contacts(
    team: Team<'_>,
    leader: u32,
    bridge: Option<&(Call<'_>, Peer)>,
) -> Result<Vec<Peer>> {
    let engine = team.call.engine;
    let own = engine.contact_words();
    let ours = team.gather_lists(own.as_deref().unwrap_or(&[0; CONTACT_WORDS])).await;
    let mut theirs = Vec::new();
    if let Some((call, other)) = bridge {
        theirs = call.swap_lists(*other, &ours).await;
    }
    let theirs = team.share_list(leader, theirs).await;
    own?;
    let contacts = |words: &[u64]| {
        let contacts: Option<Vec<_>> = words.chunks(CONTACT_WORDS).map(contact_from).collect();
        contacts.ok_or_else(|| error!(Other, "one of the other processes cannot listen on TCP, and says why"))
    };
    contacts(&ours)?;
    Ok(contacts(&theirs)?.into_iter().map(|contact| engine.introduce(contact)).collect())
}

impl Comm {
    /// Whether some members belong to another world. Only messages reach those.
    pub fn spans_worlds(&self) -> bool {
        !self.ties.is_empty()
    }

    /// Connects each member to someone in each other world, so that none can wait for a dead one unawares.
    /// Nobody leaves before that, or its leaving might be taken for a death.
    pub(super) fn watching_other_worlds(self: Rc<Comm>) -> Rc<Comm> {
        if !self.spans_worlds() {
            return self;
        }
        let engine = &self.engine;
        let worlds = engine.foreigners(self.remote.iter());
        for (_, members) in worlds.iter().filter(|(world, _)| !engine.roster.is_watched(**world)) {
            engine.messaging.borrow_mut().greet(members[self.rank as usize % members.len()]);
        }
        self.together(async |call| {
            until(|| worlds.keys().all(|world| engine.roster.is_watched(*world))).await;
            barrier(call, &self).await;
        });
        self
    }

    /// Ends when no member needs anything more from this one on this communicator.
    pub fn disconnect(&self) {
        let (engine, call) = (&self.engine, self.next_call());
        let worlds = engine.foreigners([&self.group].into_iter().chain(&self.remote));
        let mut parting = std::pin::pin!(async {
            until(|| !engine.messaging.borrow().has_released_on(self.context(Lane::PointToPoint))).await;
            barrier(&call, self).await;
        });
        // Programs often finalize on one side while the other disconnects.
        let has_left = || worlds.keys().any(|world| engine.roster.has_finalized(*world));
        engine.wait_until(|| poll(parting.as_mut()).or_else(|| has_left().then_some(())));
    }
}
