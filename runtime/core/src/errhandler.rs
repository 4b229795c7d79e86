//! What happens when a call fails.

use crate::HandleIndex;

/// An `MPI_Errhandler`.
pub struct Errhandler {
    pub handle: HandleIndex,
    pub action: Action,
}

pub enum Action {
    Abort,
    Return,
    /// The user's function, which gets the index of the object's handle and the error code. As in MPICH, it may
    /// change the code that the call returns.
    Call(Owner, Box<dyn Fn(Option<u32>, i32) -> i32>),
}

/// The kind of object that a user's handler was written for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    Comm,
    File,
    Session,
    Window,
}

impl Errhandler {
    pub fn new(action: Action) -> Errhandler {
        Errhandler { handle: HandleIndex::default(), action }
    }

    /// Whether it may be set on that kind of object.
    pub fn suits(&self, wanted: Owner) -> bool {
        !matches!(self.action, Action::Call(owner, _) if owner != wanted)
    }
}
