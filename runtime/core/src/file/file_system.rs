//! The kinds of file system, by `statfs`'s numbers, and what each does with a host's writes: see docs/io.md.

use std::path::Path;

/// What a rank must do for other hosts to see its writes, and to see theirs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Consistency {
    /// A read sees every write that has returned.
    Coherent,
    /// A host sends exactly the bytes that were written, at the latest when a descriptor closes, and checks its cache
    /// when one opens.
    CloseToOpen,
    /// Beyond that, a host may widen a cached write to a whole page, over other hosts' bytes. Linux's NFS client does,
    /// unless the write is synchronous.
    WholePages,
}

const LUSTRE: u32 = 0x0bd0_0bd0;
const COHERENT: [u32; 14] = [
    0xef53,      // ext2, ext3, ext4
    0x5846_5342, // XFS
    0x9123_683e, // Btrfs
    0x2fc1_2fc1, // ZFS
    0xf2f5_2010, // F2FS
    0x0102_1994, // tmpfs
    0x8584_58f6, // ramfs
    0x794c_7630, // overlayfs
    0x4750_4653, // GPFS
    0x00c3_6400, // CephFS
    0x0116_1970, // GFS2
    0x7461_636f, // OCFS2
    0x1803_1977, // WEKA
    LUSTRE,
];
const CLOSE_TO_OPEN: [u32; 3] = [
    0x1983_0326, // BeeGFS
    0x2003_0528, // OrangeFS
    0xaad7_aaea, // PanFS
];

/// A kind of file system. It is zero if it cannot be told.
#[derive(Clone, Copy)]
pub struct FileSystem(u32);

impl FileSystem {
    /// Returns the one that holds `path`, or would hold it.
    pub fn of(path: &Path) -> FileSystem {
        let found = path.ancestors().take(2).find_map(|path| rustix::fs::statfs(path).ok());
        FileSystem(found.map_or(0, |found| found.f_type as u32))
    }

    pub fn is_lustre(self) -> bool {
        self.0 == LUSTRE
    }

    /// Returns its consistency. `coherent` overrules what its kind says.
    pub fn consistency(self, coherent: Option<bool>) -> Consistency {
        if coherent.unwrap_or(COHERENT.contains(&self.0)) {
            Consistency::Coherent
        } else if CLOSE_TO_OPEN.contains(&self.0) {
            Consistency::CloseToOpen
        } else {
            Consistency::WholePages
        }
    }
}
