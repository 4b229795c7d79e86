//! Who is woken by what, counted in polls.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;

use weft_datatype::{Class, Span};
use weft_simulator::{Process, until};

use crate::{Completion, Envelope, Pattern, ProgressEngine, Signal, TaskResult};

const IDLE: i32 = 1000;

struct Rank(Rc<ProgressEngine>);

impl Process for Rank {
    fn progress(&self) -> u64 {
        self.0.progress()
    }
}

fn alone(program: impl AsyncFn(&Rc<ProgressEngine>)) {
    let start = |links| Rank(Rc::new(ProgressEngine::new(links).unwrap()));
    weft_simulator::simulate(1, 0, start, async |rank| program(&rank.0).await);
}

/// Wraps `future` so that each poll of it is counted.
fn counted<F: Future>(polls: &Rc<Cell<i32>>, future: F) -> impl Future<Output = F::Output> {
    let polls = polls.clone();
    async move {
        let mut future = pin!(future);
        poll_fn(|context| {
            polls.update(|count| count + 1);
            future.as_mut().poll(context)
        })
        .await
    }
}

fn spawn_receive(
    engine: &Rc<ProgressEngine>,
    context: u64,
    tag: i32,
    polls: &Rc<Cell<i32>>,
) -> Rc<TaskResult> {
    let transfer = engine.messaging.borrow_mut().receive(Pattern::new(context, None, Some(tag)), Span::EMPTY);
    let owner = engine.clone();
    let polls = polls.clone();
    engine.spawn_on(context, async move {
        counted(&polls, async { owner.pending(Some(transfer)).await.completion() }).await
    })
}

async fn send_to_self(engine: &ProgressEngine, context: u64, tag: i32) {
    let sent =
        engine.messaging.borrow_mut().send(0, Envelope { context, source: 0, tag }, &Span::EMPTY, false);
    engine.pending(sent).await;
}

#[test]
fn a_message_wakes_only_the_task_that_waits_for_it() {
    alone(async |engine| {
        let polls = Rc::default();
        let tasks = Vec::from_iter((0..IDLE).map(|tag| spawn_receive(engine, 0, tag, &polls)));
        for (tag, task) in (0..IDLE).zip(&tasks).rev() {
            assert!(!task.is_done());
            send_to_self(engine, 0, tag).await;
            task.ended.until(|| task.is_done()).await;
        }
        assert_eq!(polls.get(), 2 * IDLE);
    });
}

#[test]
fn a_revocation_ends_the_tasks_of_its_communicator_and_no_others() {
    alone(async |engine| {
        let [revoked, other] = [16, 32].map(|context| spawn_receive(engine, context, 0, &Rc::default()));
        engine.messaging.borrow_mut().revoke(16, &[], false);
        revoked.ended.until(|| revoked.is_done()).await;
        assert_eq!(revoked.completion().unwrap().error.unwrap().class(), Class::Revoked);
        send_to_self(engine, 32, 0).await;
        other.ended.until(|| other.is_done()).await;
        other.completion().unwrap().result().unwrap();
    });
}

#[test]
fn after_the_first_revocation_each_wakes_only_its_own_tasks() {
    alone(async |engine| {
        let polls = Rc::default();
        let contexts = || (1..=IDLE as u64).map(|comm| 16 * comm);
        let tasks = Vec::from_iter(contexts().map(|context| spawn_receive(engine, context, 0, &polls)));
        for (context, task) in contexts().zip(&tasks) {
            engine.messaging.borrow_mut().revoke(context, &[], false);
            task.ended.until(|| task.is_done()).await;
        }
        assert!(polls.get() <= 3 * IDLE);
    });
}

#[test]
fn a_turn_polls_only_a_few_of_many_watchers_and_each_gets_its_turn() {
    alone(async |engine| {
        let polls = Rc::<Cell<i32>>::default();
        let has_changed = Rc::new(Cell::new(false));
        let watch = |_| {
            let (owner, polls, has_changed) = (engine.clone(), polls.clone(), has_changed.clone());
            engine.spawn(async move {
                counted(&polls, owner.watching(|| has_changed.get().then_some(Completion::EMPTY))).await
            })
        };
        let tasks = Vec::from_iter((0..IDLE).map(watch));
        polls.set(0);
        engine.progress();
        assert!((1..10).contains(&polls.get()));
        has_changed.set(true);
        until(|| tasks.iter().all(|task| task.is_done())).await;
    });
}

#[test]
fn a_task_may_wait_inside_its_poll_for_another_that_was_woken_with_it() {
    alone(async |engine| {
        let start = Rc::new((Signal::default(), Cell::new(false)));
        let has_second_run = Rc::new(Cell::new(false));
        let [first, second] = [true, false].map(|is_first| {
            let (owner, start, has_second_run) = (engine.clone(), start.clone(), has_second_run.clone());
            engine.spawn(async move {
                start.0.until(|| start.1.get()).await;
                if is_first {
                    // This stands for a callback that makes a blocking call.
                    owner.progress();
                    assert!(has_second_run.get());
                }
                has_second_run.set(true);
                Completion::EMPTY
            })
        });
        start.1.set(true);
        engine.notify(&start.0);
        engine.progress();
        assert!(first.is_done() && second.is_done());
    });
}
