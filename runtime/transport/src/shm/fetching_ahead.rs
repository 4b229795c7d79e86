//! Whether to fetch a neighbour's lines before they are needed.
//!
//! It pays where the last cache is a mesh, whose lines take long to come. Where a few cores share a small one, a bounce
//! buffer takes from a half to four fifths of the time of warmed lines, and a reduction that fetches ahead takes a tenth
//! longer.

use std::sync::LazyLock;

use weft_settings::SHM_FETCH_AHEAD;
use weft_topology::{Sysfs, allowed_processors};

/// The largest last cache that is built without a mesh.
const LARGEST_NEAR_CACHE: usize = 96 << 20;

pub static FETCHING_AHEAD_PAYS: LazyLock<bool> = LazyLock::new(|| match SHM_FETCH_AHEAD.text().as_deref() {
    Ok("on") => true,
    Ok("off") => false,
    _ => {
        let cache = allowed_processors().first().and_then(|first| Sysfs::here().last_cache_bytes(*first));
        cache > Some(LARGEST_NEAR_CACHE)
    }
});
