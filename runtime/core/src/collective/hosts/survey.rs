//! How much of each block an alltoall sends through the hosts' meetings.
//!
//! The ranks that serve a meeting know no uneven block's length, so each block takes the same room there, and what is beyond that
//! goes directly. Padding costs bytes, and many direct partners cost connections.

use super::cluster::{Cluster, FEW_PEERS};
use crate::collective::Blocks;
use crate::collective::gpus::Argument;
use crate::op::Builtin;
use crate::words::{reducer_of_words, span_of, words_of};

/// The rooms that are weighed: none, and then each power of four from 4 bytes to 16 MiB.
const ROOMS: usize = 13;
/// The steps' worth of a rank's own bytes that a connection costs, while all its host's ranks use the adapters.
const STEPS_A_PARTNER: usize = 4;

fn room(nth: usize) -> usize {
    (1 << (2 * nth)) & !1
}

/// Returns what each room would cost a rank that has blocks of these lengths, in bytes, and then its longest block.
fn costs(lengths: impl ExactSizeIterator<Item = usize>, step: usize) -> [u64; ROOMS + 1] {
    let (ranks, mut longest) = (lengths.len(), 0);
    // The blocks that just fit each room, or none, and their bytes.
    let mut classes = [(0, 0usize); ROOMS + 1];
    for len in lengths.filter(|len| *len > 0) {
        let (count, bytes) =
            &mut classes[(len.max(4).next_power_of_two().ilog2().div_ceil(2) as usize).min(ROOMS)];
        *count += 1;
        *bytes = bytes.saturating_add(len);
        longest = len.max(longest);
    }
    std::array::from_fn(|nth| {
        let beyond = &classes[nth + 1..];
        let partners = beyond.iter().map(|(count, _)| count).sum::<usize>();
        let tails =
            beyond.iter().map(|(count, bytes)| bytes - count * room(nth)).fold(0, usize::saturating_add);
        let connections = if partners > FEW_PEERS as usize { partners * STEPS_A_PARTNER * step } else { 0 };
        (if nth == ROOMS {
            longest
        } else {
            tails.saturating_add(ranks * room(nth).min(longest) + connections)
        }) as u64
    })
}

/// Returns the room that costs the worst rank least. It is zero for a sparse call.
fn best_room(costs: [u64; ROOMS + 1]) -> usize {
    (0..ROOMS).min_by_key(|nth| costs[*nth]).map_or(0, room).min(costs[ROOMS] as usize)
}

/// Returns the room for each block, which all ranks get alike.
pub async fn agree_on_room(cluster: Cluster<'_>, out: &Blocks, into: &Blocks) -> usize {
    let lengths = (0..cluster.team.size).map(|rank| out.len_of(rank).max(into.len_of(rank)));
    best_room(greatest(cluster, costs(lengths, cluster.step())).await)
}

/// Returns whether any rank has its blocks on a GPU.
pub async fn has_gpu_blocks(cluster: Cluster<'_>, out: &Blocks, into: &Blocks) -> bool {
    greatest(cluster, [u64::from(out.is_on_gpu() || into.is_on_gpu())]).await != [0]
}

async fn greatest<const WORDS: usize>(cluster: Cluster<'_>, own: [u64; WORDS]) -> [u64; WORDS] {
    let words = span_of(&own);
    cluster.team.allreduce(&words, &words, &reducer_of_words(Builtin::Max)).await;
    words_of(&words).try_into().expect("as many words come back")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_blocks_that_most_ranks_have_are_given_room() {
        let room_for = |len_of: fn(usize) -> usize| best_room(costs((0..1 << 17).map(len_of), 16 << 10));
        assert_eq!(room_for(|_| 0), 0);
        assert_eq!(room_for(|rank| if rank < 26 { 1000 } else { 0 }), 0);
        assert_eq!(room_for(|rank| 900 + rank % 101), 1000);
        assert_eq!(room_for(|rank| if rank == 5 { 1 << 20 } else { 64 }), 64);
        assert_eq!(room_for(|rank| if rank < 300 { 1 << 20 } else { 0 }), 0);
    }
}
