//! Decides which memory can be cached, and has it watched.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;

use super::watcher::Watcher;

/// How often a refusal is repeated before the mappings are read again. Nothing says when it stops being true.
const REFUSALS: u32 = 256;

#[derive(Default)]
pub struct Mappings {
    /// The end of each watched mapping, by its start. No two overlap.
    watched: BTreeMap<usize, usize>,
    refused: Vec<Range<usize>>,
    refusals: u32,
}

pub fn covers(outer: &Range<usize>, inner: &Range<usize>) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}

pub fn overlaps(one: &Range<usize>, other: &Range<usize>) -> bool {
    one.start < other.end && other.start < one.end
}

impl Mappings {
    /// Has `pages` watched, and returns whether every later change to them will be reported.
    pub fn watch(&mut self, watcher: &Watcher, pages: &Range<usize>) -> bool {
        if self.refused.iter().any(|refused| covers(refused, pages)) {
            self.refusals += 1;
            if self.refusals.is_multiple_of(REFUSALS) {
                self.refused.clear();
            }
            return false;
        }
        let before = self.watched.range(..=pages.start).next_back();
        if before.is_none_or(|(_, end)| *end < pages.end) {
            // Watching part of a mapping would split it, and the program's mremap of the whole would then fail.
            let maps = fs::read("/proc/self/maps").unwrap_or_default();
            let (whole, is_private) = enclosing(&String::from_utf8_lossy(&maps), pages);
            if !is_private || watcher.watch(&whole).is_err() {
                self.refused.truncate(15);
                self.refused.insert(0, pages.clone());
                return false;
            }
            self.forget(&whole);
            self.watched.insert(whole.start, whole.end);
        }
        // Another thread may have replaced these pages between the reading and the watching.
        watcher.watch(pages).is_ok()
    }

    pub fn forget(&mut self, changed: &Range<usize>) {
        while let Some((&start, &end)) = self.watched.range(..changed.end).next_back()
            && end > changed.start
        {
            self.watched.remove(&start);
        }
    }
}

/// Returns the whole mappings that hold `pages`, and whether they are all writable memory of this process alone. Any
/// other kind can lose its pages unannounced, when its file is truncated.
fn enclosing(maps: &str, pages: &Range<usize>) -> (Range<usize>, bool) {
    let parse = |line: &str| {
        let mut words = line.split_ascii_whitespace();
        let (start, end) = words.next()?.split_once('-')?;
        let range = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
        let rights = words.next()?;
        let inode = words.nth(2)?;
        let name = words.next();
        let anonymous = inode == "0" || name == Some("/anon_hugepage");
        Some((range, anonymous && rights.starts_with("rw") && rights.ends_with('p')))
    };
    let parts = maps.lines().filter_map(parse).filter(|(range, _)| overlaps(range, pages));
    let joined = parts.reduce(|(first, private), (next, also)| (first.start..next.end, private && also));
    joined.unwrap_or((pages.clone(), false))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_forgets_only_the_mappings_that_it_touches() {
        let watched = BTreeMap::from([(10, 20), (20, 30), (35, 40), (40, 50), (60, 70)]);
        let mut mappings = Mappings { watched, ..Mappings::default() };
        mappings.forget(&(25..40));
        assert_eq!(mappings.watched, BTreeMap::from([(10, 20), (40, 50), (60, 70)]));
    }

    #[test]
    fn only_private_anonymous_memory_qualifies() {
        let maps = "1000-3000 rw-p 00002000 fe:00 77 /opt/my app\n\
                    3000-6000 rw-p 00000000 00:00 0 \n\
                    6000-9000 rw-p 00000000 00:00 0     [heap]\n\
                    a000-b000 rw-s 00000000 00:01 12 /dev/zero (deleted)\n\
                    b000-c000 r--p 00000000 00:00 0\n\
                    c000-d000 rw-p 00000000 00:0f 99 /anon_hugepage (deleted)\n";
        assert_eq!(enclosing(maps, &(0x5000..0x7000)), (0x3000..0x9000, true));
        assert_eq!(enclosing(maps, &(0xc000..0xd000)), (0xc000..0xd000, true));
        for pages in [0x2000..0x4000, 0xa000..0xb000, 0xb000..0xc000, 0xe000..0xf000] {
            assert!(!enclosing(maps, &pages).1, "{pages:x?}");
        }
    }
}
