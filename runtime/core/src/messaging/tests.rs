use crate::comm::{Comm, Mode};
use crate::engine::until;
use crate::request::{Activity, Progress, RequestId};
use crate::simulator::{Words, simulate};
use crate::{Class, Completion, Rank, Span};

fn begin(comm: &Comm, activity: Activity) -> RequestId {
    comm.engine.request(None, activity)
}

async fn end(comm: &Comm, request: RequestId) -> Completion {
    until(|| comm.engine.progress_of(request) == Progress::Complete).await;
    comm.engine.finish(request).0
}

fn message(number: u64) -> impl Iterator<Item = u64> {
    (0..number * 7 % 60).map(move |position| number << 16 | position)
}

#[test]
fn messages_of_every_protocol_arrive_in_order_even_when_the_budget_is_spent() {
    const MESSAGES: u64 = 80;
    for seed in 0..60 {
        simulate(3, 1, seed, async |comm| {
            comm.engine.messaging.borrow_mut().state.budget = [0, 600, 1 << 20][seed as usize / 6 % 3];
            comm.engine.messaging.borrow_mut().state.peers[0].pushes = seed as u8 % 5 * 10;
            if comm.rank > 0 {
                let data: Vec<_> =
                    (0..MESSAGES).map(|number| Words::new(message(number), number % 3 == 0)).collect();
                let mode = |tag| if tag % 5 == 0 { Mode::Synchronous } else { Mode::Standard };
                let send = |(words, tag): (&Words, i32)| {
                    begin(&comm, comm.start_send(mode(tag), &words.span, Rank::Of(0), tag).unwrap())
                };
                for request in data.iter().zip(0..).map(send).collect::<Vec<_>>() {
                    end(&comm, request).await.result().unwrap();
                }
                return;
            }
            // The last message can be matched while all before it wait.
            until(|| comm.probe(Rank::Of(1), Some(MESSAGES as i32 - 1)).is_some()).await;
            let mut next = [0; 3];
            for turn in 0..2 * MESSAGES {
                let into = Words::new([0; 60], turn % 2 == 0);
                let status = end(&comm, begin(&comm, comm.start_receive(into.span.clone(), Rank::Any, None)))
                    .await
                    .status;
                let Rank::Of(source) = status.source else { panic!("no source") };
                let number = &mut next[source as usize];
                assert_eq!(status.tag, Some(*number as i32));
                assert!(message(*number).eq(into.read().into_iter().take(status.bytes / 8)));
                *number += 1;
            }
        });
    }
}

#[test]
fn a_message_longer_than_its_buffer_fills_it_and_fails_only_the_receive() {
    for (seed, sent, room) in (0..12).flat_map(|seed| [(seed, 3, 2), (seed, 5000, 100), (seed, 5000, 0)]) {
        simulate(2, 1, seed, async |comm| {
            comm.engine.messaging.borrow_mut().state.peers[1].pushes = seed as u8 / 6;
            let words = Words::new(if comm.rank == 0 { (0..sent).collect() } else { vec![9; room] }, false);
            if comm.rank == 0 {
                let send = comm.start_send(Mode::Standard, &words.span, Rank::Of(1), 0).unwrap();
                return end(&comm, begin(&comm, send)).await.result().unwrap();
            }
            let received =
                end(&comm, begin(&comm, comm.start_receive(words.span.clone(), Rank::Of(0), None))).await;
            assert_eq!(received.error.unwrap().class(), Class::Truncate);
            assert!((0..room as u64).eq(words.read()));
        });
    }
}

#[test]
fn a_pushed_send_waits_for_its_receive_and_takes_nothing_from_short_messages() {
    let mut pushed = 0;
    for seed in 0..40 {
        pushed += simulate(2, 1, seed, async |comm| {
            let (data, other) = (Span::zeroed(20_000), Rank::Of(1 - comm.rank));
            let signal = || comm.exchange((Span::EMPTY, other, 1), (Span::EMPTY, other, Some(1)));
            let peer = || comm.engine.messaging.borrow().state.peers[1];
            if comm.rank == 1 {
                until(|| comm.probe(other, Some(0)).is_some()).await;
                signal().await;
                signal().await;
                end(&comm, begin(&comm, comm.start_receive(data, other, Some(0)))).await.result().unwrap();
                return 0;
            }
            comm.engine.messaging.borrow_mut().state.peers[1].pushes = 1;
            let send = begin(&comm, comm.start_send(Mode::Standard, &data, other, 0).unwrap());
            signal().await;
            assert!(comm.engine.progress_of(send) != Progress::Complete);
            assert!((peer().spent as usize) < data.len());
            signal().await;
            end(&comm, send).await.result().unwrap();
            assert_eq!(peer().pushed, 0);
            1 - peer().pushes
        })[0];
    }
    assert!(pushed > 0);
}

#[test]
fn a_cancelled_send_is_either_received_or_withdrawn_and_never_both() {
    let mut withdrawn = 0;
    for seed in 0..100 {
        let cancelled = simulate(2, 1, seed, async |comm| {
            let (data, other) = (Span::zeroed(seed as usize % 4 * 100), Rank::Of(1 - comm.rank));
            let signal = || comm.exchange((Span::EMPTY, other, 1), (Span::EMPTY, other, Some(1)));
            if comm.rank == 0 {
                comm.engine.messaging.borrow_mut().state.peers[1].pushes = u8::from(seed % 5 < 2);
                let request = begin(&comm, comm.start_send(Mode::Synchronous, &data, other, 0).unwrap());
                comm.engine.cancel(request).unwrap();
                let cancelled = end(&comm, request).await.status.cancelled;
                signal().await;
                return cancelled;
            }
            let early =
                (seed % 3 == 0).then(|| begin(&comm, comm.start_receive(data.clone(), other, Some(0))));
            signal().await;
            let request =
                early.unwrap_or_else(|| begin(&comm, comm.start_receive(data.clone(), other, Some(0))));
            comm.engine.cancel(request).unwrap();
            end(&comm, request).await.status.cancelled
        });
        assert_eq!(cancelled[0], cancelled[1]);
        withdrawn += usize::from(cancelled[0]);
    }
    assert!((1..100).contains(&withdrawn));
}
