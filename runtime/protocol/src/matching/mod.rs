//! The queues of posted receives and of unexpected messages.
//!
//! Most programs receive in about the order in which messages come, so both queues start as plain lists, searched
//! from the front. Only when a search passes [`NEAR`] entries are the passed ones moved to a hash index. An entry
//! moves once, so a match takes constant time on average however long the queues are, wildcards included.

mod chains;

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use weft_debugger::records::ANY;
use weft_transport::Peer;

use crate::slab::Slab;
use crate::wire::Envelope;
use chains::Chains;

const NEAR: usize = 8;
/// A pattern has one of four shapes, by whether its source and its tag are wildcards.
const SHAPES: u32 = 4;

/// The envelopes that a receive or a probe accepts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Pattern {
    pub context: u64,
    /// The source above the tag. They share a word, so that a pattern is passed in registers.
    label: u64,
}

impl Pattern {
    #[inline(always)]
    pub fn new(context: u64, source: Option<u32>, tag: Option<i32>) -> Pattern {
        let (source, tag) = (source.unwrap_or(ANY), tag.map_or(ANY, |tag| tag as u32));
        Pattern { context, label: u64::from(source) << 32 | u64::from(tag) }
    }

    #[inline(always)]
    pub(crate) fn source_and_tag(&self) -> (u32, u32) {
        ((self.label >> 32) as u32, self.label as u32)
    }

    /// Makes the pattern of that shape which matches `envelope`.
    fn around(envelope: &Envelope, shape: u32) -> Pattern {
        let Envelope { context, source, tag } = *envelope;
        Pattern::new(context, (shape & 1 == 0).then_some(source), (shape & 2 == 0).then_some(tag))
    }

    fn shape(&self) -> u32 {
        let (source, tag) = self.source_and_tag();
        u32::from(source == ANY) | u32::from(tag == ANY) << 1
    }

    #[inline(always)]
    pub(crate) fn matches(&self, envelope: &Envelope) -> bool {
        let (source, tag) = self.source_and_tag();
        self.context == envelope.context
            && (source == envelope.source || source == ANY)
            && (tag == envelope.tag as u32 || tag == ANY)
    }
}

/// Finds the first entry that `wanted` accepts, passing to `index` those too far in front of it.
#[inline(always)]
fn search<T>(list: &mut VecDeque<T>, wanted: impl Fn(&T) -> bool, mut index: impl FnMut(T)) -> Option<usize> {
    let found = list.iter().position(wanted);
    let passed = found.unwrap_or(list.len());
    if passed <= NEAR {
        return found;
    }
    list.drain(..passed).for_each(&mut index);
    found.map(|_| 0)
}

/// The queue of posted receives, each of which is named by its transfer.
#[derive(Default)]
pub struct Posted {
    /// The receives that no search has passed. All are newer than the indexed ones.
    recent: VecDeque<(Pattern, u32)>,
    /// The other receives, each with its place in the order of posting.
    indexed: FxHashMap<u32, (Pattern, u64)>,
    chains: Chains<Pattern>,
    indexed_by_shape: [u32; SHAPES as usize],
    indexed_ever: u64,
}

impl Posted {
    #[inline(always)]
    pub fn push(&mut self, pattern: Pattern, transfer: u32) {
        self.recent.push_back((pattern, transfer));
    }

    pub fn len(&self) -> usize {
        self.recent.len() + self.indexed.len()
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.recent.is_empty() && self.indexed.is_empty()
    }

    /// Returns the receives in the order of posting.
    #[cfg(feature = "simulation")]
    pub fn in_order(&self) -> impl Iterator<Item = (Pattern, u32)> {
        let mut indexed = Vec::from_iter(&self.indexed);
        indexed.sort_unstable_by_key(|(_, (_, place))| *place);
        indexed
            .into_iter()
            .map(|(transfer, (pattern, _))| (*pattern, *transfer))
            .chain(self.recent.iter().copied())
    }

    /// Removes the oldest receive that matches.
    #[inline(always)]
    pub fn take(&mut self, envelope: &Envelope) -> Option<u32> {
        if self.indexed.is_empty() {
            let &(oldest, transfer) = self.recent.front()?;
            if oldest.matches(envelope) {
                self.recent.pop_front();
                return Some(transfer);
            }
        }
        self.take_further(*envelope)
    }

    #[inline(never)]
    fn take_further(&mut self, envelope: Envelope) -> Option<u32> {
        let shapes = (0..SHAPES).filter(|shape| self.indexed_by_shape[*shape as usize] > 0);
        let candidates = shapes.filter_map(|shape| self.chains.first(&Pattern::around(&envelope, shape)));
        match candidates.min_by_key(|transfer| self.indexed[transfer].1) {
            Some(transfer) => self.take_indexed(transfer),
            None => self.take_recent(|(pattern, _)| pattern.matches(&envelope)),
        }
    }

    fn take_recent(&mut self, wanted: impl Fn(&(Pattern, u32)) -> bool) -> Option<u32> {
        let position = search(&mut self.recent, wanted, |(pattern, transfer)| {
            self.chains.push(pattern, transfer);
            self.indexed.insert(transfer, (pattern, self.indexed_ever));
            self.indexed_by_shape[pattern.shape() as usize] += 1;
            self.indexed_ever += 1;
        })?;
        self.recent.remove(position).map(|(_, transfer)| transfer)
    }

    fn take_indexed(&mut self, transfer: u32) -> Option<u32> {
        let (pattern, _) = self.indexed.remove(&transfer)?;
        self.chains.remove(pattern, transfer);
        self.indexed_by_shape[pattern.shape() as usize] -= 1;
        Some(transfer)
    }

    /// Removes this receive, and returns whether it was in the queue.
    pub fn cancel(&mut self, transfer: u32) -> bool {
        self.take_indexed(transfer).or_else(|| self.take_recent(|entry| entry.1 == transfer)).is_some()
    }
}

/// A message that its sender may cancel.
pub trait Cancellable {
    /// Returns the sender and its transfer, unless that send has ended.
    fn waiting_send(&self) -> Option<(Peer, u32)>;
}

/// The queue of messages that came before their receives.
pub struct Unexpected<T> {
    /// The messages that no search has passed. All are newer than the indexed ones.
    recent: VecDeque<(Envelope, T)>,
    indexed: Slab<(Envelope, T)>,
    /// The indexed messages by pattern. Each is in one chain of each shape.
    chains: Chains<Pattern>,
    /// The indexed messages by their waiting sends.
    by_send: FxHashMap<(Peer, u32), u32>,
}

enum Place {
    Recent(usize),
    Indexed(u32),
}

impl<T> Default for Unexpected<T> {
    fn default() -> Self {
        let (recent, indexed, chains, by_send) = Default::default();
        Unexpected { recent, indexed, chains, by_send }
    }
}

impl<T: Cancellable> Unexpected<T> {
    pub fn len(&self) -> usize {
        self.recent.len() + self.indexed.len()
    }

    pub fn push(&mut self, envelope: Envelope, message: T) {
        self.recent.push_back((envelope, message));
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.recent.is_empty() && self.indexed.is_empty()
    }

    fn find(&mut self, pattern: Pattern) -> Option<Place> {
        match self.chains.first(&pattern) {
            Some(node) => Some(Place::Indexed(node / SHAPES)),
            None => self.find_recent(|(envelope, _)| pattern.matches(envelope)),
        }
    }

    #[inline(always)]
    fn find_recent(&mut self, wanted: impl Fn(&(Envelope, T)) -> bool) -> Option<Place> {
        let position = search(&mut self.recent, wanted, |(envelope, message)| {
            let send = message.waiting_send();
            let index = self.indexed.insert((envelope, message));
            self.by_send.extend(send.map(|send| (send, index)));
            for shape in 0..SHAPES {
                self.chains.push(Pattern::around(&envelope, shape), index * SHAPES + shape);
            }
        });
        position.map(Place::Recent)
    }

    #[inline(always)]
    fn remove(&mut self, place: Place) -> Option<(Envelope, T)> {
        match place {
            Place::Recent(0) => self.recent.pop_front(),
            Place::Recent(position) => self.recent.remove(position),
            Place::Indexed(index) => Some(self.remove_indexed(index)),
        }
    }

    #[inline(never)]
    fn remove_indexed(&mut self, index: u32) -> (Envelope, T) {
        let (envelope, message) = self.indexed.remove(index);
        if let Some(send) = message.waiting_send() {
            self.by_send.remove(&send);
        }
        for shape in 0..SHAPES {
            self.chains.remove(Pattern::around(&envelope, shape), index * SHAPES + shape);
        }
        (envelope, message)
    }

    /// Returns the oldest message that matches.
    pub fn peek(&mut self, pattern: Pattern) -> Option<&(Envelope, T)> {
        match self.find(pattern)? {
            Place::Recent(position) => self.recent.get(position),
            Place::Indexed(index) => self.indexed.get(index),
        }
    }

    /// Removes the oldest message that matches.
    pub fn take(&mut self, pattern: Pattern) -> Option<(Envelope, T)> {
        let place = self.find(pattern)?;
        self.remove(place)
    }

    /// Removes the message that this send waits on.
    pub fn cancel(&mut self, send: (Peer, u32)) -> Option<(Envelope, T)> {
        let place = match self.by_send.get(&send) {
            Some(index) => Place::Indexed(*index),
            None => self.find_recent(|(_, message)| message.waiting_send() == Some(send))?,
        };
        self.remove(place)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use weft_simulator::seeded;

    use super::*;

    impl Cancellable for u32 {
        fn waiting_send(&self) -> Option<(Peer, u32)> {
            Some((0, *self))
        }
    }

    #[derive(Debug, Clone)]
    enum Step {
        Arrive(Envelope),
        Post(Pattern),
        Cancel(usize),
    }

    /// Makes runs of one kind of step, so that the queues grow long enough to be indexed.
    fn steps() -> impl Strategy<Value = Vec<Step>> {
        let arrive = (0..3u64, 0..4u32, 0..6)
            .prop_map(|(context, source, tag)| Step::Arrive(Envelope { context, source, tag }));
        let post = (0..3u64, prop::option::weighted(0.8, 0..4u32), prop::option::weighted(0.8, 0..6))
            .prop_map(|(context, source, tag)| Step::Post(Pattern::new(context, source, tag)));
        let run = prop_oneof![
            4 => prop::collection::vec(arrive, 0..40),
            4 => prop::collection::vec(post, 0..40),
            1 => prop::collection::vec(any::<usize>().prop_map(Step::Cancel), 0..5),
        ];
        prop::collection::vec(run, 0..20).prop_map(|runs| runs.concat())
    }

    proptest! {
        #![proptest_config(seeded(200))]

        #[test]
        fn the_queues_match_as_two_plain_lists_do(steps in steps()) {
            let (mut posted, mut unexpected) = (Posted::default(), Unexpected::default());
            let (mut receives, mut messages) = (Vec::<(Pattern, u32)>::new(), Vec::<(Envelope, u32)>::new());
            for (id, step) in (0..).zip(steps) {
                match step {
                    Step::Arrive(envelope) => {
                        let expected = receives.iter().position(|(pattern, _)| pattern.matches(&envelope));
                        prop_assert_eq!(posted.take(&envelope), expected.map(|at| receives.remove(at).1));
                        if expected.is_none() {
                            unexpected.push(envelope, id);
                            messages.push((envelope, id));
                        }
                    }
                    Step::Post(pattern) => {
                        let expected = messages.iter().position(|(envelope, _)| pattern.matches(envelope));
                        prop_assert_eq!(unexpected.peek(pattern), expected.map(|at| &messages[at]));
                        prop_assert_eq!(unexpected.take(pattern), expected.map(|at| messages.remove(at)));
                        if expected.is_none() {
                            posted.push(pattern, id);
                            receives.push((pattern, id));
                        }
                    }
                    Step::Cancel(which) if !receives.is_empty() => {
                        prop_assert!(posted.cancel(receives.remove(which % receives.len()).1));
                    }
                    Step::Cancel(which) if !messages.is_empty() => {
                        let expected = messages.remove(which % messages.len());
                        prop_assert_eq!(unexpected.cancel((0, expected.1)), Some(expected));
                    }
                    Step::Cancel(_) => {}
                }
            }
        }
    }
}
