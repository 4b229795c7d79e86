//! The unsafe edge: users' buffers and scratch memory, on the host or a GPU, behind [`Span`].

mod backing;
mod copy;
mod device;
mod lend;
mod scratch;
mod span;
mod vector;
mod window;

pub use device::{Device, DeviceMemory, Place, Reader, Writer};
pub use scratch::ScratchPool;
pub use span::Span;
pub use vector::with_widest_vectors;
pub use window::Atomic;
