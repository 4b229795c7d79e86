//! What precedes each message: who sent it, its number, and the proof of both.
//!
//! The numbers restore order, which providers do not promise for completions and some only keep at a cost.

use std::collections::BTreeMap;

use weft_job::Secret;

use crate::Peer;

pub const ENVELOPE: usize = 16;
/// The bits of the sender's rank. The kind is above them.
const RANK_BITS: u32 = 30;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Data,
    /// An empty message, which opens a connection or shows the receiver how many came before it.
    Mark,
    Goodbye,
}

impl Kind {
    pub const ALL: [Kind; 3] = [Kind::Data, Kind::Mark, Kind::Goodbye];
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Envelope {
    pub from: Peer,
    pub number: u32,
    pub kind: Kind,
}

impl Envelope {
    /// Packs the envelope, and signs it with the receiver's secret.
    pub fn seal(self, theirs: &Secret) -> [u8; ENVELOPE] {
        let from = self.from | (self.kind as u32) << RANK_BITS;
        let claim = u64::from(from) | u64::from(self.number) << 32;
        (u128::from(claim) | u128::from_le_bytes(theirs.sign(&claim.to_le_bytes())) << 64).to_le_bytes()
    }

    /// Splits a message into its envelope and its body. Returns `None` if the sender is unauthenticated.
    pub fn open<'a>(bytes: &'a [u8], ours: &Secret) -> Option<(Envelope, &'a [u8])> {
        let (sealed, body) = bytes.split_first_chunk()?;
        let word = u128::from_le_bytes(*sealed);
        let from = word as u32;
        let number = (word >> 32) as u32;
        let kind = *Kind::ALL.get((from >> RANK_BITS) as usize)?;
        let envelope = Envelope { from: from % (1 << RANK_BITS), number, kind };
        (envelope.seal(ours) == *sealed).then_some((envelope, body))
    }
}

/// Puts one peer's messages back in order.
#[derive(Default)]
pub struct Order {
    next: u32,
    early: BTreeMap<u32, (Envelope, Box<[u8]>)>,
}

impl Order {
    /// Returns the number of the message that later ones are waiting for, if any are.
    pub fn gap(&self) -> Option<u32> {
        (!self.early.is_empty()).then_some(self.next)
    }

    pub fn arrive(&mut self, envelope: Envelope, body: &[u8], mut deliver: impl FnMut(Envelope, &[u8])) {
        match envelope.number.wrapping_sub(self.next) as i32 {
            // A replay.
            ..0 => {}
            1.. => drop(self.early.insert(envelope.number, (envelope, body.into()))),
            0 => {
                deliver(envelope, body);
                self.next = self.next.wrapping_add(1);
                while let Some((envelope, body)) = self.early.remove(&self.next) {
                    deliver(envelope, &body);
                    self.next = self.next.wrapping_add(1);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn messages_come_out_once_and_in_order_however_they_arrive(
            arrivals in Just((0..20).chain(5..10).collect::<Vec<u8>>()).prop_shuffle(),
            first in prop_oneof![Just(0), Just(u32::MAX - 10)],
        ) {
            let (mut order, mut delivered) = (Order { next: first, ..Order::default() }, Vec::new());
            for serial in arrivals {
                let envelope = Envelope { from: 0, number: first.wrapping_add(serial.into()), kind: Kind::Data };
                order.arrive(envelope, &[serial], |_, body| delivered.push(body[0]));
            }
            prop_assert_eq!(delivered, (0..20).collect::<Vec<_>>());
            prop_assert_eq!(order.gap(), None);
        }

        #[test]
        fn an_envelope_opens_only_whole_unchanged_and_with_its_secret(
            from in 0..1u32 << RANK_BITS, number: u32, kind in 0..Kind::ALL.len(), key: [u8; 16], bit in 0..8 * ENVELOPE,
        ) {
            let (envelope, secret) = (Envelope { from, number, kind: Kind::ALL[kind] }, Secret::from_bytes(key));
            let mut sealed = envelope.seal(&secret);
            prop_assert_eq!(Envelope::open(&sealed, &secret), Some((envelope, &[][..])));
            prop_assert_eq!(Envelope::open(&sealed, &Secret::from_bytes(key.map(|byte| !byte))), None);
            prop_assert_eq!(Envelope::open(&sealed[..bit / 8], &secret), None);
            sealed[bit / 8] ^= 1 << (bit % 8);
            prop_assert_eq!(Envelope::open(&sealed, &secret), None);
        }
    }
}
