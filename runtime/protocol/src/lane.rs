/// One of a communicator's separate streams of messages. A context is a communicator's name plus a lane.
#[derive(Debug, Clone, Copy)]
pub enum Lane {
    PointToPoint,
    Collective,
    PersistentCollective,
    /// The lane for making a communicator among only some of the members.
    Creation,
    Partitioned,
    NonblockingCollective,
}

impl Lane {
    /// This is added to the lanes of a communicator that the library keeps for itself.
    pub const PRIVATE: u64 = 8;
    /// Every communicator's name is a multiple of this.
    pub const COUNT: u64 = 16;

    /// Returns the name of the communicator that has this context.
    #[inline(always)]
    pub fn name_of(context: u64) -> u64 {
        context - context % Lane::PRIVATE
    }

    /// Whether `context` is this lane of one of the program's communicators.
    #[inline(always)]
    pub fn has(self, context: u64) -> bool {
        context % Lane::COUNT == self as u64
    }
}
