//! Passes `USR1` and `USR2`, by which schedulers warn a job, to each rank once.
//!
//! A scheduler may signal `mpiexec`, the task that it started on a host, that task's process group, or every
//! process of the job, and often several of these at once. So an agent notes for a moment by which routes a signal
//! comes. It has a process group of its own, as each rank has: what reaches both it and its guard from outside has
//! reached the ranks too.

use std::time::{Duration, Instant};

use crate::signals::{self, WARNINGS};

/// How long the copies of one signal are gathered.
const WINDOW: Duration = Duration::from_millis(500);

/// How often one signal has come by each route.
#[derive(Default, Clone, Copy)]
struct Copies {
    from_head: usize,
    from_guard: usize,
    direct: usize,
}

/// The warnings that have come within the present window.
#[derive(Default)]
pub struct Warnings {
    copies: [Copies; WARNINGS.len()],
    /// When to call [`Warnings::take`].
    pub deadline: Option<Instant>,
}

impl Warnings {
    /// Notes a signal that the head passed on. It returns false for one that is no warning.
    pub fn note_order(&mut self, signal: i32) -> bool {
        let Some(copies) = self.copies_of(signal) else { return false };
        copies.from_head += 1;
        true
    }

    /// Notes a signal that the agent itself received, if it is a warning.
    pub fn note_signal(&mut self, signal: i32) {
        let relayed = WARNINGS.into_iter().find(|&warning| signals::relayed(warning) == signal);
        match (self.copies_of(relayed.unwrap_or(signal)), relayed) {
            (Some(copies), Some(_)) => copies.from_guard += 1,
            (Some(copies), None) => copies.direct += 1,
            (None, _) => {}
        }
    }

    fn copies_of(&mut self, signal: i32) -> Option<&mut Copies> {
        let index = WARNINGS.iter().position(|&warning| warning == signal)?;
        self.deadline.get_or_insert(Instant::now() + WINDOW);
        Some(&mut self.copies[index])
    }

    /// Ends the window, and returns the signals that the ranks have yet to get.
    pub fn take(&mut self) -> impl Iterator<Item = i32> + use<> {
        WARNINGS.into_iter().zip(std::mem::take(self).copies).flat_map(|(signal, copies)| {
            let Copies { from_head, from_guard, direct } = copies;
            let have_it = from_guard > 0 && direct > 0;
            std::iter::repeat_n(signal, if have_it { 0 } else { from_head.max(from_guard).max(direct) })
        })
    }
}
