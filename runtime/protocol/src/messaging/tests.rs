use weft_datatype::{Class, Span};
use weft_simulator::{Process, Words, until};

use crate::peers::PeerState;
use crate::{Envelope, Outcome, Pattern, Pending, ProgressEngine};

const LIMIT: usize = 128 << 20;

impl Process for ProgressEngine {
    fn progress(&self) -> u64 {
        ProgressEngine::progress(self)
    }
}

fn simulate<T>(size: u32, limit: usize, seed: u64, program: impl AsyncFn(&ProgressEngine) -> T) -> Vec<T> {
    weft_simulator::simulate(size, seed, |links| ProgressEngine::with_limit(links, limit).unwrap(), program)
}

fn send(engine: &ProgressEngine, to: u32, tag: i32, span: &Span, is_synchronous: bool) -> Option<u32> {
    let envelope = Envelope { context: 0, source: engine.rank, tag };
    engine.messaging.borrow_mut().send(to, envelope, span, is_synchronous)
}

fn post(engine: &ProgressEngine, from: Option<u32>, tag: Option<i32>, span: &Span) -> u32 {
    engine.messaging.borrow_mut().receive(Pattern::new(0, from, tag), span.clone())
}

fn receive<'a>(engine: &'a ProgressEngine, from: Option<u32>, tag: Option<i32>, span: &Span) -> Pending<'a> {
    engine.pending(Some(post(engine, from, tag, span)))
}

async fn arrival(engine: &ProgressEngine, from: u32, tag: i32) {
    until(|| engine.messaging.borrow_mut().probe(Pattern::new(0, Some(from), Some(tag))).is_some()).await;
}

/// Meets the other of two ranks.
async fn meet(engine: &ProgressEngine) {
    let sending = engine.pending(send(engine, 1 - engine.rank, 1, &Span::EMPTY, false));
    receive(engine, None, Some(1), &Span::EMPTY).await;
    sending.await;
}

fn peer(engine: &ProgressEngine, peer: u32) -> PeerState {
    engine.messaging.borrow().state.peers[peer]
}

fn permit_fragments(engine: &ProgressEngine, to: u32, messages: u8) {
    engine.messaging.borrow_mut().state.peers[to].fragment_permits = messages;
}

fn message(number: u64) -> impl Iterator<Item = u64> {
    (0..number * 7 % 60).map(move |position| number << 16 | position)
}

#[test]
fn messages_of_every_protocol_arrive_in_order_even_when_the_credit_is_spent() {
    const MESSAGES: u64 = 80;
    for seed in 0..96 {
        simulate(3, [0, 1000, 8000, LIMIT][seed as usize / 6 % 4], seed, async |engine| {
            permit_fragments(engine, 0, seed as u8 % 5 * 10);
            if engine.rank > 0 {
                let data =
                    Vec::from_iter((0..MESSAGES).map(|number| Words::new(message(number), number % 3 == 0)));
                let start = |(words, tag): (&Words, i32)| {
                    engine.pending(send(engine, 0, tag, &words.span, tag % 5 == 0))
                };
                for sending in Vec::from_iter(data.iter().zip(0..).map(start)) {
                    sending.await.completion().result().unwrap();
                }
                return;
            }
            // The last message can be matched while all before it wait.
            arrival(engine, 1, MESSAGES as i32 - 1).await;
            let mut next = [0; 3];
            for turn in 0..2 * MESSAGES {
                let into = Words::new([0; 60], turn % 2 == 0);
                let Outcome { source, tag, kept, .. } = receive(engine, None, None, &into.span).await;
                let number = &mut next[source as usize];
                assert_eq!(tag, *number as i32);
                assert!(message(*number).eq(into.read().into_iter().take(kept / 8)));
                *number += 1;
            }
        });
    }
}

#[test]
fn a_message_longer_than_its_buffer_fills_it_and_fails_only_the_receive() {
    for (seed, sent, room) in (0..12).flat_map(|seed| [(seed, 3, 2), (seed, 5000, 100), (seed, 5000, 0)]) {
        simulate(2, LIMIT, seed, async |engine| {
            permit_fragments(engine, 1, seed as u8 / 6);
            if engine.rank == 0 {
                let words = Words::new(0..sent, false);
                return engine
                    .pending(send(engine, 1, 0, &words.span, false))
                    .await
                    .completion()
                    .result()
                    .unwrap();
            }
            let words = Words::new(vec![9; room], false);
            let received = receive(engine, Some(0), None, &words.span).await.completion();
            assert_eq!(received.error.unwrap().class(), Class::Truncate);
            assert!((0..room as u64).eq(words.read()));
        });
    }
}

#[test]
fn a_send_in_eager_fragments_waits_for_its_receive_and_takes_no_credit() {
    let mut fragmented = 0;
    for seed in 0..40 {
        fragmented += simulate(2, LIMIT, seed, async |engine| {
            let data = Span::zeroed(20_000);
            if engine.rank == 1 {
                arrival(engine, 0, 0).await;
                meet(engine).await;
                meet(engine).await;
                receive(engine, Some(0), Some(0), &data).await.completion().result().unwrap();
                return 0;
            }
            permit_fragments(engine, 1, 1);
            let credit = peer(engine, 1).account.credit;
            let transfer = send(engine, 1, 0, &data, false).unwrap();
            meet(engine).await;
            assert!(engine.messaging.borrow().outcome(transfer).is_none());
            assert!(((credit - peer(engine, 1).account.credit) as usize) < data.len());
            meet(engine).await;
            engine.pending(Some(transfer)).await.completion().result().unwrap();
            assert_eq!(peer(engine, 1).fragment_bytes, 0);
            1 - peer(engine, 1).fragment_permits
        })[0];
    }
    assert!(fragmented > 0);
}

#[test]
fn a_cancelled_send_is_either_received_or_dropped_and_never_both() {
    let mut dropped = 0;
    for seed in 0..200 {
        let cancelled = simulate(2, if seed < 100 { LIMIT } else { 600 }, seed, async |engine| {
            let data = Span::zeroed(seed as usize % 4 * 100);
            let cancel = async |transfer| {
                engine.messaging.borrow_mut().cancel(transfer);
                engine.pending(Some(transfer)).await.cancelled
            };
            if engine.rank == 0 {
                permit_fragments(engine, 1, u8::from(seed % 5 < 2));
                let is_cancelled = cancel(send(engine, 1, 0, &data, true).unwrap()).await;
                meet(engine).await;
                return is_cancelled;
            }
            let early = (seed % 3 == 0).then(|| post(engine, Some(0), Some(0), &data));
            meet(engine).await;
            cancel(early.unwrap_or_else(|| post(engine, Some(0), Some(0), &data))).await
        });
        assert_eq!(cancelled[0], cancelled[1]);
        dropped += usize::from(cancelled[0]);
    }
    assert!((1..200).contains(&dropped));
}

#[test]
fn a_revocation_ends_the_labelled_receives_of_its_communicator_whenever_they_were_posted() {
    simulate(1, LIMIT, 0, async |engine| {
        let mut messaging = engine.messaging.borrow_mut();
        let post = |messaging: &mut crate::Messaging, comm| {
            let pattern = Pattern::new(comm, None, None);
            let transfer = messaging.receive(pattern, Span::EMPTY);
            messaging.label(transfer, weft_debugger::Queue::Receive, pattern);
            transfer
        };
        let mut waiting = vec![(16, post(&mut messaging, 16)), (32, post(&mut messaging, 32))];
        for comm in [16, 32, 48, 64] {
            messaging.revoke(comm, &[], false);
            waiting.retain(|(of, transfer)| {
                let is_done = messaging.collect(*transfer, std::task::Waker::noop()).is_some();
                assert_eq!(is_done, *of == comm);
                !is_done
            });
            waiting.extend([comm + 16, comm + 32].map(|of| (of, post(&mut messaging, of))));
        }
    });
}

#[test]
fn a_revocation_reaches_many_ranks_through_a_few() {
    const RANKS: u32 = 2000;
    // The seeds give a short and a long limit on a message, and so cut the lists in different ways.
    for seed in [0, 2] {
        let informed = std::cell::Cell::new(0);
        let told = simulate(RANKS, LIMIT, seed, async |engine| {
            if engine.rank == 0 {
                engine.messaging.borrow_mut().revoke(16, &Vec::from_iter(1..RANKS), true);
            }
            until(|| engine.is_revoked(16)).await;
            informed.update(|ranks| ranks + 1);
            until(|| informed.get() == RANKS).await;
            engine.messaging.borrow().links.messages_sent_to_each().iter().filter(|sent| **sent > 0).count()
        });
        assert_eq!(told.iter().sum::<usize>(), RANKS as usize - 1);
        assert!(told.iter().all(|told| *told <= 128));
    }
}

#[test]
fn a_send_that_waits_for_credit_is_not_tried_again_until_the_answer_comes() {
    simulate(2, 3000, 2, async |engine| {
        let data = Span::zeroed(1000);
        if engine.rank == 1 {
            receive(engine, None, None, &data).await;
            return;
        }
        let sending = engine.pending(send(engine, 1, 0, &data, false));
        until(|| engine.messaging.borrow().state.ledger.awaits_answer(1)).await;
        engine.progress();
        assert!(
            engine.messaging.borrow().has_pending() && !engine.messaging.borrow().state.pending.has_work()
        );
        sending.await;
    });
}

#[test]
fn a_cancelled_send_no_longer_waits_for_credit() {
    simulate(2, 3000, 2, async |engine| {
        if engine.rank == 0 {
            let transfer = send(engine, 1, 0, &Span::zeroed(1000), false).unwrap();
            // The other rank has no turn during this loop.
            while engine.messaging.borrow().state.pending.has_work() {
                engine.progress();
            }
            engine.messaging.borrow_mut().cancel(transfer);
            engine.progress();
            assert!(!engine.messaging.borrow().has_pending());
        }
    });
}

#[test]
fn short_sends_far_beyond_the_floor_end_without_a_receive_however_they_are_timed() {
    // An even share of this limit would not hold one of the messages.
    const RANKS: u32 = 200;
    for seed in (2..60).step_by(3) {
        simulate(RANKS, 128 << 10, seed, async |engine| {
            let data = Span::zeroed(1024);
            if (1..=2).contains(&engine.rank) {
                for tag in 0..10 {
                    engine.pending(send(engine, 0, tag, &data, false)).await;
                }
            } else if engine.rank == 0 {
                arrival(engine, 1, 9).await;
                arrival(engine, 2, 9).await;
            }
        });
    }
}
