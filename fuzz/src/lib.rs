//! What the targets share.

mod memory;

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, symlink};
use std::sync::LazyLock;

use rustix::fs::{MemfdFlags, memfd_create};

pub use memory::within_memory;

/// The name of the one file in the current folder.
pub const FILE: &str = "f";

/// Gives [`FILE`] these bytes, in a folder of this process's own, which becomes the current one.
pub fn write_file(bytes: &[u8]) {
    static OPEN: LazyLock<File> = LazyLock::new(|| {
        std::env::set_current_dir(tempfile::tempdir().unwrap().keep()).unwrap();
        // On a disk, rewriting it would take most of the time.
        let file = memfd_create(FILE, MemfdFlags::empty()).unwrap();
        symlink(format!("/proc/self/fd/{}", file.as_raw_fd()), FILE).unwrap();
        file.into()
    });
    OPEN.write_all_at(bytes, 0).unwrap();
    OPEN.set_len(bytes.len() as u64).unwrap();
}

/// An error quotes only an excerpt of its input.
pub fn assert_brief(error: &impl ToString) {
    let message = error.to_string();
    assert!(message.len() < 1000, "{message}");
}
