//! The one piece of memory that a window's ranks on a host all map.

use std::task::Waker;

use weft_job::Place;
use weft_protocol::poll;
use weft_transport::{Fault, Handover, Invitation, SharedMemory};

use super::site::Site;
use crate::collective::allreduce;
use crate::comm::{Comm, Mode};
use crate::op::Builtin;
use crate::window::tags;
use crate::words::{reducer_of_words, span_of, words_of};
use crate::{Error, Gate, Rank, Span, error};

/// Maps the memory. The first neighbour makes it, and must then serve the handover until all have answered.
pub fn map(
    comm: &Comm,
    site: &Site,
    len: usize,
    places: &[Place],
) -> Result<(SharedMemory, Option<Handover>), Fault> {
    let neighbours = &site.ranks;
    if neighbours.len() == 1 {
        return Ok((SharedMemory::alone(len)?, None));
    }
    let (maker, own) = (neighbours[0], places[site.me]);
    if maker != comm.rank {
        let message = Span::zeroed(size_of::<Invitation>());
        let length = comm.receive(message.clone(), Rank::Of(maker), Some(tags::INVITATION)).status.bytes;
        let invitation = Invitation::try_from(&message.to_vec()[..length])
            .map_err(|_| Fault::new(format!("rank {maker} could not make {len} bytes of it")))?;
        return Ok((Gate::opened(|| SharedMemory::join(&invitation, len, &own, &places[0]))?, None));
    }
    let made = SharedMemory::create(len, &own, &places[1..]);
    let invitation =
        made.as_ref().map_or(Span::EMPTY, |(_, handover)| Span::from_bytes(&handover.invitation));
    for &neighbour in &neighbours[1..] {
        comm.send(Mode::Standard, &invitation, Rank::Of(neighbour), tags::INVITATION)
            .expect("only a buffered send can fail");
    }
    made.map(|(memory, handover)| (memory, Some(handover)))
}

/// Gathers every neighbour's words. Meanwhile it serves the handover, and returns the fault that ended that early.
pub fn gather_serving(
    comm: &Comm,
    site: &Site,
    mine: &[u64],
    mut handover: Option<Handover>,
) -> (Vec<u64>, Option<Fault>) {
    let call = comm.next_call();
    let mut gathering = std::pin::pin!(site.team(&call).gather_lists(mine));
    if handover.is_none() {
        return (comm.engine.block_on(gathering), None);
    }
    let (mut words, mut fault) = (None, None);
    comm.engine.watch(|| {
        if let Some(Err(cause)) = handover.as_ref().map(Handover::serve) {
            (handover, fault) = (None, Some(cause));
        }
        words = words.take().or_else(|| poll(gathering.as_mut(), Waker::noop()));
        words.is_some()
    });
    (words.unwrap_or_default(), fault)
}

/// Combines the words of all ranks.
pub fn reduce_words(comm: &Comm, builtin: Builtin, mine: &[u64]) -> Vec<u64> {
    let words = span_of(mine);
    comm.engine.block_on(allreduce(&comm.next_call(), comm, &words, &words, &reducer_of_words(builtin)));
    words_of(&words)
}

/// Makes the error of a failed creation, collectively. Every rank gives the cause of the lowest that has one, since any
/// rank's error may end the job first.
pub fn refusal(comm: &Comm, fault: Option<Fault>) -> Error {
    // The greatest distance from the end is the lowest rank's.
    let from_end = if fault.is_some() { comm.size() - comm.rank } else { 1 };
    let rank = comm.size() - reduce_words(comm, Builtin::Max, &[from_end.into()])[0] as u32;
    let text = fault.iter().flat_map(|fault| fault.to_string().into_bytes()).map(u64::from).collect();
    let text = comm.engine.block_on(comm.team(&comm.next_call()).share_list(rank, text));
    let text = Vec::from_iter(text.into_iter().map(|byte| byte as u8));
    error!(
        NoMemory,
        "rank {rank} could not get its memory for the window: {}",
        String::from_utf8_lossy(&text)
    )
}
