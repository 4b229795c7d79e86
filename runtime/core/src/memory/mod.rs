//! The core's unsafe edge: users' buffers and scratch memory, behind [`Span`].

mod copy;
mod lend;
mod scratch;
mod span;
mod vector;

pub use scratch::ScratchPool;
pub use span::Span;
pub use vector::with_widest_vectors;
