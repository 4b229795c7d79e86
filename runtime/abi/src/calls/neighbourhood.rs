//! Neighbourhood collectives. Each is an exchange of blocks with the topology's neighbours.

use std::rc::Rc;

use weft_core::Result;
use weft_core::collective::{Blocks, Call, Collective, neighbour_alltoall};
use weft_core::comm::Comm;

use crate::decode::{Operand, UserBlocks};

fn exchange(
    send: &dyn Fn(usize) -> Result<Blocks>,
    receive: UserBlocks,
    comm: Rc<Comm>,
) -> Result<Collective<impl AsyncFn(&Call, &Comm) + use<>>> {
    let neighbours = comm.neighbours()?;
    let into = receive.resolve(neighbours[0].len())?;
    let out = send(neighbours[1].len())?;
    Ok(Collective::new(comm, async move |call, comm| {
        neighbour_alltoall(call, comm, &neighbours, &out, &into).await
    }))
}

pub fn neighbor_allgather(
    send: Operand,
    receive: UserBlocks,
    comm: Rc<Comm>,
) -> Result<Collective<impl AsyncFn(&Call, &Comm)>> {
    exchange(
        &|count| (0..count).map(|_| send.span()).collect::<Result<_>>().map(Blocks::Listed),
        receive,
        comm,
    )
}

pub fn neighbor_alltoall(
    send: UserBlocks,
    receive: UserBlocks,
    comm: Rc<Comm>,
) -> Result<Collective<impl AsyncFn(&Call, &Comm)>> {
    exchange(&|count| send.resolve(count), receive, comm)
}
