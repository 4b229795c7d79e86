//! Ranks that have more peers than connections.

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::*;

const LIMIT: u32 = 2;

fn job(size: u32) -> Vec<Rank<Tcp>> {
    bounded_job(size, 30, LIMIT).0
}

fn from(rank: &Rank<Tcp>, sender: Peer) -> Vec<Vec<u8>> {
    let of_sender = rank.received.messages.iter().filter(|(from, _)| *from == sender);
    of_sender.map(|(_, bytes)| bytes.clone()).collect()
}

#[test]
fn all_pairs_keep_their_order_within_the_limit_while_ranks_pause() {
    const SIZE: u32 = 7;
    const EACH: usize = 12;
    let message =
        |from: Peer, to: Peer, index: usize| pattern(index * index * 997, (from * SIZE + to) as usize);
    for seed in 0..3 {
        let (mut ranks, mut random) = (job(SIZE), TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]));
        let mut sent = [[0; SIZE as usize]; SIZE as usize];
        let mut pauses = [0u32; SIZE as usize];
        until(|| {
            for (from, rank) in (0..).zip(&mut ranks) {
                let pause = &mut pauses[from as usize];
                *pause = if random.next_u32() % 200 == 0 { 150 } else { pause.saturating_sub(1) };
                if *pause > 0 {
                    continue;
                }
                for to in (0..SIZE).filter(|to| *to != from && random.next_u32() % 3 == 0) {
                    let count = &mut sent[from as usize][to as usize];
                    *count += usize::from(*count < EACH && rank.try_send(to, &message(from, to, *count)));
                }
                rank.poll().unwrap();
            }
            ranks.iter().all(|rank| rank.received.messages.len() >= EACH * (SIZE as usize - 1))
        });
        for (to, rank) in (0..).zip(&ranks) {
            for sender in (0..SIZE).filter(|sender| *sender != to) {
                assert!(
                    from(rank, sender) == Vec::from_iter((0..EACH).map(|index| message(sender, to, index)))
                );
            }
            assert_eq!(rank.counter("connections"), LIMIT.into());
            assert!(rank.counter("closed") >= (SIZE - 1 - LIMIT).into());
        }
    }
}

#[test]
fn a_rank_makes_room_while_its_peers_compute() {
    let mut ranks = job(8);
    for peer in 1..8 {
        send_alone(&mut ranks[0], peer, b"first");
    }
    assert!(ranks[0].counter("closed") >= 5);
    for peer in 1..8 {
        run(&mut ranks, |ranks| ranks[0].try_send(peer, b"second"));
    }
    run(&mut ranks, |ranks| ranks[1..].iter().all(|rank| rank.received.messages.len() == 2));
    assert!(ranks[1..].iter().all(|rank| from(rank, 0) == [&b"first"[..], b"second"]));
}

#[test]
fn more_callers_than_may_wait_are_all_served_once_their_callee_polls() {
    const CALLERS: usize = 72;
    let mut ranks = job(CALLERS as u32 + 1);
    assert!(CALLERS > LIMIT as usize + ranks[0].transport.manager.room.calls);
    let mut unsent = Vec::from_iter(1..=CALLERS);
    let mut call = |ranks: &mut [Rank<Tcp>]| {
        unsent.retain(|from| !ranks[*from].try_send(0, &[*from as u8]));
        unsent.len()
    };
    until(|| {
        ranks[1..].iter_mut().for_each(|rank| rank.poll().unwrap());
        call(&mut ranks) == CALLERS - LIMIT as usize
    });
    run(&mut ranks, |ranks| call(ranks) == 0 && ranks[0].received.messages.len() == CALLERS);
    assert_eq!(ranks[0].counter("connections"), LIMIT.into());
}

#[test]
fn a_read_is_answered_whole_or_fails_when_its_owner_parts() {
    for is_heard_first in [true, false] {
        let (mut ranks, mut source, mut target) = (job(4), pattern(9 << 20, 0), vec![0; 9 << 20]);
        deliver(&mut ranks, 0, 1, b"hello");
        let key = ranks[0].transport.expose(1, region(&mut source)).unwrap();
        assert!(ranks[1].transport.read(0, key, region(&mut target), 7));
        if is_heard_first {
            run(&mut ranks[..1], |ranks| ranks[0].transport.connections[0].has_backlog);
        }
        ranks[0].transport.connections[0].part();
        run(&mut ranks, |ranks| ranks[..2].iter().all(|rank| rank.counter("closed") == 1));
        let received = &ranks[1].received;
        let outcome = (&received.reads[..], &received.failed_reads[..], target == source);
        assert_eq!(
            outcome,
            if is_heard_first { (&[7][..], &[][..], true) } else { (&[][..], &[7][..], false) }
        );
    }
}

/// Returns a job whose last rank has parted from the first, and then closed.
fn job_with_a_silent_leaver() -> Vec<Rank<Tcp>> {
    let mut ranks = job(4);
    deliver(&mut ranks, 0, 3, b"hello");
    ranks[0].transport.connections[0].part();
    run(&mut ranks, |ranks| [0, 3].iter().all(|rank| ranks[*rank].counter("closed") == 1));
    until(|| ranks[3].transport.close());
    ranks
}

#[test]
fn a_peer_that_ends_after_parting_is_found_to_have_left() {
    run(&mut job_with_a_silent_leaver()[..1], |ranks| ranks[0].transport.has_left(3));
}

#[test]
fn a_message_that_keeps_waiting_for_such_a_peer_is_a_fault() {
    let mut ranks = job_with_a_silent_leaver();
    let mut outcome = Ok(());
    until(|| {
        assert!(!ranks[0].try_send(3, b"too late"));
        outcome = ranks[0].poll();
        outcome.is_err()
    });
    assert!(outcome.unwrap_err().to_string().starts_with("cannot reach rank 3"));
}
