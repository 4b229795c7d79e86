//! Collectives that move data. A body returns its collective, which the entry point then runs, starts or makes
//! persistent.

use std::rc::Rc;

use weft_core::collective::{self, Blocks, Call, Collective};
use weft_core::comm::Comm;
use weft_core::{Rank, Result, Span, ensure};

use crate::decode::{Operand, UserBlocks};

/// This rank's part in a collective that has a root.
#[derive(Clone, Copy)]
pub struct Role {
    pub is_root: bool,
    /// Whether the rank has data of its own to give or get. On an intercommunicator the root's side has none.
    pub has_data: bool,
}

impl Role {
    pub fn of(root: Rank, comm: &Comm) -> Role {
        let is_root = root == Rank::Root || (comm.remote.is_none() && root == Rank::Of(comm.rank));
        Role { is_root, has_data: matches!(root, Rank::Of(_)) }
    }

    #[inline(always)]
    fn own_block(self, operand: Operand) -> Result<Option<Span>> {
        (self.has_data && !(self.is_root && operand.is_in_place())).then(|| operand.span()).transpose()
    }
}

/// Fails if a send buffer and a receive buffer begin at the same address.
#[inline(always)]
pub fn require_apart(one: &Span, other: &Span) -> Result<()> {
    let overlap = !one.is_empty() && !other.is_empty() && one.is_contiguous() && one.starts_with(other);
    ensure!(!overlap, Buffer, "sendbuf and recvbuf are the same memory; pass MPI_IN_PLACE for one of them");
    Ok(())
}

#[inline(always)]
fn require_apart_from_own(mine: Option<&Span>, blocks: &Blocks, applies: bool, comm: &Comm) -> Result<()> {
    mine.filter(|_| applies && comm.remote.is_none())
        .map_or(Ok(()), |mine| require_apart(mine, &blocks.get(comm.rank)))
}

#[inline(always)]
pub fn barrier(comm: Rc<Comm>) -> Result<Collective<impl AsyncFn(&Call, &Comm)>> {
    Ok(Collective::new(comm, async |call, comm| collective::barrier(call, comm).await))
}

#[inline(always)]
pub fn bcast(buffer: Operand, root: Rank, comm: Rc<Comm>) -> Result<Collective<impl AsyncFn(&Call, &Comm)>> {
    let data = if root == Rank::Null { Span::EMPTY } else { buffer.span()? };
    Ok(Collective::new(comm, async move |call, comm| collective::bcast(call, comm, &data, root).await))
}

/// Decodes the buffers of a gather or a scatter: this rank's own block, and the root's blocks.
#[inline(always)]
fn rooted(own: Operand, all: UserBlocks, root: Rank, comm: &Comm) -> Result<(Option<Span>, Blocks)> {
    let role = Role::of(root, comm);
    let mine = role.own_block(own)?;
    let blocks = all.resolve_if(role.is_root, comm.others().size())?;
    require_apart_from_own(mine.as_ref(), &blocks, role.is_root, comm)?;
    Ok((mine, blocks))
}

#[inline(always)]
pub fn gather(
    send: Operand,
    receive: UserBlocks,
    root: Rank,
    comm: Rc<Comm>,
) -> Result<Collective<impl AsyncFn(&Call, &Comm)>> {
    let (mine, blocks) = rooted(send, receive, root, &comm)?;
    Ok(Collective::new(comm, async move |call, comm| {
        collective::gather(call, comm, mine.as_ref(), &blocks, root).await
    }))
}

#[inline(always)]
pub fn scatter(
    send: UserBlocks,
    receive: Operand,
    root: Rank,
    comm: Rc<Comm>,
) -> Result<Collective<impl AsyncFn(&Call, &Comm)>> {
    let (mine, blocks) = rooted(receive, send, root, &comm)?;
    Ok(Collective::new(comm, async move |call, comm| {
        collective::scatter(call, comm, &blocks, mine.as_ref(), root).await
    }))
}

#[inline(always)]
pub fn allgather(
    send: Operand,
    receive: UserBlocks,
    comm: Rc<Comm>,
) -> Result<Collective<impl AsyncFn(&Call, &Comm)>> {
    let mine = (!send.is_in_place() || comm.remote.is_some()).then(|| send.span()).transpose()?;
    let blocks = receive.resolve(comm.others().size() as usize)?;
    require_apart_from_own(mine.as_ref(), &blocks, true, &comm)?;
    Ok(Collective::new(comm, async move |call, comm| {
        collective::allgather(call, comm, mine.as_ref(), &blocks).await
    }))
}

#[inline(always)]
pub fn alltoall(
    send: UserBlocks,
    receive: UserBlocks,
    comm: Rc<Comm>,
) -> Result<Collective<impl AsyncFn(&Call, &Comm)>> {
    let ranks = comm.others().size() as usize;
    let out = (!send.is_in_place() || comm.remote.is_some()).then(|| send.resolve(ranks)).transpose()?;
    let into = receive.resolve(ranks)?;
    if let Some(out) = &out {
        require_apart(&out.get(0), &into.get(0))?;
    }
    Ok(Collective::new(comm, async move |call, comm| {
        collective::alltoall(call, comm, out.as_ref(), &into).await
    }))
}
