//! Sends, receives and probes.

use std::rc::Rc;

use weft_core::comm::{Claimed, Comm, Mode};
use weft_core::request::{Activity, RequestId};
use weft_core::{Completion, Rank, Result, Span};

use super::requests::{Regardless, settle};
use crate::process::engine;
use crate::views::Statuses;

/// Fills in a status, and returns the operation's result.
#[inline(always)]
pub(super) fn report(completion: Completion, status: Statuses) -> Result<()> {
    status.set(0, completion.status);
    completion.result()
}

macro_rules! send_modes {
    ($($mode:ident: $blocking:ident, $immediate:ident, $persistent:ident;)*) => {$(
        #[inline(always)]
        pub fn $blocking(data: Span, to: Rank, tag: i32, comm: Rc<Comm>) -> Result<()> {
            comm.send(Mode::$mode, &data, to, tag)
        }

        #[inline(always)]
        pub fn $immediate(data: Span, to: Rank, tag: i32, comm: Rc<Comm>) -> Result<RequestId> {
            let activity = comm.start_send(Mode::$mode, &data, to, tag)?;
            Ok(engine().request(Some(comm), activity))
        }

        pub fn $persistent(data: Span, to: Rank, tag: i32, comm: Rc<Comm>) -> Result<RequestId> {
            Ok(comm.clone().persistent(move || comm.start_send(Mode::$mode, &data, to, tag)))
        }
    )*};
}

send_modes! {
    Standard: send, isend, send_init;
    Synchronous: ssend, issend, ssend_init;
    Buffered: bsend, ibsend, bsend_init;
}

#[inline(always)]
pub fn recv(data: Span, from: Rank, tag: Option<i32>, comm: Rc<Comm>, status: Statuses) -> Result<()> {
    report(comm.receive(data, from, tag), status)
}

#[inline(always)]
pub fn irecv(data: Span, from: Rank, tag: Option<i32>, comm: Rc<Comm>) -> Result<RequestId> {
    let activity = comm.start_receive(data, from, tag);
    Ok(engine().request(Some(comm), activity))
}

pub fn recv_init(data: Span, from: Rank, tag: Option<i32>, comm: Rc<Comm>) -> Result<RequestId> {
    Ok(comm.clone().persistent(move || Ok(comm.start_receive(data.clone(), from, tag))))
}

#[inline(always)]
pub fn sendrecv(
    out: Span,
    to: Rank,
    tag: i32,
    into: Span,
    from: Rank,
    wanted: Option<i32>,
    comm: Rc<Comm>,
    status: Statuses,
) -> Result<()> {
    report(comm.exchange((out, to, tag), (into, from, wanted)), status)
}

pub fn isendrecv(
    out: Span,
    to: Rank,
    tag: i32,
    into: Span,
    from: Rank,
    wanted: Option<i32>,
    comm: Rc<Comm>,
) -> Result<RequestId> {
    Ok(engine().request(Some(comm.clone()), comm.start_exchange((out, to, tag), (into, from, wanted))))
}

pub fn sendrecv_replace(
    data: Span,
    to: Rank,
    tag: i32,
    from: Rank,
    wanted: Option<i32>,
    comm: Rc<Comm>,
    status: Statuses,
) -> Result<()> {
    sendrecv(data.snapshot(), to, tag, data, from, wanted, comm, status)
}

pub fn isendrecv_replace(
    data: Span,
    to: Rank,
    tag: i32,
    from: Rank,
    wanted: Option<i32>,
    comm: Rc<Comm>,
) -> Result<RequestId> {
    isendrecv(data.snapshot(), to, tag, data, from, wanted, comm)
}

pub fn probe(from: Rank, tag: Option<i32>, comm: Rc<Comm>, status: Statuses) -> Result<()> {
    report(comm.await_message(from, tag, || comm.probe(from, tag))?.into(), status)
}

pub fn iprobe(from: Rank, tag: Option<i32>, comm: Rc<Comm>, status: Statuses) -> Result<bool> {
    let Some(found) = engine().look(|| comm.probe(from, tag)) else { return Ok(false) };
    status.set(0, found);
    Ok(true)
}

pub fn mprobe(from: Rank, tag: Option<i32>, comm: Rc<Comm>, status: Statuses) -> Result<Rc<Claimed>> {
    let message = comm.await_message(from, tag, || comm.claim(from, tag))?;
    status.set(0, message.status);
    Ok(message)
}

pub fn improbe(
    from: Rank,
    tag: Option<i32>,
    comm: Rc<Comm>,
    status: Statuses,
) -> Result<(bool, Option<Rc<Claimed>>)> {
    let message = engine().look(|| comm.claim(from, tag));
    if let Some(message) = &message {
        status.set(0, message.status);
    }
    Ok((message.is_some(), message))
}

pub fn mrecv(data: Span, message: &Option<Rc<Claimed>>, status: Statuses) -> Result<Regardless<()>> {
    let request = imrecv(data, message)?;
    settle(request);
    Ok(((), report(engine().finish(request).0, status)))
}

pub fn imrecv(data: Span, message: &Option<Rc<Claimed>>) -> Result<RequestId> {
    let activity = message.as_ref().map_or(Activity::FromNobody, |message| message.receive(data));
    Ok(engine().request(message.as_ref().map(|message| message.comm.clone() as _), activity))
}
