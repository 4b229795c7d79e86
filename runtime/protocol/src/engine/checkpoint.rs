//! The engine's part in a checkpoint. The caller holds the [`Gate`] throughout, so the program's threads are outside
//! MPI or in a wait. Like a progress thread, it leaves the tasks alone.

use weft_transport::{Fault, Links};

use super::ProgressEngine;
use crate::gate::Gate;
use crate::messaging::Tally;

impl ProgressEngine {
    /// Moves what is in flight, and starts nothing new.
    pub fn drain(&self) -> Tally {
        // A sleeper holds the transports' descriptors open.
        Gate::wake_sleepers();
        let mut messaging = self.messaging.borrow_mut();
        messaging.progress();
        messaging.tally()
    }

    /// Gives up the transports. Every rank calls it, once nothing is in flight.
    pub fn release(&self) {
        let mut messaging = self.messaging.borrow_mut();
        messaging.withdraw_exposed_memory();
        while !messaging.links.close() {
            messaging.progress();
            std::thread::yield_now();
        }
        messaging.release_links();
    }

    /// Has `rebuild` open new transports. Every rank calls it, after [`ProgressEngine::release`].
    pub fn rebuild(&self, rebuild: impl FnOnce(&mut Links) -> Result<(), Fault>) -> Result<(), Fault> {
        rebuild(&mut self.messaging.borrow_mut().links)
    }
}
