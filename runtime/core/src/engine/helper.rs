//! Progress while the program computes, for windows that peers reach by messages.

use std::thread;
use std::time::Duration;

use super::{Engine, Gate};

/// While the program calls MPI it does the polling, and the helper only looks in this often.
const NAP: Duration = Duration::from_millis(1);

impl Engine {
    /// The work of a thread that is counted in [`Engine::helpers`]. It moves messages and leaves the tasks alone, so
    /// none of the program's callbacks runs on it.
    pub fn serve(&self, is_dismissed: impl Fn() -> bool) {
        let progress = || {
            let mut messaging = self.messaging.borrow_mut();
            messaging.progress();
            messaging.events()
        };
        let mut is_alone = false;
        while !is_dismissed() {
            let (seen, turn) = (self.events(), Gate::turns());
            let is_busy = progress() != seen;
            if is_busy {
                Gate::wake_sleepers();
            }
            match (is_alone, is_busy) {
                (false, _) => Gate::opened(|| thread::park_timeout(NAP)),
                (true, true) => Gate::opened(|| ()),
                (true, false) => {
                    self.sleep_after(progress, seen, None);
                    Gate::wake_sleepers();
                }
            }
            is_alone = Gate::turns() - turn <= 1 && !Gate::is_wanted();
        }
    }

    /// Waits for a helper that has been told to end.
    pub fn join_helper(&self, helper: thread::JoinHandle<()>) {
        Gate::wake_sleepers();
        helper.thread().unpark();
        // A panic there ends the process.
        let _ = Gate::opened(|| helper.join());
    }
}
