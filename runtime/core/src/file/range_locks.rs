//! Locks on ranges of bytes, granted in the order in which they were asked for.
//!
//! A lock waits only for the latest earlier lock on each of its bytes, which in turn waits for those before it. So taking
//! and releasing one costs a search and its own overlaps, however many others there are.

use std::collections::BTreeMap;
use std::ops::Range;

struct Lock<T> {
    /// Who is to be told of the grant, until it is.
    asker: Option<T>,
    /// How many of its segments' earlier locks have yet to be released.
    blockers: usize,
    /// The locks that wait for this one, once for each segment.
    followers: Vec<u64>,
    /// Where its segments begin. Later locks may have taken some over.
    starts: Vec<u64>,
}

/// The locks on one file. `T` names whoever has asked for one.
pub struct RangeLocks<T> {
    locks: BTreeMap<u64, Lock<T>>,
    /// Disjoint ranges by their starts, each with its end and the ticket of the latest lock on it.
    segments: BTreeMap<u64, (u64, u64)>,
    next_ticket: u64,
}

impl<T> Default for RangeLocks<T> {
    fn default() -> Self {
        RangeLocks { locks: BTreeMap::new(), segments: BTreeMap::new(), next_ticket: 0 }
    }
}

impl<T> RangeLocks<T> {
    /// Asks for a lock on `bytes`, which are not empty. Returns the asker and the ticket if it is granted at once.
    pub fn lock(&mut self, bytes: Range<u64>, asker: T) -> Option<(T, u64)> {
        let ticket = self.next_ticket;
        self.next_ticket += 1;
        self.split_at(bytes.start);
        self.split_at(bytes.end);
        let mut blockers = 0;
        for (_, (_, earlier)) in self.segments.extract_if(bytes.clone(), |_, _| true) {
            self.locks.entry(earlier).and_modify(|lock| lock.followers.push(ticket));
            blockers += 1;
        }
        self.segments.insert(bytes.start, (bytes.end, ticket));
        let lock = Lock { asker: Some(asker), blockers, followers: Vec::new(), starts: vec![bytes.start] };
        let lock = self.locks.entry(ticket).or_insert(lock);
        lock.asker.take_if(|_| blockers == 0).map(|asker| (asker, ticket))
    }

    fn split_at(&mut self, offset: u64) {
        if let Some((_, (end, ticket))) = self.segments.range_mut(..offset).next_back()
            && *end > offset
        {
            let rest = (std::mem::replace(end, offset), *ticket);
            self.segments.insert(offset, rest);
            self.locks.entry(rest.1).and_modify(|lock| lock.starts.push(offset));
        }
    }

    /// Releases a lock, and returns the askers and tickets of those that are granted now.
    pub fn unlock(&mut self, ticket: u64) -> Vec<(T, u64)> {
        let Some(Lock { followers, starts, .. }) = self.locks.remove(&ticket) else { return Vec::new() };
        for start in starts {
            if self.segments.get(&start).is_some_and(|(_, latest)| *latest == ticket) {
                self.segments.remove(&start);
            }
        }
        let grant = |follower| {
            let lock = self.locks.get_mut(&follower)?;
            lock.blockers -= 1;
            Some((lock.asker.take_if(|_| lock.blockers == 0)?, follower))
        };
        followers.into_iter().filter_map(grant).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use weft_simulator::seeded;

    use super::*;

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn a_lock_is_held_exactly_when_it_overlaps_no_earlier_one(
            steps in prop::collection::vec((any::<bool>(), 0..30u64, 1..10u64), 0..80),
        ) {
            let mut locks = RangeLocks::default();
            let mut asked = Vec::<(usize, Range<u64>)>::new();
            let mut held = BTreeMap::new();
            for (asker, (is_lock, start, len)) in steps.into_iter().enumerate() {
                if is_lock || held.is_empty() {
                    asked.push((asker, start..start + len));
                    held.extend(locks.lock(start..start + len, asker));
                } else {
                    let owner = *held.keys().nth(start as usize % held.len()).unwrap();
                    asked.retain(|(asker, _)| *asker != owner);
                    let ticket = held.remove(&owner).unwrap();
                    held.extend(locks.unlock(ticket));
                }
                for (place, (asker, bytes)) in asked.iter().enumerate() {
                    let is_free = asked[..place].iter().all(|(_, it)| it.end <= bytes.start || bytes.end <= it.start);
                    prop_assert_eq!(held.contains_key(asker), is_free);
                }
            }
        }
    }
}
