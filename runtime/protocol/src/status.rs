//! How operations end, as the program sees it.

use weft_datatype::{Error, Result, error};

/// Makes the error of an operation on a revoked communicator.
pub fn revoked() -> Error {
    error!(Revoked, "the communicator was revoked")
}

/// A rank, or one of the words that stand in for one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rank {
    Of(u32),
    Any,
    Null,
    Root,
    Undefined,
}

impl From<Option<u32>> for Rank {
    fn from(rank: Option<u32>) -> Rank {
        rank.map_or(Rank::Undefined, Rank::Of)
    }
}

/// The contents of an `MPI_Status`, apart from its error.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Status {
    pub source: Rank,
    /// The tag, or `None` for "any tag".
    pub tag: Option<i32>,
    pub bytes: usize,
    pub cancelled: bool,
}

impl Status {
    pub const EMPTY: Status = Status { source: Rank::Any, tag: None, bytes: 0, cancelled: false };
    pub const FROM_NOBODY: Status = Status { source: Rank::Null, ..Status::EMPTY };
}

/// How an operation ended. It has a status even if it failed.
#[derive(Debug, Clone)]
pub struct Completion {
    pub status: Status,
    pub error: Option<Error>,
}

impl Completion {
    pub const EMPTY: Completion = Completion { status: Status::EMPTY, error: None };

    #[inline]
    pub fn result(self) -> Result<()> {
        self.error.map_or(Ok(()), Err)
    }
}

impl From<Status> for Completion {
    #[inline]
    fn from(status: Status) -> Completion {
        Completion { status, error: None }
    }
}

impl From<Result<()>> for Completion {
    fn from(result: Result<()>) -> Completion {
        Completion { status: Status::EMPTY, error: result.err() }
    }
}
