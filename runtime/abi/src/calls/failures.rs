//! The fault-tolerance extension of MPICH and Open MPI. A failure ends the job, so to a process that is still there to
//! ask, none has failed.

use std::rc::Rc;

use weft_core::collective::{self, Call, Collective};
use weft_core::comm::Comm;
use weft_core::datatype::Datatype;
use weft_core::op::{Op, Reducer};
use weft_core::request::RequestId;
use weft_core::{Group, Result, Span};

use crate::constants::*;
use crate::handles::Object;

pub fn comm_get_failed(_: Rc<Comm>) -> Result<Rc<Group>> {
    Ok(Group::find(MPI_GROUP_EMPTY).expect("it is predefined"))
}

pub fn comm_failure_ack(_: Rc<Comm>) -> Result<()> {
    Ok(())
}

pub fn comm_ack_failed(_: Rc<Comm>, _most: usize) -> Result<usize> {
    Ok(0)
}

#[cfg(abi = "open-mpi")]
pub fn comm_revoke(comm: Rc<Comm>) -> Result<()> {
    comm.revoke();
    Ok(())
}

pub fn comm_is_revoked(comm: Rc<Comm>) -> Result<bool> {
    Ok(comm.engine.look(|| comm.is_revoked().then_some(())).is_some())
}

fn agreement(comm: Rc<Comm>, flag: Span) -> Result<Collective<impl AsyncFn(&Call, &Comm)>> {
    let (and, int) = Op::find(MPI_BAND).zip(Datatype::find(MPI_INT)).expect("they are predefined");
    let own = flag.snapshot();
    let reducer = Reducer::new(&and, &int)?;
    Ok(Collective::new(comm.for_recovery(), async move |call, comm| {
        collective::allreduce(call, comm, &own, &flag, &reducer).await
    }))
}

pub fn comm_agree(comm: Rc<Comm>, flag: Span) -> Result<()> {
    agreement(comm, flag)?.run()
}

pub fn comm_iagree(comm: Rc<Comm>, flag: Span) -> Result<RequestId> {
    Ok(agreement(comm, flag)?.start())
}

pub fn comm_shrink(comm: Rc<Comm>) -> Result<Option<Rc<Comm>>> {
    Ok(comm.for_recovery().split(Some(0), 0))
}
