//! Windows in a GPU's memory. Neither the kernel nor the device reaches it, so neighbours map it where they all can,
//! and otherwise its owner is sent requests.

use weft_transport::RemoteKey;

use super::site::Site;
use crate::Span;
use crate::comm::Comm;
use crate::window::place::Block;

/// A ticket's length, and room for it.
const TICKET_WORDS: usize = 16;

/// The key that in a dynamic window's directory stands for memory on a GPU.
pub const ON_GPU: RemoteKey = [u64::MAX; 3];

pub fn is_on_gpu(blocks: &[Block<RemoteKey>]) -> bool {
    blocks.iter().any(|block| block.chunk.handle == ON_GPU)
}

/// Returns each neighbour's data, if every one of them could map all the others'. The call is collective.
pub fn map_neighbours(comm: &Comm, site: &Site, data: &Span, size_of: impl Fn(usize) -> usize) -> Vec<Span> {
    let neighbours = &site.ranks;
    let mut mine = [[0; 8]; TICKET_WORDS];
    if let Some(ticket) = (neighbours.len() > 1).then(|| data.standing_ticket()).flatten() {
        mine[0] = ticket.len().to_le_bytes();
        mine[1..].as_flattened_mut()[..ticket.len()].copy_from_slice(&ticket);
    }
    let tickets = site.gather(comm, mine.map(u64::from_le_bytes), |[len, words @ ..]| {
        Vec::from_iter(words.into_iter().flat_map(u64::to_le_bytes).take(len as usize))
    });
    let map = |(number, &rank): (usize, &u32)| match rank == comm.rank {
        true => data.is_on_device().then(|| data.clone()),
        false => data.map_beside(comm.group.peer(rank), &tickets[number], size_of(number)),
    };
    let mut mapped = Vec::from_iter(neighbours.iter().enumerate().map_while(map));
    let has_all = site.gather(comm, [(mapped.len() == neighbours.len()).into()], |[has_all]| has_all != 0);
    if has_all.contains(&false) {
        mapped.drain(..).for_each(|memory| memory.unmap());
    }
    mapped
}
