//! Which aggregator takes which bytes of the file, in one round of two-phase I/O.
//!
//! A round is a row of windows of one width. They are dealt round to some lanes, and the lanes to the aggregators. In a
//! striped file a window is a stripe, and a lane is a storage target or an equal share of one. A target thus keeps its
//! aggregators in every round and call, and no other host takes their locks on it away.

use std::ops::Range;

/// The largest buffer of an aggregator, since places in it are described in 32 bits.
pub const LARGEST_BUFFER: u64 = 1 << 30;

/// How a file is striped, from the end of the component before this one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stripes {
    pub end: u64,
    pub size: u64,
    /// The number of targets, unless the file system has yet to choose it.
    pub count: Option<u64>,
    pub first_target: Option<u32>,
}

/// What the hints allow a round.
#[derive(Debug, Clone, Copy)]
pub struct Aggregation {
    /// The most bytes of the file that an aggregator holds at once, unless one stripe is longer.
    pub buffer: u64,
    pub aggregators: u64,
    /// The most aggregators for each target of a striped file.
    pub per_target: u64,
    /// In a file with no stripes, windows begin at multiples of it, if they are that long.
    pub alignment: u64,
}

impl Aggregation {
    /// Returns how many aggregators serve these stripes: at most one for each target, or equally many for each.
    pub fn aggregators_for(&self, stripes: Option<&Stripes>) -> u64 {
        let Some(count) = stripes.and_then(|stripes| stripes.count) else { return self.aggregators };
        let most = self.aggregators.min(count.saturating_mul(self.per_target));
        if most > count { most - most % count } else { most }
    }
}

/// The windows of one round.
#[derive(Debug)]
pub struct Domains {
    start: u64,
    width: u64,
    /// The offset at which the round stops, which may be within a window.
    pub end: u64,
    aggregators: u64,
    lanes: u64,
    first_lane: u64,
    /// Whether the round has a window in every lane. Otherwise it stops at the last lane, or before.
    goes_round: bool,
}

/// One window, and where it is held.
#[derive(Debug, PartialEq, Eq)]
pub struct Window {
    pub offsets: Range<u64>,
    /// The aggregator's place among the aggregators.
    pub turn: usize,
    /// The place of its first byte in that aggregator's buffer.
    pub place: u64,
}

impl Window {
    /// Returns its places in the aggregator's buffer.
    pub fn places(&self) -> Range<usize> {
        self.place as usize..(self.place + self.offsets.end - self.offsets.start) as usize
    }
}

impl Domains {
    /// Returns the round that begins with the byte at `first`, in a call that reaches over `reach`.
    pub fn new(first: u64, reach: &Range<u64>, hints: Aggregation, layout: &[Stripes]) -> Domains {
        let component = layout.iter().find(|stripes| first < stripes.end);
        let mut round = match component.filter(|stripes| stripes.size <= LARGEST_BUFFER) {
            Some(stripes) => Domains::along(stripes, first, hints),
            None => Domains::even(first, reach, hints),
        };
        round.end = round.end.min(reach.end);
        round
    }

    fn even(first: u64, reach: &Range<u64>, hints: Aggregation) -> Domains {
        let Aggregation { buffer, aggregators, .. } = hints;
        let alignment = if hints.alignment <= buffer { hints.alignment } else { 1 };
        let aligned = |offset: u64| offset - offset % alignment;
        let share = (reach.end - aligned(reach.start)).div_ceil(aggregators);
        let width = share.next_multiple_of(alignment).clamp(1, aligned(buffer));
        let start = aligned(first);
        let end = start + aggregators * width;
        Domains { start, width, end, aggregators, lanes: aggregators, first_lane: 0, goes_round: true }
    }

    fn along(stripes: &Stripes, first: u64, hints: Aggregation) -> Domains {
        let aggregators = hints.aggregators_for(Some(stripes));
        let lanes = aggregators.max(stripes.count.unwrap_or(0));
        let width = stripes.size;
        let first_lane = first / width % lanes;
        let room = (hints.buffer / width).max(1);
        let laps = room / lanes.div_ceil(aggregators);
        let windows = if laps > 0 { laps * lanes } else { (room * aggregators).min(lanes - first_lane) };
        let start = first - first % width;
        let end = (start + windows * width).min(stripes.end);
        Domains { start, width, end, aggregators, lanes, first_lane, goes_round: laps > 0 }
    }

    /// Returns the window that holds the byte at `offset`.
    pub fn window_at(&self, offset: u64) -> Window {
        let index = (offset - self.start) / self.width;
        let lane = (self.first_lane + index) % self.lanes;
        let slot = if self.goes_round {
            index / self.lanes * self.lanes.div_ceil(self.aggregators) + lane / self.aggregators
        } else {
            index / self.aggregators
        };
        let start = self.start + index * self.width;
        Window {
            offsets: start..self.end.min(start + self.width),
            turn: (lane % self.aggregators) as usize,
            place: slot * self.width,
        }
    }

    /// Returns one aggregator's windows.
    pub fn windows_of(&self, turn: usize) -> Vec<Window> {
        let starts = (self.start..self.end).step_by(self.width as usize);
        starts.map(|start| self.window_at(start)).filter(|window| window.turn == turn).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};

    use proptest::prelude::*;
    use weft_simulator::seeded;

    use super::*;

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn a_target_keeps_the_fewest_aggregators_and_their_buffers_suffice(
            (size, count) in (1..9u64, 1..14u64),
            (buffer, aggregators, per_target) in (1..70u64, 1..30u64, 1..4u64),
            (start, holes) in (0..200u64, prop::collection::vec(0..40u64, 1..5)),
        ) {
            let layout = [Stripes { end: u64::MAX, size, count: Some(count), first_target: None }];
            let hints = Aggregation { buffer, aggregators, per_target, alignment: 1 };
            let reach = start..start + 3000;
            let mut writers = BTreeMap::<u64, BTreeSet<usize>>::new();
            let mut first = start;
            for hole in holes.iter().cycle() {
                if first >= reach.end {
                    break;
                }
                let round = Domains::new(first, &reach, hints, &layout);
                prop_assert!(round.window_at(first).offsets.contains(&first));
                let mut held = BTreeSet::new();
                for window in (0..aggregators as usize).flat_map(|turn| round.windows_of(turn)) {
                    prop_assert!(window.offsets.start % size == 0 && window.place + size <= buffer.max(size));
                    prop_assert!(held.insert((window.turn, window.place)));
                    writers.entry(window.offsets.start / size % count).or_default().insert(window.turn);
                }
                prop_assert_eq!(held.len() as u64, round.end.div_ceil(size) - first / size);
                first = round.end + hole;
            }
            let allowed = (aggregators / count).clamp(1, per_target);
            prop_assert!(writers.values().all(|turns| turns.len() as u64 <= allowed));
        }
    }

    #[test]
    fn a_round_stops_where_the_layout_changes() {
        let stripes = |end, size, count| Stripes { end, size, count: Some(count), first_target: None };
        let layout = [stripes(8, 4, 1), stripes(u64::MAX, 8, 4)];
        let hints = Aggregation { buffer: 16, aggregators: 6, per_target: 1, alignment: 1 };
        assert_eq!(Domains::new(1, &(1..999), hints, &layout).end, 8);
        let second = Domains::new(8, &(1..999), hints, &layout);
        assert_eq!(Vec::from_iter(second.windows_of(1).into_iter().map(|it| it.offsets)), [8..16, 40..48]);
    }
}
