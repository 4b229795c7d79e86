//! New communicators within one group. One member names each, and tells the others.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::rc::Rc;

use weft_protocol::Lane;
use weft_transport::{Fault, Peer};

use crate::collective::{self, Call, Collective, Team};
use crate::comm::Comm;
use crate::errhandler::Errhandler;
use crate::op::Builtin;
use crate::words::{reducer_of_words, span_of, words_of};
use crate::{Engine, Group, Result, ensure};

/// The name of a copy from `MPI_Comm_idup`, which learns its real one after the call has returned.
const UNNAMED: u64 = Lane::COUNT.wrapping_neg();

/// Returns a new name, which every member of the team gets alike.
pub(super) async fn agree_on_name(team: Team<'_>) -> u64 {
    team.share_words(0, vec![team.call.engine.fresh_name()]).await[0]
}

/// Makes the call for processes that share no communicator and meet by a string.
pub(super) fn call_by_string<'a>(engine: &'a Engine, string: &[u8]) -> Call<'a> {
    let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(string);
    Call::new(engine, hash.wrapping_mul(Lane::COUNT) | Lane::Creation as u64, 0)
}

impl Comm {
    /// Returns a new name, which every member on both sides gets alike.
    pub(super) async fn new_name(&self, call: &Call<'_>) -> u64 {
        let local = self.team(call);
        let Some(remote) = &self.remote else { return agree_on_name(local).await };
        let ours = self.engine.fresh_name();
        let theirs = if self.rank == 0 { call.swap_words(remote.peer(0), &[ours]).await[0] } else { 0 };
        local.share_words(0, vec![ours.min(theirs)]).await[0]
    }

    /// Makes a copy with the topology but not the attributes. It can be used once the collective has ended.
    pub fn duplicate(self: &Rc<Comm>) -> (Rc<Comm>, Collective<impl AsyncFn(&Call, &Comm) + use<>>) {
        let copy = self.derive(UNNAMED, self.group.clone(), self.remote.clone());
        if let Some(topology) = self.topology.get() {
            copy.topology.get_or_init(|| topology.clone());
        }
        let named = copy.clone();
        (
            copy,
            Collective::new(self.clone(), async move |call, comm| {
                named.record.id.set(comm.new_name(call).await)
            }),
        )
    }

    /// Runs `work` as one blocking collective.
    pub(super) fn together<T>(&self, work: impl AsyncFnOnce(&Call) -> T) -> T {
        let call = self.next_blocking_call();
        let done = self.engine.block_unless_revoked(self.context(Lane::Collective), work(&call)).ok();
        // An algorithm that waits on this stack runs to its end after a revocation, and fails the call.
        done.filter(|_| call.result().is_ok() || !self.is_revoked()).unwrap_or_else(|| {
            let fault = Fault::new(
                "a communicator was revoked while another was being made from it; Weft cannot undo that",
            );
            self.engine.fail(fault)
        })
    }

    /// Splits by colour. Returns `None` for a member with no colour, or with nobody of its colour on the other side.
    pub fn split(&self, colour: Option<u32>, key: i32) -> Option<Rc<Comm>> {
        self.split_within(&self.group, colour, key, |_| true)
    }

    /// Splits by colour and by `is_near`, which every member of a part must answer alike. Members with no colour may call
    /// [`Comm::split_by_host`] instead.
    pub fn split_among(
        &self,
        colour: Option<u32>,
        key: i32,
        is_near: impl Fn(Peer) -> bool,
    ) -> Option<Rc<Comm>> {
        self.must_ask_all(true);
        self.split_within(&self.group, colour, key, is_near)
    }

    /// Splits by host, and within each host by colour.
    pub fn split_by_host(&self, colour: Option<u32>, key: i32) -> Option<Rc<Comm>> {
        let host_of = &self.engine.host_of;
        let here = host_of(self.engine.rank);
        let is_here = |peer| host_of(peer) == here;
        let asks_all = self.must_ask_all(false);
        let is_asked = |rank: &u32| asks_all || is_here(self.group.peer(*rank));
        self.split_within(&self.group.part((0..self.size()).filter(is_asked)), colour, key, is_here)
    }

    /// Agrees whether a split gathers from all the members or within each host, since one with no colour cannot tell which
    /// the others need. On an intercommunicator, one rank tells the other side of all the hosts.
    fn must_ask_all(&self, needs_all: bool) -> bool {
        let any = async |call: &Call| {
            let flag = span_of(&[needs_all.into()]);
            self.team(call).allreduce(&flag, &flag, &reducer_of_words(Builtin::BitOr)).await;
            words_of(&flag)[0] != 0
        };
        self.remote.is_some() || self.together(any)
    }

    /// Splits `asked`, which is a part of the group that has this rank. Each part's members learn only of each other.
    fn split_within(
        &self,
        asked: &Rc<Group>,
        colour: Option<u32>,
        key: i32,
        is_near: impl Fn(Peer) -> bool,
    ) -> Option<Rc<Comm>> {
        let mine = u64::from(colour.map_or(0, |colour| colour + 1)) << 32
            | u64::from(key.wrapping_sub(i32::MIN) as u32);
        let name = self.together(async |call| self.new_name(call).await);
        let (ours, theirs) = self.together(async |call| {
            let ours = call.team(asked).expect("this rank is asked").gather_words(mine).await;
            (ours.clone(), collective::swap_with_remote(call, self, ours).await)
        });
        let part = |group: &Rc<Group>, words: &[u64]| {
            let is_fellow =
                |(word, rank): &(&u64, u32)| *word >> 32 == mine >> 32 && is_near(group.peer(*rank));
            let mut ranks: Vec<_> = words.iter().zip(0..).filter(is_fellow).collect();
            ranks.sort_unstable();
            group.part(ranks.iter().map(|(_, rank)| *rank))
        };
        let remote = self.remote.as_ref().map(|remote| part(remote, &theirs));
        let is_member = colour.is_some() && remote.as_ref().is_none_or(|remote| remote.size() > 0);
        is_member.then(|| self.derive(name, part(asked, &ours), remote))
    }

    /// Gives every member the words of all members, on both sides of an intercommunicator.
    pub fn gather_from_all<const WORDS: usize>(&self, mine: [u64; WORDS]) -> Vec<[u64; WORDS]> {
        let words = self.together(async |call| {
            let ours = self.team(call).gather_lists(&mine).await;
            [ours.clone(), collective::swap_with_remote(call, self, ours).await].concat()
        });
        words.as_chunks().0.into()
    }

    fn require_subgroup(&self, group: &Group) -> Result<()> {
        ensure!(group.is_within(&self.group), Group, "the group has processes that the communicator has not");
        Ok(())
    }

    pub fn create(&self, group: Rc<Group>) -> Result<Option<Rc<Comm>>> {
        self.require_subgroup(&group)?;
        let rank = group.rank_of(self.engine.rank);
        if self.remote.is_some() {
            return Ok(self.split(rank.map(|_| 0), rank.unwrap_or(0) as i32));
        }
        let name = self.together(async |call| self.new_name(call).await);
        Ok(rank.map(|_| self.derive(name, group, None)))
    }

    /// Makes a communicator by a call that is collective over `group` alone.
    pub fn create_among(&self, group: Rc<Group>, tag: i32) -> Result<Option<Rc<Comm>>> {
        self.require_intra()?;
        self.require_subgroup(&group)?;
        let call = Call::new(&self.engine, self.context(Lane::Creation), tag);
        let name = call.team(&group).map(|team| self.engine.block_on(agree_on_name(team)));
        Ok(name.map(|name| self.derive(name, group, None)))
    }

    pub fn from_group(
        engine: &Rc<Engine>,
        group: Rc<Group>,
        string: &[u8],
        errhandler: Rc<Errhandler>,
    ) -> Option<Rc<Comm>> {
        let call = call_by_string(engine, string);
        let team = call.team(&group)?;
        team.make_contact();
        let name = engine.block_on(agree_on_name(team));
        Some(Comm::new(engine, name, group, None, errhandler).newly_met())
    }
}
