//! What PMI-1 and PMIx have in common, as the client uses them.

use std::any::Any;
use std::os::fd::BorrowedFd;

use crate::{Presence, Result};

/// What a launcher tells a rank at the start.
pub struct World {
    /// The job's name, which is empty when there is no launcher.
    pub name: String,
    pub parent_port: Option<Vec<u8>>,
    pub rank: u32,
    pub size: u32,
    pub app_number: Option<u32>,
    pub universe_size: u32,
    /// The host of each rank; empty if the launcher does not say.
    pub hosts: Vec<u32>,
}

/// One protocol for talking to a launcher. Its keys are short words.
pub(crate) trait Backend: Any + Send {
    fn put(&mut self, key: &str, value: &[u8]) -> Result<()>;
    fn get(&mut self, rank: u32, key: &str) -> Result<Option<Vec<u8>>>;
    fn barrier(&mut self) -> Result<()>;
    /// This and the next method are the same barrier, in two steps that never wait.
    fn enter_barrier(&mut self) -> Result<()>;
    fn has_left_barrier(&mut self) -> Result<bool>;
    /// Publishes what was put, without a barrier. It returns `false`, with nothing done, if only a barrier can.
    fn commit(&mut self, round: u32) -> Result<bool>;
    /// Says whether `rank` has committed in this round. It never waits.
    fn find(&mut self, rank: u32, round: u32) -> Result<Presence>;
    /// Does what [`crate::Client::end_world`] says.
    fn end_world(&mut self, _has_sessions: bool) -> Result<()> {
        Ok(())
    }
    /// Returns a descriptor that hangs up when the launcher dies, if the protocol has one.
    fn lifeline(&self) -> Option<BorrowedFd<'_>>;
    fn abort(&mut self, status: i32);
    fn finalize(&mut self) -> Result<()>;
}
