//! Joining two groups into an intercommunicator, and merging one.

use std::rc::Rc;

use weft_transport::Peer;

use super::create::call_by_string;
use super::{Comm, Lane};
use crate::collective::{Call, Team, swap_with_remote};
use crate::errhandler::Errhandler;
use crate::{Engine, Group, Result, ensure};

/// The leaders swap their groups and each tells its own. Only the leader has a `bridge`; if that is an error, the
/// whole team fails. Returns the new name and the remote group.
async fn meet(
    team: Team<'_>,
    leader: u32,
    bridge: Option<Result<(Call<'_>, Peer)>>,
) -> Result<(u64, Rc<Group>)> {
    let mut words = Vec::new();
    if let Some(Ok((call, other))) = &bridge {
        let ours: Vec<_> =
            [call.engine.fresh_name()].into_iter().chain(team.group.peers().map(u64::from)).collect();
        words = call.swap_lists(*other, &ours).await;
        words[0] = words[0].min(ours[0]);
    }
    let words = team.share_list(leader, words).await;
    bridge.transpose()?;
    ensure!(!words.is_empty(), Comm, "the local leader could not reach the remote one");
    let remote = team.group.derive(words[1..].iter().map(|peer| *peer as Peer));
    ensure!(
        !remote.peers().any(|peer| team.group.contains(peer)),
        Comm,
        "the two groups have a process in common"
    );
    Ok((words[0], remote))
}

impl Comm {
    /// `bridge` gives the leader a communicator that reaches the other leader, that one's rank in it, and a tag.
    pub fn join(
        &self,
        leader: i32,
        bridge: impl FnOnce() -> Result<(Rc<Comm>, i32, i32)>,
    ) -> Result<Rc<Comm>> {
        self.require_intra()?;
        let leader = self.group.check_rank(leader.into())?;
        let bridge = (self.rank == leader).then(|| {
            let (comm, other, tag) = bridge()?;
            let other = comm.others().peer(comm.others().check_rank(other.into())?);
            ensure!(other != self.engine.rank, Rank, "remote_leader is the local leader itself");
            Ok((Call::new(&self.engine, comm.context(Lane::Creation), tag), other))
        });
        let (name, remote) = self.together(async |call| meet(self.team(call), leader, bridge).await)?;
        Ok(self.derive(name, self.group.clone(), Some(remote)))
    }

    pub fn from_groups(
        engine: &Rc<Engine>,
        [(local, leader), (remote, remote_leader)]: [(Rc<Group>, i32); 2],
        string: &[u8],
        errhandler: Rc<Errhandler>,
    ) -> Result<Option<Rc<Comm>>> {
        let call = call_by_string(engine, string);
        let Some(team) = call.team(&local) else { return Ok(None) };
        let leader = local.check_rank(leader.into())?;
        let bridge = (team.rank == leader).then(|| {
            Ok((call_by_string(engine, string), remote.peer(remote.check_rank(remote_leader.into())?)))
        });
        let (name, remote) = engine.block_on(meet(team, leader, bridge))?;
        Ok(Some(Comm::new(engine, name, local, Some(remote), errhandler)))
    }

    pub fn merge(&self, high: bool) -> Result<Rc<Comm>> {
        let remote = self.require_remote()?;
        let (name, theirs) = self.together(async |call| {
            (self.new_name(call).await, swap_with_remote(call, self, vec![high.into()]).await[0] != 0)
        });
        let (first, second) = match (high, self.group.peer(0)) < (theirs, remote.peer(0)) {
            true => (&self.group, remote),
            false => (remote, &self.group),
        };
        Ok(self.derive(name, self.group.derive(first.peers().chain(second.peers())), None))
    }
}
