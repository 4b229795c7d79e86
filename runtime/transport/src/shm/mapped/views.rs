//! A receiver's mappings of the other ranks' arenas.

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;

use super::mapping::Mapping;
use crate::Region;

/// The length of a view, and the alignment of its offset.
pub const VIEW_BYTES: usize = 16 << 20;
/// The most views at a time. They take addresses and page tables, but no memory of their own.
pub const MOST_VIEWS: usize = 1024;

/// The views by their offsets.
#[derive(Default)]
pub struct Views(pub BTreeMap<u64, Mapping>);

impl Views {
    /// Fills `into` from `offset` in the file. Returns `None` if part of it cannot be mapped.
    pub fn copy(&mut self, file: &OwnedFd, mut offset: u64, mut into: Region) -> Option<()> {
        while !into.is_empty() {
            let within = offset % VIEW_BYTES as u64;
            let from = self.at(file, offset - within)?.region().after(within as usize).first(into.len());
            // SAFETY: both regions are valid for this length. A view is read-only, so `into` is no part of it.
            unsafe { std::ptr::copy_nonoverlapping(from.start(), into.start(), from.len()) };
            offset += from.len() as u64;
            into = into.after(from.len());
        }
        Some(())
    }

    fn at(&mut self, file: &OwnedFd, offset: u64) -> Option<&Mapping> {
        if !self.0.contains_key(&offset) {
            if self.0.len() >= MOST_VIEWS {
                // Programs sweep upwards through memory and ranks, so the view below is the last to be needed again.
                let (&below, _) = self.0.range(..offset).next_back().or(self.0.last_key_value())?;
                self.0.remove(&below);
            }
            self.0.insert(offset, Mapping::view(file, offset, VIEW_BYTES)?);
        }
        self.0.get(&offset)
    }
}
