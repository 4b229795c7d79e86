//! Two ranks whose turns each test deals out itself, so that either can be away.

use std::cell::RefCell;
use std::rc::Rc;
use std::task::Waker;

use weft_datatype::datatype::Datatype;
use weft_datatype::op::{Builtin, Function, Op, Reducer, Side};
use weft_datatype::{Class, Span};
use weft_simulator::{Process, Words, simulate_host};

use crate::transfer::Stage;
use crate::{Envelope, Messaging, Outcome, Pattern};

const WORDS: u64 = 9000;

fn pattern() -> Pattern {
    Pattern::new(0, Some(0), None)
}

struct Nobody;

impl Process for Nobody {
    fn progress(&self) -> u64 {
        0
    }
}

/// Returns a sender and a receiver.
fn pair(seed: u64) -> (Messaging, Messaging) {
    let ranks = RefCell::new(Vec::new());
    let start = |links| {
        ranks.borrow_mut().push(Messaging::new(links, 1 << 20, Waker::noop().clone()));
        Nobody
    };
    simulate_host(2, seed, start, async |_| ());
    let mut ranks = ranks.into_inner();
    (ranks.remove(0), ranks.remove(0))
}

fn turn_until(rank: &mut Messaging, holds: impl Fn(&Messaging) -> bool) {
    for _ in 0..100_000 {
        if holds(rank) {
            return;
        }
        rank.progress();
    }
    panic!("the rank waits for the other");
}

/// Starts a send, and has the receiver ask for its pieces.
fn clear(sender: &mut Messaging, receiver: &mut Messaging, data: &Span, receive: u32) -> u32 {
    let send = sender.send(1, Envelope { context: 0, source: 0, tag: 0 }, data, false).unwrap();
    turn_until(sender, |it| !it.has_pending());
    turn_until(receiver, |it| matches!(it.state.transfers[receive].stage, Stage::ReceivingData { .. }));
    send
}

/// Has the sender commit some pieces, or all.
fn send_pieces(sender: &mut Messaging, send: u32, pieces: u64) {
    for _ in 0..pieces {
        if sender.outcome(send).is_none() {
            sender.links.poll(&mut sender.state);
            sender.take_turn();
        }
    }
}

fn finish(rank: &mut Messaging, transfer: u32) -> Outcome {
    turn_until(rank, |it| it.outcome(transfer).is_some());
    rank.collect(transfer, Waker::noop()).unwrap()
}

/// Looks twice, with no poll between.
fn lose_patience(receiver: &mut Messaging) {
    receiver.rescue_silent();
    receiver.rescue_silent();
}

#[test]
fn a_receive_ends_without_its_sender_and_late_pieces_reach_no_later_receive() {
    for seed in 0..90 {
        let (sender, receiver) = &mut pair(seed);
        // Each round has the numbers of the one before.
        for round in 0..3 {
            let room = if seed % 5 == 0 { WORDS - 7 } else { WORDS };
            let data = Words::new(round..round + WORDS, false);
            let into = Words::new(vec![0; room as usize], seed % 2 == 0);
            let receive = receiver.receive(pattern(), into.span.clone());
            let send = clear(sender, receiver, &data.span, receive);
            send_pieces(sender, send, seed / 3 % 3);
            receiver.progress();
            receiver.progress();
            lose_patience(receiver);
            let error = finish(receiver, receive).completion().error;
            assert_eq!(error.map(|it| it.class()), (room < WORDS).then_some(Class::Truncate));
            assert!((round..round + room).eq(into.read()));

            // Some more pieces cross the Stop.
            into.span.write(0, &vec![0; into.span.len()]);
            sender.take_turn();
            finish(sender, send).completion().result().unwrap();
            turn_until(sender, |it| !it.has_pending());
            (0..20).for_each(|_| receiver.progress());
            assert!(into.read().iter().all(|word| *word == 0));
        }
    }
}

#[test]
fn a_buffer_that_its_sender_has_finished_with_is_not_believed() {
    for seed in 0..30 {
        let (sender, receiver) = &mut pair(seed);
        let (data, into) = (Words::new(0..WORDS, false), Words::new(vec![0; WORDS as usize], seed % 2 == 0));
        let receive = receiver.receive(pattern(), into.span.clone());
        let send = clear(sender, receiver, &data.span, receive);
        finish(sender, send);
        data.span.write(0, &vec![0xff; data.span.len()]);
        lose_patience(receiver);
        assert!(receiver.outcome(receive).is_some());
        assert!((0..WORDS).eq(into.read()));
    }
}

#[test]
fn a_stop_that_comes_after_its_send_has_ended_leaves_the_next_send_alone() {
    for seed in 0..30 {
        let (sender, receiver) = &mut pair(seed);
        let [first, second] = [0, 1].map(|start| Words::new(start..start + WORDS, false));
        let into = Words::new(vec![0; WORDS as usize], false);
        let receive = receiver.receive(pattern(), into.span.clone());
        let send = clear(sender, receiver, &first.span, receive);
        turn_until_cleared(sender, send);
        lose_patience(receiver);
        finish(receiver, receive);
        while sender.collect(send, Waker::noop()).is_none() {
            sender.take_turn();
        }

        let receive = receiver.receive(pattern(), into.span.clone());
        assert_eq!(clear(sender, receiver, &second.span, receive), send);
        finish(sender, send);
        finish(receiver, receive);
        assert_eq!(into.read(), second.read());
    }
}

fn turn_until_cleared(sender: &mut Messaging, send: u32) {
    while !matches!(sender.state.transfers[send].stage, Stage::SendingData { .. }) {
        sender.links.poll(&mut sender.state);
    }
}

#[test]
fn a_rescued_fold_reduces_each_word_once() {
    let word = Datatype::named("MPI_UINT64_T").unwrap();
    let sum = Reducer::new(&Op::new(Function::Builtin(Builtin::Sum)), &word).unwrap();
    for seed in 0..36 {
        let (sender, receiver) = &mut pair(seed);
        let [data, own, output] = [(); 3].map(|()| Words::new(0..WORDS, false));
        let fold = Rc::new(sum.fold(&own.span, Side::Left, &output.span).unwrap());
        let receive = receiver.receive_folding(pattern(), fold.clone());
        let send = clear(sender, receiver, &data.span, receive);
        // Some pieces come before the read, and others after it.
        send_pieces(sender, send, seed / 3 % 3);
        receiver.progress();
        send_pieces(sender, send, [0, 1, 2, 10_000][seed as usize / 9]);
        lose_patience(receiver);
        finish(receiver, receive);
        fold.finish();
        assert!((0..WORDS).map(|word| 2 * word).eq(output.read()));
    }
}

#[test]
fn a_send_that_begins_amid_the_pieces_of_another_is_announced_at_once() {
    let mut announced = 0;
    for seed in (0..30).step_by(3) {
        let (sender, receiver) = &mut pair(seed);
        let (data, into) = (Words::new(0..WORDS, false), Span::zeroed(8 * WORDS as usize));
        let receive = receiver.receive(pattern(), into);
        let first = clear(sender, receiver, &data.span, receive);
        send_pieces(sender, first, 5);
        let second = sender.send(1, Envelope { context: 0, source: 0, tag: 1 }, &data.span, false).unwrap();
        // The link may happen to be full.
        announced += usize::from(matches!(sender.state.transfers[second].stage, Stage::Unmatched { .. }));
    }
    assert!(announced > 5);
}

#[test]
fn a_sender_that_keeps_sending_is_left_to_finish() {
    let (sender, receiver) = &mut pair(0);
    let (data, into) = (Words::new(0..WORDS, false), Span::zeroed(8 * WORDS as usize));
    let receive = receiver.receive(pattern(), into);
    let send = clear(sender, receiver, &data.span, receive);
    for _ in 0..10 {
        send_pieces(sender, send, 20);
        receiver.progress();
        receiver.rescue_silent();
    }
    assert!(matches!(receiver.state.transfers[receive].stage, Stage::ReceivingData { .. }));
}
