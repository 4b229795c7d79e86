//! The one encoding of everything that a process publishes about itself.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Fault, Peer};

/// Packs an address, or another plain structure, with `postcard`.
pub fn pack(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("plain structures can be packed")
}

/// Unpacks a value from the start of `bytes`, and leaves them at what follows it.
pub fn take<T: DeserializeOwned>(bytes: &mut &[u8]) -> Option<T> {
    let (value, rest) = postcard::take_from_bytes(bytes).ok()?;
    *bytes = rest;
    Some(value)
}

/// Unpacks a value that fills `bytes`.
pub fn unpack<T: DeserializeOwned>(mut bytes: &[u8]) -> Option<T> {
    take(&mut bytes).filter(|_| bytes.is_empty())
}

/// Unpacks what `peer` has published. Only another release publishes something that cannot be unpacked.
pub fn unpack_from<T: DeserializeOwned>(peer: Peer, bytes: &[u8]) -> Result<T, Fault> {
    unpack(bytes)
        .ok_or_else(|| Fault::new(format!("rank {peer} runs another release of Weft; use one for the job")))
}
