//! What allows access to one target.

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Grant {
    #[default]
    None,
    /// A thread is waiting for its lock.
    Requested,
    /// The target has posted, or the program has promised that no lock conflicts.
    Assured,
    Shared,
    /// A shared lock that was taken in the middle of `MPI_Win_lock_all`'s epoch.
    Late,
    Exclusive,
}
