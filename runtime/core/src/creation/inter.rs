//! Joining two groups into an intercommunicator, and merging one.

use std::rc::Rc;

use weft_protocol::Lane;
use weft_transport::Peer;

use super::intra::call_by_string;
use super::remote::exchange_contacts;
use crate::collective::{Call, Team, swap_with_remote};
use crate::comm::Comm;
use crate::errhandler::Errhandler;
use crate::{Class, Engine, Error, Group, Result, ensure};

/// How a leader reaches the other one.
type Bridge<'a> = Result<(Call<'a>, Peer)>;

/// The leaders swap their groups and each tells its own. Only the leader has a `bridge`; if that is an error, the
/// rest of the team fails with `class`. Returns the new name and the remote group.
async fn meet(
    team: Team<'_>,
    leader: u32,
    bridge: Option<Bridge<'_>>,
    class: Class,
) -> Result<(u64, Rc<Group>)> {
    let mut words = Vec::new();
    if let Some(Ok((call, other))) = &bridge {
        // Ranks in the job serve only if everyone is in it.
        let is_one_world = team.group.is_within_job(call.engine.size) && *other < call.engine.size;
        let ranks = team.group.peers().filter(|_| is_one_world).map(u64::from);
        let ours: Vec<_> = [call.engine.fresh_name()].into_iter().chain(ranks).collect();
        words = call.swap_lists(*other, &ours).await;
        words[0] = words[0].min(ours[0]);
        words.truncate(if is_one_world { usize::MAX } else { 1 });
    }
    let words = team.share_list(leader, words).await;
    let bridge = bridge.transpose()?;
    let remote = match &words[..] {
        [] => {
            return Err(Error::new(class, format_args!("the call failed at rank {leader}, which leads it")));
        }
        [_] => team.group.derive(exchange_contacts(team, leader, bridge.as_ref()).await?),
        [_, ranks @ ..] => team.group.derive(ranks.iter().map(|peer| *peer as Peer)),
    };
    ensure!(
        !remote.peers().any(|peer| team.group.contains(peer)),
        Comm,
        "the two groups have a process in common"
    );
    Ok((words[0], remote))
}

impl Comm {
    /// Makes an intercommunicator. `bridge` gives the leader a communicator that reaches the other leader, that one's
    /// rank in it, and a tag.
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
        self.join_by(leader, bridge, Class::Comm)
    }

    pub(super) fn join_by(&self, leader: u32, bridge: Option<Bridge>, class: Class) -> Result<Rc<Comm>> {
        let (name, remote) =
            self.together(async |call| meet(self.team(call), leader, bridge, class).await)?;
        Ok(self.derive(name, self.group.clone(), Some(remote)).watching_remote_worlds())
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
        let bridge: Option<Bridge> = (team.rank == leader).then(|| {
            Ok((call_by_string(engine, string), remote.peer(remote.check_rank(remote_leader.into())?)))
        });
        team.make_contact();
        if let Some(Ok((call, other))) = &bridge {
            call.handshake(*other, *other);
        }
        let (name, remote) = engine.block_on(meet(team, leader, bridge, Class::Comm))?;
        Ok(Some(
            Comm::new(engine, name, local, Some(remote), errhandler).newly_met().watching_remote_worlds(),
        ))
    }

    pub fn merge(&self, high: bool) -> Result<Rc<Comm>> {
        let remote = self.require_remote()?;
        let (name, theirs) = self.together(async |call| {
            let name = self.new_name(call).await;
            (name, swap_with_remote(call, self, vec![high.into()]).await[0] != 0)
        });
        let seniority = |group: &Group| self.engine.connections.seniority(group.peer(0));
        let (first, second) = match (high, seniority(&self.group)) < (theirs, seniority(remote)) {
            true => (&self.group, remote),
            false => (remote, &self.group),
        };
        Ok(self.derive(name, self.group.derive(first.peers().chain(second.peers())), None).newly_met())
    }
}
