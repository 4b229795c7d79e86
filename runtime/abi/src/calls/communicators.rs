//! Communicators: their construction, names and hints.

use std::rc::Rc;

use weft_core::collective::{Call, Collective};
use weft_core::comm::Comm;
use weft_core::errhandler::{Errhandler, Owner};
use weft_core::request::RequestId;
use weft_core::{Comparison, Group, Info, Rank, Result, ensure};

use super::errors::suited;
use super::{Hints, resources, with_length};
use crate::argument::Arg;
use crate::constants::*;
use crate::decode::{self, SplitType};
use crate::handles::Object;
use crate::process::engine;

pub fn comm_size(comm: Rc<Comm>) -> Result<usize> {
    Ok(comm.size() as usize)
}

pub fn comm_rank(comm: Rc<Comm>) -> Result<Rank> {
    Ok(Rank::Of(comm.rank))
}

pub fn comm_group(comm: Rc<Comm>) -> Result<Rc<Group>> {
    Ok(comm.group.clone())
}

pub fn comm_compare(one: Rc<Comm>, other: Rc<Comm>) -> Result<Comparison> {
    Ok(one.compare(&other))
}

/// Duplicates a communicator with its attributes. The collective is begun even if an attribute cannot be copied, since
/// the other ranks wait for it.
fn duplicate<T, Work: AsyncFn(&Call, &Comm) + 'static>(
    comm: &Comm,
    (copy, naming): (Rc<Comm>, Collective<Work>),
    hints: Hints,
    begin: impl FnOnce(Collective<Work>) -> T,
) -> Result<(Rc<Comm>, T)> {
    let begun = begin(naming);
    copy.set_hints(hints.as_deref());
    comm.attributes.copy_into(&comm.handle, &copy.attributes)?;
    Ok((copy, begun))
}

pub fn comm_dup(comm: Rc<Comm>) -> Result<Rc<Comm>> {
    comm_dup_with_info(comm, None)
}

pub fn comm_dup_with_info(comm: Rc<Comm>, hints: Hints) -> Result<Rc<Comm>> {
    let (copy, named) = duplicate(&comm, comm.duplicate(), hints, |naming| naming.run())?;
    named.map(|()| copy)
}

pub fn comm_idup(comm: Rc<Comm>) -> Result<(Rc<Comm>, RequestId)> {
    comm_idup_with_info(comm, None)
}

pub fn comm_idup_with_info(comm: Rc<Comm>, hints: Hints) -> Result<(Rc<Comm>, RequestId)> {
    duplicate(&comm, comm.duplicate(), hints, Collective::start)
}

pub fn comm_create(comm: Rc<Comm>, group: Rc<Group>) -> Result<Option<Rc<Comm>>> {
    comm.create(group)
}

pub fn comm_create_group(comm: Rc<Comm>, group: Rc<Group>, tag: i32) -> Result<Option<Rc<Comm>>> {
    comm.create_among(group, tag)
}

fn hinted(comm: Option<Rc<Comm>>, hints: Hints) -> Option<Rc<Comm>> {
    if let Some(comm) = &comm {
        comm.set_hints(hints.as_deref());
    }
    comm
}

pub fn comm_create_from_group(
    group: Rc<Group>,
    string: &[u8],
    hints: Hints,
    errhandler: Rc<Errhandler>,
) -> Result<Option<Rc<Comm>>> {
    Ok(hinted(Comm::from_group(engine(), group, string, suited(errhandler, Owner::Comm)?), hints))
}

pub fn comm_split(comm: Rc<Comm>, colour: Option<u32>, key: i32) -> Result<Option<Rc<Comm>>> {
    Ok(comm.split(colour, key))
}

pub fn comm_split_type(comm: Rc<Comm>, kind: SplitType, key: i32, hints: Hints) -> Result<Option<Rc<Comm>>> {
    Ok(hinted(resources::split(&comm, kind, key, hints.as_deref()), hints))
}

pub fn comm_free(comm: &Rc<Comm>) -> Result<()> {
    ensure!(comm.predefined_name().is_none(), Comm, "a predefined communicator cannot be freed");
    comm.attributes.delete_all(&comm.handle)?;
    super::dynamic::forget_if_parents(comm);
    Ok(())
}

pub fn comm_set_name(comm: Rc<Comm>, name: &[u8]) -> Result<()> {
    comm.set_name(name);
    Ok(())
}

pub fn comm_get_name(comm: Option<Rc<Comm>>) -> Result<(Vec<u8>, usize)> {
    Ok(with_length(
        comm.map_or("MPI_COMM_NULL".into(), |comm| comm.name.borrow().clone()),
        MPI_MAX_OBJECT_NAME,
    ))
}

pub fn comm_set_info(comm: Rc<Comm>, hints: Hints) -> Result<()> {
    comm.set_hints(hints.as_deref());
    Ok(())
}

pub fn comm_get_info(comm: Rc<Comm>) -> Result<Rc<Info>> {
    let hints = comm.hints_in_use();
    // Open MPI's ABI has no room for the longest name.
    let keys = Vec::from_iter((0..).map_while(|position| hints.key(position)));
    for key in keys.iter().filter(|key| key.len() >= MPI_MAX_INFO_KEY as usize) {
        hints.delete(key);
    }
    Ok(hints)
}

#[cfg(abi = "mpich")]
pub fn comm_test_threadcomm(_: Rc<Comm>) -> Result<bool> {
    Ok(false)
}

pub fn comm_test_inter(comm: Rc<Comm>) -> Result<bool> {
    Ok(comm.remote.is_some())
}

pub fn comm_remote_size(comm: Rc<Comm>) -> Result<usize> {
    Ok(comm.require_remote()?.size() as usize)
}

pub fn comm_remote_group(comm: Rc<Comm>) -> Result<Rc<Group>> {
    comm.require_remote().cloned()
}

pub fn intercomm_create(
    local: Rc<Comm>,
    leader: i32,
    bridge: Result<Rc<Comm>>,
    remote_leader: i32,
    tag: i32,
) -> Result<Rc<Comm>> {
    local.join(leader, || Ok((bridge?, remote_leader, decode::tag(Arg::new("tag", tag))?)))
}

pub fn intercomm_create_from_groups(
    local: Rc<Group>,
    leader: i32,
    remote: Rc<Group>,
    remote_leader: i32,
    string: &[u8],
    hints: Hints,
    errhandler: Rc<Errhandler>,
) -> Result<Option<Rc<Comm>>> {
    let sides = [(local, leader), (remote, remote_leader)];
    Ok(hinted(Comm::from_groups(engine(), sides, string, suited(errhandler, Owner::Comm)?)?, hints))
}

pub fn intercomm_merge(comm: Rc<Comm>, high: bool) -> Result<Rc<Comm>> {
    comm.merge(high)
}
