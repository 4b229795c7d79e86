//! The hash that tells whether a variant or a library must be built again.
//!
//! A build is given its job, and the hash is that of the whole job, serialised. So a field that is added to
//! [`Job`](super::Job), or to anything in it, is an input unless it is marked `#[serde(skip)]`.

use std::sync::Arc;

use serde::{Serialize, Serializer};

use super::library::LibraryJob;
use crate::error::{Context, Result};
use crate::files;
use crate::manifest::Variant;

/// Returns the hash of the `job` that builds `name`. It fails for a path that is not in UTF-8, as the manifest would.
pub fn hash(name: &str, job: &impl Serialize) -> Result<String> {
    let inputs = serde_json::to_vec(job).context(|| format!("cannot record the inputs of {name}"))?;
    Ok(files::sha256(inputs))
}

/// Serialises a variant's record without its description and site defaults, which change only generated files.
pub fn without_module_text<S: Serializer>(
    variant: &Variant,
    serializer: S,
) -> std::result::Result<S::Ok, S::Error> {
    Variant { description: String::new(), env: Default::default(), ..variant.clone() }.serialize(serializer)
}

/// Serialises libraries as their hashes, each of which covers all that its library is built on.
pub fn by_hash<S: Serializer>(
    libraries: &[Arc<LibraryJob>],
    serializer: S,
) -> std::result::Result<S::Ok, S::Error> {
    serializer.collect_seq(libraries.iter().map(|library| &library.inputs))
}
