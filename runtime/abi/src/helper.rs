//! The thread that answers peers' one-sided requests while the program computes. It runs only while a window needs it,
//! and meanwhile every call takes the lock.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;

use weft_core::Gate;
use weft_core::window::Window;
use weft_transport::background;

use crate::lifecycle::{abort, refresh_gate};
use crate::process::engine;

pub struct Helper {
    windows: Cell<usize>,
    /// With the flag that ends it.
    thread: RefCell<Option<(JoinHandle<()>, Arc<AtomicBool>)>>,
}

impl Helper {
    pub const fn new() -> Helper {
        Helper { windows: Cell::new(0), thread: RefCell::new(None) }
    }

    /// Comes after `window` has changed.
    pub fn follow(&self, needed_before: bool, window: Option<&Window>) {
        let needs_now = window.is_some_and(Window::needs_helper);
        self.windows.update(|windows| windows + usize::from(needs_now) - usize::from(needed_before));
        if self.windows.get() == 0 {
            self.dismiss();
        } else if self.thread.borrow().is_none() {
            self.start();
        }
    }

    fn start(&self) {
        Gate::keep();
        engine().helpers.update(|helpers| helpers + 1);
        refresh_gate();
        let flag = Arc::new(AtomicBool::new(false));
        let is_dismissed = flag.clone();
        let thread = background::spawn("weft-windows", move || {
            let _gate = Gate::enter();
            engine().serve(|| is_dismissed.load(Relaxed));
        });
        let thread = thread.unwrap_or_else(|cause| {
            abort(1, format_args!("cannot start the thread that serves windows: {cause}"))
        });
        self.thread.replace(Some((thread, flag)));
    }

    pub fn dismiss(&self) {
        let Some((thread, flag)) = self.thread.take() else { return };
        flag.store(true, Relaxed);
        engine().join_helper(thread);
        engine().helpers.update(|helpers| helpers - 1);
        refresh_gate();
    }
}
