//! Calls in which most blocks are empty.

use weft_simulator::Words;

use super::{Blocks, operations};
use crate::comm::Comm;
use crate::simulator::{Hosts, count_steps, simulate, simulate_on};
use crate::{Rank, Span};

const RANKS: u32 = 40;

/// Makes a buffer that has a word for each of these ranks, and nothing for the others.
fn blocks_for(ranks: &[u32], word: u64) -> (Words, Blocks) {
    let words = Words::new(ranks.iter().map(|_| word), false);
    let blocks = Blocks::cut(&words.span, (0..RANKS).map(|rank| 8 * usize::from(ranks.contains(&rank))));
    (words, blocks)
}

/// Has ranks 0, 7 and 33 take part in one call of each kind, in which eight blocks travel.
async fn sparse_calls(comm: &Comm) {
    let partners: &[u32] = match comm.rank {
        0 => &[7, 33],
        7 | 33 => &[0],
        _ => &[],
    };
    let own = u64::from(comm.rank) + 100;
    let expected = Vec::from_iter(partners.iter().map(|rank| u64::from(*rank) + 100));
    let ((_out, out), (words, into)) = (blocks_for(partners, own), blocks_for(partners, 0));
    operations::alltoall(&comm.next_call(), comm, Some(&out), &into).await;
    assert_eq!(words.read(), expected);

    let mine = out.get(0);
    let (words, all) = blocks_for(partners, 0);
    operations::gather(&comm.next_call(), comm, Some(&mine), &all, Rank::Of(0)).await;
    assert!(comm.rank != 0 || words.read() == expected);
    let mine = Words::new((0..mine.len() / 8).map(|_| 0), false);
    operations::scatter(&comm.next_call(), comm, &all, Some(&mine.span), Rank::Of(0)).await;
    assert!(mine.read().iter().all(|word| *word == own));
}

#[test]
fn empty_blocks_send_no_message() {
    assert_eq!(count_steps(RANKS, async |comm| sparse_calls(&comm).await).unwrap().messages, 8);
}

#[test]
fn empty_blocks_make_no_post() {
    let posts = simulate_on(&Hosts::seeded(RANKS, 1, 0), 0, async |comm| {
        sparse_calls(&comm).await;
        comm.engine.messaging.borrow().links.boards().unwrap().posts.get()
    });
    let writers = Vec::from_iter((0..RANKS).filter(|rank| posts[*rank as usize] > 0));
    assert_eq!(writers, [0, 7, 33]);
}

#[test]
fn a_block_that_its_receiver_did_not_expect_reaches_no_later_call() {
    for (hosts, seed) in [(1, 0), (1, 4), (3, 0), (RANKS, 0)] {
        simulate(RANKS, hosts, seed, async |comm| {
            let (_stale, out) = blocks_for(if comm.rank == 7 { &[0] } else { &[] }, 1);
            let nothing = Blocks::Listed(vec![Span::EMPTY; RANKS as usize]);
            operations::alltoall(&comm.next_call(), &comm, Some(&out), &nothing).await;
            sparse_calls(&comm).await;
        });
    }
}
