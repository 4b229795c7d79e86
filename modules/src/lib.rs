//! Decides which modulefiles, shell hooks and default markers a distribution has, and what each says.
//!
//! Nothing here touches the disk. No page holds the distribution's own location: each finds it from
//! its own path, so the tree can be moved or packaged.
#![forbid(unsafe_code)]

// Data. Each module imports only from its own group and the earlier ones.
mod modulefile;
mod mpi;
mod page;
pub mod quote;

// The languages that modules are written in, and the scripts that stand in for modules.
pub mod format;
pub mod selector;

// The tree, and the steps that turn it into pages.
mod defaults;
mod hidden;
mod hierarchy;
mod join;
mod pages;
mod tree;

pub use format::{FORMATS, Format};
pub use modulefile::{Environment, Modulefile, Value};
pub use mpi::{Base, Layout, Mpi};
pub use page::{Content, Page, base_owner, version_owner};
pub use tree::Tree;
