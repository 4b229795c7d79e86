//! Processes of remote worlds. Such a process has a [`Peer`] number only within this one, so between processes it goes
//! by its [`Contact`].

use std::collections::BTreeMap;
use std::rc::Rc;

use weft_job::{Contact, Peer, Tie};

use super::Engine;
use crate::{Group, Result, error};

pub(crate) const CONTACT_WORDS: usize = Contact::LONGEST / size_of::<u64>();

pub(crate) fn contact_from(words: &[u64]) -> Option<Contact> {
    let bytes: Vec<_> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    Contact::parse(str::from_utf8(&bytes).ok()?.trim_end_matches('\0'))
}

impl Engine {
    pub fn has_met_other_worlds(&self) -> bool {
        self.connections.own().is_some()
    }

    /// Returns what remote worlds need to reach this process.
    pub(crate) fn contact(&self) -> Result<Contact> {
        let contact = self.messaging.borrow_mut().links.contact();
        contact.map_err(|fault| error!(Other, "this process cannot be reached by other jobs: {fault}"))
    }

    pub(crate) fn contact_words(&self) -> Result<Vec<u64>> {
        let mut bytes = self.contact()?.text().into_bytes();
        bytes.resize(Contact::LONGEST, 0);
        Ok(bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect())
    }

    /// Returns the number of the process that has this contact, which gets one if it is new.
    pub(crate) fn introduce(&self, contact: Contact) -> Peer {
        let peer = self.connections.introduce(contact);
        self.messaging.borrow_mut().make_room_for(peer);
        peer
    }

    /// Returns the members of `groups` that belong to remote worlds, by world.
    pub(crate) fn remote_members<'a>(
        &self,
        groups: impl Iterator<Item = &'a Rc<Group>>,
    ) -> BTreeMap<usize, Vec<Peer>> {
        let mut worlds = BTreeMap::<_, Vec<_>>::new();
        for peer in groups.filter(|_| !self.connections.is_empty()).flat_map(|group| group.peers()) {
            if let Some(world) = self.connections.world(peer) {
                worlds.entry(world).or_default().push(peer);
            }
        }
        worlds
    }

    /// Ties this process to each remote world that has members in these groups.
    pub(crate) fn ties(&self, group: &Rc<Group>, remote: Option<&Rc<Group>>) -> Vec<Tie> {
        let worlds = self.remote_members([group].into_iter().chain(remote));
        worlds.into_keys().map(|world| self.connections.tie(world)).collect()
    }
}
