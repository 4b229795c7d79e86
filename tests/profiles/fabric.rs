//! The pass-through libfabric, over the real tcp provider on loopback. providers.h has the profiles and their sources.
//!
//! | Variable | Plays |
//! |---|---|
//! | `PLAY_PROFILE` | a list of `efa-direct`, `efa`, `cxi` and `psm3`, which are offered before tcp |
//! | `PLAY_BROKEN` | a list of domains that do not open |
//! | `PLAY_NO_PEER_TO_PEER=1` | an adapter that cannot reach a GPU |
//!
//! The places are `endpoint`, `mr_reg`, `cq_read`, `receive` and `completion` (of anything else), whose code is
//! libfabric's; `busy`, which refuses a send for now; and `garble`, which empties a message without a word.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use super::{compile, system_library};

/// Returns the folder that holds the library.
pub fn folder() -> &'static Path {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("played-libfabric");
        fs::create_dir_all(&folder).unwrap();
        // Another run of the tests may be loading it.
        let draft = folder.join(format!("draft-{}", std::process::id()));
        compile("fabric.c", &draft, &system_library("libfabric.so.1"), &[]);
        fs::rename(draft, folder.join("libfabric.so.1")).unwrap();
        folder
    });
    &FOLDER
}
