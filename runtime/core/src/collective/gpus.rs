//! Whether any rank has a buffer on a GPU, in which case all must leave shared memory to the others.

use super::shared::Board;
use super::{Blocks, Team};
use crate::op::Reducer;
use crate::{Rank, Span};

/// An argument of a collective.
pub trait Argument {
    fn is_on_gpu(&self) -> bool {
        false
    }

    /// Returns the length of all its blocks, if they are listed.
    #[cfg(test)]
    fn listed_bytes(&self) -> usize {
        0
    }
}

impl Argument for Span {
    fn is_on_gpu(&self) -> bool {
        self.is_on_device()
    }
}

impl Argument for Blocks {
    fn is_on_gpu(&self) -> bool {
        match self {
            Blocks::Even(span, _) => span.is_on_gpu(),
            Blocks::Listed(spans) => spans.iter().any(Span::is_on_gpu),
        }
    }

    #[cfg(test)]
    fn listed_bytes(&self) -> usize {
        if self.is_even() { 0 } else { self.total() }
    }
}

impl<T: Argument> Argument for Option<&T> {
    fn is_on_gpu(&self) -> bool {
        self.is_some_and(T::is_on_gpu)
    }

    #[cfg(test)]
    fn listed_bytes(&self) -> usize {
        self.map_or(0, T::listed_bytes)
    }
}

impl Argument for (u32, &Span) {
    fn is_on_gpu(&self) -> bool {
        self.1.is_on_gpu()
    }
}

impl Argument for u32 {}
impl Argument for bool {}
impl Argument for [usize] {}
impl Argument for [Vec<Rank>; 2] {}
impl Argument for Reducer {}

/// Returns whether any rank of a team that has the boards says `true`.
pub async fn any_on_gpu(team: Team<'_>, mut is_on_gpu: bool) -> bool {
    let board = Board::new(team, |_| 1);
    let others = (1..team.size).map(|distance| team.before(team.rank, distance));
    board.post(board.draft(0, 0).await, is_on_gpu.into(), others.clone());
    for other in others {
        is_on_gpu |= board.read(other, 0).await.label != 0;
    }
    board.finish().await;
    is_on_gpu
}
