//! The wrapper compiler: what an installer writes for it, and how it turns a user's arguments into a
//! compiler's.
#![forbid(unsafe_code)]

mod arguments;
mod compiler;
mod config;
mod error;
mod flags;
mod implicit;
mod installation;
mod intent;
mod invocation;
mod javac;
mod names;
mod nesting;
mod nvcc;
mod pkg_config;
mod query;
pub mod quoting;
mod response_file;

pub use arguments::Arguments;
pub use config::{CONFIG_PATH, Config, ConfigError, Rpath};
pub use error::Error;
pub use intent::{Intent, Needs};
pub use invocation::run;
pub use names::{Abi, Language, WRAPPERS, Wrapper};
pub use pkg_config::{ALIAS_PREFIX, PkgConfigFile};
