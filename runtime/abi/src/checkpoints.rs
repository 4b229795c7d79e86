//! The progress thread by which a rank takes part in checkpoints, whether it computes or waits. Only a job that has a
//! folder for them has it, and then every call takes the lock.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use weft_core::{Gate, Tally};
use weft_job::checkpoint::{Line, Order, Word};
use weft_job::{Context, Fault, background};
use weft_settings::CHECKPOINT_DIR;

use crate::global::Global;
use crate::gpu;
use crate::process::{engine, job};

/// How long a busy rank drains its messages before it reports its counts.
const ROUND: Duration = Duration::from_millis(20);
/// How long a rank waits for the next order before it drains again.
const PAUSE: Duration = Duration::from_micros(100);

struct State {
    thread: RefCell<Option<(JoinHandle<()>, Arc<Line>)>>,
    /// The order that ended the first checkpoint since the program asked.
    outcome: Cell<Option<Order>>,
}

// SAFETY: the thread takes the lock before it uses this.
static STATE: Global<State> =
    unsafe { Global::new(State { thread: RefCell::new(None), outcome: Cell::new(None) }) };

/// Starts the thread, if the launcher takes checkpoints of this job.
pub fn start() -> Result<(), Fault> {
    let Some(line) = job().launcher().take_checkpoint_line().map(Arc::new) else {
        if job().rank == 0 && job().launcher().parent_port().is_none() && !CHECKPOINT_DIR.text()?.is_empty() {
            job().say(
                "WEFT_CHECKPOINT_DIR has no effect here; it must be set for Weft's mpiexec, \
                     and this must be the rank's first MPI program",
            );
        }
        return Ok(());
    };
    let listened = line.clone();
    let thread = background::spawn("weft-checkpoint", move || listen(&listened));
    STATE.thread.replace(Some((thread.cannot("start the thread that takes checkpoints")?, line)));
    engine().progress_threads.update(|threads| threads + 1);
    Ok(())
}

/// Whether the launcher takes checkpoints of this job.
pub fn are_taken() -> bool {
    STATE.thread.borrow().is_some()
}

/// Ends the thread. This comes before the ranks close their transports, which they could not do while a checkpoint held
/// some of them.
pub fn stop() {
    let Some((thread, line)) = STATE.thread.take() else { return };
    line.hang_up();
    engine().join_progress_thread(thread);
    engine().progress_threads.update(|threads| threads - 1);
}

/// Has the job checkpointed, and returns the order that ended it.
pub fn ask() -> Order {
    let Some(line) = STATE.thread.borrow().as_ref().map(|(_, line)| line.clone()) else {
        return Order::ResumeUnsaved;
    };
    STATE.outcome.set(None);
    line.say(&Word::Asks);
    engine().wait_until(|| STATE.outcome.take())
}

fn listen(line: &Line) {
    while let Some(order) = line.next_order() {
        let _gate = Gate::enter();
        crate::abort::block_if_aborting();
        if STATE.thread.borrow().is_some() {
            let outcome = take_part(line, order).unwrap_or_else(|fault| job().fail(fault));
            STATE.outcome.update(|first| first.or(Some(outcome)));
            engine().note_event();
        }
    }
}

/// Follows the launcher's orders for one checkpoint, and returns the one that lets the rank go on.
fn take_part(line: &Line, mut order: Order) -> Result<Order, Fault> {
    let next = || line.next_order().ok_or_else(|| Fault::new("the launcher has gone, so the job ends"));
    while order == Order::Count {
        line.say(&obstacle().map_or_else(count, |what| Word::Refused(what.into())));
        while !line.has_news_within(PAUSE) {
            engine().drain();
        }
        order = next()?;
    }
    if order == Order::Release {
        engine().release();
        line.say(&Word::Released { pid: std::process::id() as i32 });
        order = next()?;
        if order == Order::ResumeRestarted {
            job().note_restart();
        }
        job().launcher().resume()?;
        engine().rebuild(|links| links.rebuild(job(), &gpu::variant()))?;
    }
    Ok(order)
}

/// Names whatever in this rank a checkpoint cannot save.
fn obstacle() -> Option<&'static str> {
    if gpu::is_in_use() {
        Some("a live GPU context")
    } else if job().launcher().is_in_barrier() {
        Some("an MPI_Init that waits for other ranks")
    } else {
        engine().has_met_other_worlds().then_some("a port or a connection for dynamic processes")
    }
}

/// Drains messages for at most one round, and returns the counts to report.
fn count() -> Word {
    let began = Instant::now();
    loop {
        let Tally { sent, received, is_idle } = engine().drain();
        if is_idle || began.elapsed() >= ROUND {
            return Word::Counted { sent, received, is_idle };
        }
        std::thread::yield_now();
    }
}
