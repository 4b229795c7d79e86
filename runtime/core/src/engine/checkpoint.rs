//! The engine's part in a checkpoint. The caller holds the [`Gate`] throughout, so the program's threads are outside
//! MPI or in a wait. Like a helper, it leaves the tasks alone.

use weft_transport::{Fault, Links};

use super::{Engine, Gate};
use crate::Tally;

impl Engine {
    /// Moves what is in flight, and starts nothing new.
    pub fn drain(&self) -> Tally {
        // A sleeper holds the transports' descriptors open.
        Gate::wake_sleepers();
        let mut messaging = self.messaging.borrow_mut();
        messaging.progress();
        messaging.tally()
    }

    /// Comes on every rank, once nothing is in flight.
    pub fn release(&self) {
        let mut messaging = self.messaging.borrow_mut();
        messaging.withdraw_offered_memory();
        while !messaging.links.close() {
            messaging.progress();
            std::thread::yield_now();
        }
        messaging.release_links();
    }

    /// Comes after [`Engine::release`], on every rank.
    pub fn rebuild(&self, rebuild: impl FnOnce(&mut Links) -> Result<(), Fault>) -> Result<(), Fault> {
        rebuild(&mut self.messaging.borrow_mut().links)
    }
}
