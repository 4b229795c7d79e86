//! One function for each kind of input in the API table. It checks the raw argument and gives a safe value.

mod buffers;
mod callbacks;
mod dynamic;
mod files;
mod numbers;
mod objects;
mod tools;
mod windows;

pub use buffers::*;
pub use callbacks::*;
pub use dynamic::*;
pub use files::*;
pub use numbers::*;
pub use objects::*;
pub use tools::*;
pub use windows::*;
