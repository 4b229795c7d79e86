//! The progress thread that answers peers' one-sided requests while the program computes. It runs only while a window
//! needs it, and meanwhile every call takes the lock.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;

use weft_core::Gate;
use weft_core::window::Window;
use weft_job::background;

use crate::abort::end_job;
use crate::gate;
use crate::global::Global;
use crate::process::engine;

struct State {
    /// The number of windows that need the thread.
    windows: Cell<usize>,
    /// The running thread, with the flag that ends it.
    thread: RefCell<Option<(JoinHandle<()>, Arc<AtomicBool>)>>,
}

// SAFETY: only calls on windows and the end of MPI use it.
static STATE: Global<State> =
    unsafe { Global::new(State { windows: Cell::new(0), thread: RefCell::new(None) }) };

/// Starts or stops the thread, as needed, after a window has changed. `None` is a window that has been freed.
pub fn follow(needed_before: bool, window: Option<&Window>) {
    let needs_now = window.is_some_and(Window::needs_progress_thread);
    STATE.windows.update(|windows| windows + usize::from(needs_now) - usize::from(needed_before));
    if STATE.windows.get() == 0 {
        stop();
    } else if STATE.thread.borrow().is_none() {
        start();
    }
}

fn start() {
    Gate::keep();
    engine().progress_threads.update(|threads| threads + 1);
    gate::refresh();
    let flag = Arc::new(AtomicBool::new(false));
    let must_stop = flag.clone();
    let thread = background::spawn("weft-windows", move || {
        let _gate = Gate::enter();
        engine().run_progress_thread(|| must_stop.load(Relaxed));
    });
    let thread = thread.unwrap_or_else(|cause| {
        end_job(1, format_args!("cannot start the thread that serves windows: {cause}"))
    });
    STATE.thread.replace(Some((thread, flag)));
}

/// Ends the thread if it is running, and waits for it.
pub fn stop() {
    let Some((thread, flag)) = STATE.thread.take() else { return };
    flag.store(true, Relaxed);
    engine().join_progress_thread(thread);
    engine().progress_threads.update(|threads| threads - 1);
    gate::refresh();
}
