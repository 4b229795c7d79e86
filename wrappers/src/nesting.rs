//! Tells a loop back into the wrapper from a tool that calls a wrapper on the way to the compiler.

use std::env;
use std::ffi::OsString;
use std::hash::{DefaultHasher, Hash, Hasher};

/// Holds a hash of each compiler that the wrappers above this one have started.
pub const VARIABLE: &str = "_WEFT_WRAPPER_CHAIN";
/// How often one compiler may be in a chain. A tool may call the wrapper once more, with a mark of its own that sends
/// it on to the real compiler.
const MOST_STARTS_OF_ONE: usize = 2;
/// Ends a loop whose compiler is spelled differently each time round.
const LONGEST_CHAIN: usize = 8;

/// Returns the variable's value for `compiler`, or `None` if to start it would be to go round a loop.
pub fn extended_by(compiler: &[OsString]) -> Option<String> {
    let mut hasher = DefaultHasher::new();
    compiler.hash(&mut hasher);
    let hash = format!("{:x}", hasher.finish());
    let above = env::var(VARIABLE).unwrap_or_default();
    let mut chain: Vec<&str> = above.split_whitespace().collect();
    chain.push(&hash);
    let starts = chain.iter().filter(|started| **started == hash).count();
    (starts <= MOST_STARTS_OF_ONE && chain.len() <= LONGEST_CHAIN).then(|| chain.join(" "))
}
