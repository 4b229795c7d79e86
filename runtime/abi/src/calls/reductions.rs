//! Reductions and their operations. A body returns its collective, as in `collectives`.

use std::rc::Rc;

use weft_core::collective::{self, Call, Collective};
use weft_core::comm::Comm;
use weft_core::datatype::Datatype;
use weft_core::op::{Function, Op, Reducer, UserFunction};
use weft_core::{Rank, Result, Span, ensure};

use super::collectives::{Role, require_apart};
use crate::argument::Array;
use crate::decode::Operand;
use crate::handles::Object;

/// Decodes the send buffer that goes with `output`, which is `output` itself in place.
#[inline(always)]
fn input(send: Operand, output: &Span, comm: &Comm) -> Result<Span> {
    if send.is_in_place() && comm.remote.is_none() {
        return Ok(output.clone());
    }
    let input = send.span()?;
    require_apart(&input, output).map(|()| input)
}

#[inline(always)]
pub fn reduce(
    send: Operand,
    receive: Operand,
    op: Rc<Op>,
    root: Rank,
    comm: Rc<Comm>,
) -> Result<Collective<impl AsyncFn(&Call, &Comm)>> {
    let role = Role::of(root, &comm);
    let output = if role.is_root { receive.span()? } else { Span::EMPTY };
    let (input, reducer) = match role {
        Role { has_data: false, .. } => (Span::EMPTY, Reducer::NOTHING),
        Role { is_root, .. } => (
            if is_root { input(send, &output, &comm)? } else { send.span()? },
            Reducer::new(&op, &send.datatype()?)?,
        ),
    };
    Ok(Collective::new(comm, async move |call, comm| {
        collective::reduce(call, comm, &input, &output, &reducer, root).await
    })
    .reducing_with(&op))
}

#[inline(always)]
pub fn allreduce(
    send: Operand,
    receive: Operand,
    op: Rc<Op>,
    comm: Rc<Comm>,
) -> Result<Collective<impl AsyncFn(&Call, &Comm)>> {
    let output = receive.span()?;
    let input = input(send, &output, &comm)?;
    let reducer = Reducer::new(&op, &send.datatype()?)?;
    Ok(Collective::new(comm, async move |call, comm| {
        collective::allreduce(call, comm, &input, &output, &reducer).await
    })
    .reducing_with(&op))
}

fn prefix(
    send: Operand,
    receive: Operand,
    op: Rc<Op>,
    comm: Rc<Comm>,
    inclusive: bool,
) -> Result<Collective<impl AsyncFn(&Call, &Comm)>> {
    comm.require_intra()?;
    // Rank 0 of an exclusive scan has no output, but must refuse the same buffer twice as the others do.
    let matters = inclusive || comm.rank > 0 || send.is_in_place() || send.has_base_of(&receive);
    let output = if matters { receive.span()? } else { Span::EMPTY };
    let input = input(send, &output, &comm)?;
    let reducer = Reducer::new(&op, &send.datatype()?)?;
    Ok(Collective::new(comm, async move |call, comm| {
        collective::scan(call, comm, &input, &output, &reducer, inclusive).await
    })
    .reducing_with(&op))
}

pub fn scan(
    send: Operand,
    receive: Operand,
    op: Rc<Op>,
    comm: Rc<Comm>,
) -> Result<Collective<impl AsyncFn(&Call, &Comm)>> {
    prefix(send, receive, op, comm, true)
}

pub fn exscan(
    send: Operand,
    receive: Operand,
    op: Rc<Op>,
    comm: Rc<Comm>,
) -> Result<Collective<impl AsyncFn(&Call, &Comm)>> {
    prefix(send, receive, op, comm, false)
}

fn scattered(
    send: Operand,
    receive: Operand,
    counts: Vec<usize>,
    op: Rc<Op>,
    comm: Rc<Comm>,
) -> Result<Collective<impl AsyncFn(&Call, &Comm)>> {
    let datatype = send.datatype()?;
    let in_place = send.is_in_place() && comm.remote.is_none();
    let total = counts.iter().fold(0, |total: usize, count| total.saturating_add(*count));
    let input = if in_place { receive } else { send }.span_of(total)?;
    let mine = receive.span_of(counts[comm.rank as usize])?;
    if !in_place {
        require_apart(&input, &mine)?;
    }
    let lengths: Vec<_> = counts.iter().map(|count| count * datatype.size()).collect();
    let reducer = Reducer::new(&op, &datatype)?;
    Ok(Collective::new(comm, async move |call, comm| {
        collective::reduce_scatter(call, comm, &input, &lengths, &mine, &reducer).await
    })
    .reducing_with(&op))
}

pub fn reduce_scatter_block(
    send: Operand,
    receive: Operand,
    op: Rc<Op>,
    comm: Rc<Comm>,
) -> Result<Collective<impl AsyncFn(&Call, &Comm)>> {
    scattered(send, receive, vec![receive.count()?; comm.size() as usize], op, comm)
}

pub fn reduce_scatter(
    (send, counts): (Operand, Array<usize>),
    (receive, _): (Operand, Array<usize>),
    op: Rc<Op>,
    comm: Rc<Comm>,
) -> Result<Collective<impl AsyncFn(&Call, &Comm)>> {
    scattered(send, receive, counts.read(comm.size() as usize)?, op, comm)
}

pub fn reduce_local(input: Span, inout: Span, datatype: Rc<Datatype>, op: Rc<Op>) -> Result<()> {
    ensure!(input.is_empty() || !input.starts_with(&inout), Buffer, "inbuf and inoutbuf are the same memory");
    Reducer::new(&op, &datatype)?.apply(&input, &inout);
    Ok(())
}

pub fn op_create(function: UserFunction, commutative: bool) -> Result<Rc<Op>> {
    Ok(Op::new(Function::User { function, commutative }))
}

pub fn op_commutative(op: Rc<Op>) -> Result<bool> {
    Ok(op.is_commutative())
}

pub fn op_free(op: &Rc<Op>) -> Result<()> {
    ensure!(op.predefined_name().is_none(), Op, "a predefined operation cannot be freed");
    Ok(())
}
