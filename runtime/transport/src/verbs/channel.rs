//! What this rank has to do with one peer, whichever connection carries it.
//!
//! Messages keep their order from one connection to the next because a pair of ranks has one main connection at a time,
//! and each side takes all that has arrived on the old one before it opens the new. After a failure a side sends again
//! each packet of messages that its device had not acknowledged. Both count such packets, so the receiver knows how
//! many it has had already.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::access::Task;
use super::connect::address::Address;
use super::paths::PathSet;
use super::rails::DEPTH;

/// The counts of a pair's packets of messages. They wrap.
#[derive(Debug, Default, Clone, Copy)]
pub struct Tally {
    /// How many this side's device has acknowledged. The next connection starts with the one after them.
    pub acknowledged: u16,
    received: u16,
    /// How many of the next to arrive have been received before.
    repeats: u16,
}

impl Tally {
    #[inline]
    pub fn acknowledge(&mut self, has_messages: bool) {
        self.acknowledged = self.acknowledged.wrapping_add(has_messages.into());
    }

    /// Counts a packet that has arrived, and returns whether it is new.
    #[inline]
    pub fn admit(&mut self) -> bool {
        let is_new = self.repeats == 0;
        if is_new {
            self.received = self.received.wrapping_add(1);
        } else {
            self.repeats -= 1;
        }
        is_new
    }

    /// Prepares for a connection on which the peer starts after `acknowledged` packets. Returns `None` if some of
    /// those never arrived.
    pub fn resume(self, acknowledged: u16) -> Option<Tally> {
        let repeats = self.received.wrapping_sub(acknowledged);
        (u32::from(repeats) <= DEPTH).then_some(Tally { repeats, ..self })
    }
}

/// What is kept of a peer for good, once it has been met.
#[derive(Default, Clone, Copy)]
pub struct Past {
    pub tally: Tally,
    /// The highest generation that this rank has asked for or accepted.
    pub generation: u32,
    pub failed_paths: PathSet,
    pub has_connected: bool,
    pub has_left: bool,
}

/// A packet's messages, while they wait for a connection.
pub struct Waiting {
    pub messages: Vec<u8>,
    /// Whether it has been sent before. The peer may have had it, so no message may join it.
    pub is_repeat: bool,
}

#[derive(Default)]
pub struct Channel {
    /// Its tally is out of date while there is a main connection.
    pub past: Past,
    pub address: Option<Arc<Address>>,
    /// The places of the connections.
    pub main: Option<usize>,
    pub stripes: Vec<usize>,
    /// The peer's rails that a read could have taken, and those that have been tried since the last tick.
    pub wanted_stripes: u8,
    pub tried_stripes: u8,
    pub packets: VecDeque<Waiting>,
    /// The tokens of the reads that are not wholly posted.
    pub reads: VecDeque<u32>,
    pub accesses: VecDeque<Task>,
    /// The peer's rail that the last main connection led to, and the keys on it that were read then.
    pub keys: (usize, BTreeMap<u32, Option<u32>>),
    /// If a connection has been lost with its path, for how many ticks the peer had been silent. Only another
    /// connection shows that it lives.
    pub silence: Option<u32>,
    /// Whether the progress thread has been asked for a main connection.
    pub is_demanded: bool,
}

impl Channel {
    pub fn places(&self) -> impl Iterator<Item = usize> {
        self.main.into_iter().chain(self.stripes.iter().copied())
    }

    pub fn has_work(&self) -> bool {
        !self.packets.is_empty() || !self.reads.is_empty() || !self.accesses.is_empty()
    }

    pub fn needs_connection(&self) -> bool {
        self.main.is_none() && (self.has_work() || self.silence.is_some())
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::verbs::seeded())]

        /// On each connection some packets arrive, and some of those are acknowledged before it fails.
        #[test]
        fn packets_arrive_once_and_in_order_wherever_connections_fail(
            start: u16,
            connections in vec((0..3000u32, 0..=DEPTH), 1..40),
        ) {
            let mut sender = Tally { acknowledged: start, ..Tally::default() };
            let mut receiver = Tally { received: start, ..Tally::default() };
            let (mut first_unacknowledged, mut expected) = (0, 0);
            for (acknowledged, unacknowledged) in connections {
                receiver = receiver.resume(sender.acknowledged).unwrap();
                for packet in first_unacknowledged..first_unacknowledged + acknowledged + unacknowledged {
                    prop_assert_eq!(receiver.admit(), packet == expected);
                    expected += u32::from(packet == expected);
                }
                (0..acknowledged).for_each(|_| sender.acknowledge(true));
                first_unacknowledged += acknowledged;
            }
            prop_assert!(receiver.resume(receiver.received.wrapping_add(1)).is_none());
        }
    }
}
