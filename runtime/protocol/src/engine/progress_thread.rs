//! Progress while the program computes, for windows that peers reach by messages.

use std::thread;
use std::time::Duration;

use super::ProgressEngine;
use crate::gate::Gate;

/// While the program calls MPI it does the polling, and the progress thread only looks in this often.
const NAP: Duration = Duration::from_millis(1);

impl ProgressEngine {
    /// Does the work of a thread that is counted in [`ProgressEngine::progress_threads`]. It moves messages and leaves
    /// the tasks alone, so none of the program's callbacks runs on it.
    pub fn run_progress_thread(&self, is_dismissed: impl Fn() -> bool) {
        let mut is_alone = false;
        while !is_dismissed() {
            let seen = self.events();
            let turn = Gate::turns();
            let is_busy = self.move_messages() != seen;
            if is_busy {
                Gate::wake_sleepers();
            }
            match (is_alone, is_busy) {
                (false, _) => Gate::opened(|| thread::park_timeout(NAP)),
                (true, true) => Gate::opened(|| ()),
                (true, false) => {
                    self.sleep_on_links(seen, None);
                    Gate::wake_sleepers();
                }
            }
            is_alone = Gate::turns() - turn <= 1 && !Gate::is_wanted();
        }
    }

    /// Waits for a progress thread that has been told to end.
    pub fn join_progress_thread(&self, progress_thread: thread::JoinHandle<()>) {
        Gate::wake_sleepers();
        progress_thread.thread().unpark();
        // A panic there ends the process.
        let _ = Gate::opened(|| progress_thread.join());
    }
}
