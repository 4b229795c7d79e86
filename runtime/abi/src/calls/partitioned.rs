//! Partitioned communication.

use std::rc::Rc;

use weft_core::comm::Comm;
use weft_core::request::RequestId;
use weft_core::{Rank, Result, Span};

use crate::process::engine;

pub fn psend_init(data: Span, partitions: usize, to: Rank, tag: i32, comm: Rc<Comm>) -> Result<RequestId> {
    Ok(comm.partitioned_send(data, partitions, to, tag))
}

pub fn precv_init(data: Span, partitions: usize, from: Rank, tag: i32, comm: Rc<Comm>) -> Result<RequestId> {
    Ok(comm.partitioned_receive(data, partitions, from, tag))
}

pub fn pready(partition: usize, request: RequestId) -> Result<()> {
    engine().mark_ready(request, [partition])
}

pub fn pready_range(low: usize, high: usize, request: RequestId) -> Result<()> {
    engine().mark_ready(request, low..=high)
}

pub fn pready_list(partitions: Vec<usize>, request: RequestId) -> Result<()> {
    engine().mark_ready(request, partitions)
}

pub fn parrived(request: Option<RequestId>, partition: usize) -> Result<bool> {
    request.map_or(Ok(true), |request| engine().has_arrived(request, partition))
}
