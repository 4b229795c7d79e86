//! Intercommunicators between groups whose leaders have met through a port or a socket.

use std::rc::Rc;

use weft_protocol::Lane;

use crate::collective::Call;
use crate::comm::Comm;
use crate::{Class, Meeting, Result};

impl Comm {
    /// Makes an intercommunicator with the group of whichever leader `find` gives the root. If that fails, the
    /// other members get an error of `class`.
    pub fn meet(&self, root: u32, class: Class, find: impl FnOnce() -> Result<Meeting>) -> Result<Rc<Comm>> {
        let engine = &self.engine;
        let found = (self.rank == root).then(find);
        let remote_world = found.iter().flatten().find_map(|meeting| engine.connections.world(meeting.other));
        let _tie = remote_world.map(|world| engine.connections.tie(world));
        let bridge = |Meeting { other, name }| (Call::new(engine, name | Lane::Creation as u64, 0), other);
        self.join_by(root, found.map(|found| found.map(bridge)), class)
    }

    /// Gives every member the root's list.
    pub fn share(&self, root: u32, list: Vec<u64>) -> Vec<u64> {
        self.together(async |call| self.team(call).share_list(root, list).await)
    }
}
