//! Decides which memory can be cached, and has it watched.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;

use super::watcher::Watcher;

/// How often a refusal is repeated before the mappings are read again. Nothing says when it stops being true.
const REFUSALS: usize = 256;

/// Ranges of addresses by their starts, each with its end and a value. No two overlap.
#[derive(Default)]
struct Ranges<T>(BTreeMap<usize, (usize, T)>);

impl<T: Copy> Ranges<T> {
    /// Returns the last of the ranges that touch `range`.
    fn last_in(&self, range: &Range<usize>) -> Option<(Range<usize>, T)> {
        let (&start, &(end, value)) = self.0.range(..range.end).next_back()?;
        (end > range.start).then_some((start..end, value))
    }

    fn remove(&mut self, range: &Range<usize>) {
        while let Some((found, _)) = self.last_in(range) {
            self.0.remove(&found.start);
        }
    }

    fn insert(&mut self, range: Range<usize>, value: T) {
        self.remove(&range);
        self.0.insert(range.start, (range.end, value));
    }
}

#[derive(Default)]
pub struct Mappings {
    /// The watched mappings, and whether each has huge pages.
    watched: Ranges<bool>,
    refused: Ranges<()>,
    refusals: usize,
    /// How often the kernel's list of mappings has been read.
    #[cfg(test)]
    pub readings: usize,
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
        if self.refused.last_in(pages).is_some() {
            self.refusals += 1;
            if self.refusals >= REFUSALS * self.refused.0.len() {
                self.refusals = 0;
                self.refused.0.clear();
            }
            return false;
        }
        let known = self.watched.last_in(pages).filter(|(whole, _)| covers(whole, pages));
        let Some((whole, is_huge)) = known.or_else(|| self.watch_anew(watcher, pages)) else { return false };
        // Another thread may have replaced these pages between the reading and the watching. The kernel watches only
        // whole huge pages, and does not say in its list how large they are.
        watcher.watch(if is_huge { &whole } else { pages }).is_ok()
    }

    /// Watches the whole mappings that hold `pages`. Watching part of one would split it, and the program's `mremap`
    /// of the whole would then fail.
    fn watch_anew(&mut self, watcher: &Watcher, pages: &Range<usize>) -> Option<(Range<usize>, bool)> {
        #[cfg(test)]
        {
            self.readings += 1;
        }
        let maps = fs::read("/proc/self/maps").unwrap_or_default();
        let found = enclosing(&String::from_utf8_lossy(&maps), pages).and_then(|(whole, is_huge)| {
            watcher.watch(&whole).map(|()| (whole.clone(), is_huge)).or(Err(whole))
        });
        match found.clone() {
            Ok((whole, is_huge)) => self.watched.insert(whole, is_huge),
            Err(unfit) => self.refused.insert(unfit, ()),
        }
        found.ok()
    }

    pub fn forget(&mut self, changed: &Range<usize>) {
        self.watched.remove(changed);
    }
}

/// Returns the whole mappings that hold `pages`, and whether any has huge pages. The error is one of them that is not
/// writable memory of this process alone. Any other kind can lose its pages unannounced, when its file is truncated.
fn enclosing(maps: &str, pages: &Range<usize>) -> Result<(Range<usize>, bool), Range<usize>> {
    let parse = |line: &str| {
        let mut words = line.split_ascii_whitespace();
        let (start, end) = words.next()?.split_once('-')?;
        let range = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
        let rights = words.next()?;
        let inode = words.nth(2)?;
        let is_huge = words.next() == Some("/anon_hugepage");
        let is_private = (inode == "0" || is_huge) && rights.starts_with("rw") && rights.ends_with('p');
        Some((range, is_private, is_huge))
    };
    let mut joined = None;
    for (range, is_private, is_huge) in maps.lines().filter_map(parse).filter(|it| overlaps(&it.0, pages)) {
        if !is_private {
            return Err(range);
        }
        let (first, was_huge) = joined.unwrap_or((range.clone(), false));
        joined = Some((first.start..range.end, was_huge || is_huge));
    }
    joined.ok_or(pages.clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_forgets_only_the_mappings_that_it_touches() {
        let mut mappings = Mappings::default();
        for whole in [10..20, 20..30, 35..40, 40..50, 60..70] {
            mappings.watched.insert(whole, false);
        }
        mappings.forget(&(25..40));
        assert_eq!(Vec::from_iter(mappings.watched.0.into_keys()), [10, 40, 60]);
    }

    #[test]
    fn only_private_anonymous_memory_qualifies() {
        let maps = "1000-3000 rw-p 00002000 fe:00 77 /opt/my app\n\
                    3000-6000 rw-p 00000000 00:00 0 \n\
                    6000-9000 rw-p 00000000 00:00 0     [heap]\n\
                    a000-b000 rw-s 00000000 00:01 12 /dev/zero (deleted)\n\
                    b000-c000 r--p 00000000 00:00 0\n\
                    c000-d000 rw-p 00000000 00:0f 99 /anon_hugepage (deleted)\n";
        assert_eq!(enclosing(maps, &(0x5000..0x7000)), Ok((0x3000..0x9000, false)));
        assert_eq!(enclosing(maps, &(0xc000..0xd000)), Ok((0xc000..0xd000, true)));
        assert_eq!(enclosing(maps, &(0x2000..0x4000)), Err(0x1000..0x3000));
        for pages in [0xa000..0xb000, 0xb000..0xc000, 0xe000..0xf000] {
            assert_eq!(enclosing(maps, &pages), Err(pages));
        }
    }
}
