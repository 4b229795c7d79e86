//! Communicators whose members belong to several worlds.

use std::rc::Rc;
use std::task::Waker;

use weft_protocol::{Lane, poll};
use weft_transport::Peer;

use crate::collective::{Call, Team, barrier};
use crate::comm::Comm;
use crate::engine::{CONTACT_WORDS, contact_from};
use crate::{Result, error};

/// Tells everyone on one side who is on the other. Only the leader has a `bridge`.
pub(super) async fn exchange_contacts(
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
    /// Connects each member to someone in each remote world, so that none can wait for a dead one unawares.
    /// Nobody leaves before that, or its leaving might be taken for a death.
    pub(super) fn watching_remote_worlds(self: Rc<Comm>) -> Rc<Comm> {
        if !self.spans_worlds() {
            return self;
        }
        let engine = &self.engine;
        let worlds = engine.remote_members(self.remote.iter());
        for (_, members) in worlds.iter().filter(|(world, _)| !engine.connections.is_watched(**world)) {
            engine.messaging.borrow_mut().connect_to(members[self.rank as usize % members.len()]);
        }
        engine.wait_until(|| worlds.keys().all(|world| engine.connections.is_watched(*world)).then_some(()));
        self.together(async |call| barrier(call, &self).await);
        self
    }

    /// Ends when no member needs anything more from this one on this communicator.
    pub fn disconnect(&self) {
        let engine = &self.engine;
        let call = self.next_call();
        let worlds = engine.remote_members([&self.group].into_iter().chain(&self.remote));
        // Programs often finalize on one side while the other disconnects.
        let has_left = || worlds.keys().any(|world| engine.connections.has_finalized(*world));
        let is_flushed = || !engine.messaging.borrow().has_unattended_on(self.context(Lane::PointToPoint));
        if engine.wait_until(|| if is_flushed() { Some(true) } else { has_left().then_some(false) }) {
            let mut parting = std::pin::pin!(barrier(&call, self));
            engine.wait_until(|| poll(parting.as_mut(), Waker::noop()).or_else(|| has_left().then_some(())));
        }
    }
}
