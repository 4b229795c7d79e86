//! What a process keeps for each peer, which is made when the two first have to do with each other.

use std::ops::{Index, IndexMut};

use weft_transport::Peer;

use crate::credit::Account;

#[derive(Clone, Copy)]
pub struct PeerState {
    /// One more than the longest eager payload. It is zero until the peer is first sent to.
    eager: u32,
    /// The same, but zero while the peer has pending operations. The short path thus tests both at once.
    at_once: u32,
    /// Whether it has pending operations that a new message must not overtake.
    has_pending: bool,
    pub account: Account,
    /// How many more messages it takes as eager fragments.
    pub fragment_permits: u8,
    /// The bytes that it has been sent as eager fragments and has not matched.
    pub fragment_bytes: u32,
}

impl PeerState {
    /// Whether a payload of this length may be eager, given credit.
    pub fn is_short(&self, len: usize) -> bool {
        len < self.eager as usize
    }

    /// Whether the payload is short, and nothing has to go before it.
    #[inline(always)]
    pub fn may_go_at_once(&self, len: usize) -> bool {
        len < self.at_once as usize
    }

    pub fn knows_longest_eager(&self) -> bool {
        self.eager > 0
    }

    pub fn set_longest_eager(&mut self, longest: Option<u32>) {
        self.eager = longest.map_or(0, |longest| longest + 1);
        self.set_pending(self.has_pending);
    }

    pub fn has_pending(&self) -> bool {
        self.has_pending
    }

    pub fn set_pending(&mut self, has_pending: bool) {
        self.has_pending = has_pending;
        self.at_once = if has_pending { 0 } else { self.eager };
    }
}

/// The states of all peers. The table begins as zeros, so its pages take no memory until they are used.
pub struct Peers {
    states: Vec<Option<Box<PeerState>>>,
    /// The state of a peer that has none of its own yet.
    unmet: PeerState,
}

impl Peers {
    /// Makes the table of a job of so many ranks, each of which begins with this account.
    pub fn new(ranks: u32, account: Account) -> Peers {
        let unmet = PeerState {
            eager: 0,
            at_once: 0,
            has_pending: false,
            account,
            fragment_permits: 0,
            fragment_bytes: 0,
        };
        Peers { states: vec![None; ranks as usize], unmet }
    }

    pub fn make_room_for(&mut self, peer: Peer) {
        self.states.resize(self.states.len().max(peer as usize + 1), None);
    }

    /// Returns the states that have been made.
    pub fn met(&mut self) -> impl Iterator<Item = &mut PeerState> {
        self.states.iter_mut().flatten().map(Box::as_mut)
    }

    pub fn forget_all(&mut self) {
        self.states = vec![None; self.states.len()];
    }
}

impl Index<Peer> for Peers {
    type Output = PeerState;

    #[inline(always)]
    fn index(&self, peer: Peer) -> &PeerState {
        self.states[peer as usize].as_deref().unwrap_or(&self.unmet)
    }
}

impl IndexMut<Peer> for Peers {
    #[inline(always)]
    fn index_mut(&mut self, peer: Peer) -> &mut PeerState {
        #[cold]
        #[inline(never)]
        fn meet<'a>(place: &'a mut Option<Box<PeerState>>, unmet: &PeerState) -> &'a mut PeerState {
            place.insert(Box::new(*unmet))
        }
        match &mut self.states[peer as usize] {
            Some(state) => state,
            place @ None => meet(place, &self.unmet),
        }
    }
}
