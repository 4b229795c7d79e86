//! What peers are told of the program's memory, which has another key on each device.

use std::collections::BTreeMap;

use super::keep_alive::KEY_ROWS;
use super::memory::{Pinned, Remote};
use super::options::MOST_PORTS;
use super::rails::Rails;
use crate::registration::Lease;
use crate::{Region, RemoteKey};

/// The most rails that one message is read over.
pub const MOST_STRIPES: usize = 4;
/// No address of a program needs more bits. The rest of the word has a bit for each rail that has a key.
const ADDRESS_BITS: usize = 64 - MOST_PORTS;

/// A long message's memory, with its keys on some of its sender's rails.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Exposed(pub RemoteKey);

impl Exposed {
    /// Takes the first few of `keys`, each of which comes after its rail. Returns `None` if there is none.
    pub fn new(address: u64, keys: impl IntoIterator<Item = (usize, u32)>) -> Option<Exposed> {
        let mut by_rail = [None; MOST_PORTS];
        for (rail, key) in keys.into_iter().take(MOST_STRIPES) {
            by_rail[rail] = Some(key);
        }
        let rails = by_rail.iter().rev().fold(0, |rails, key| rails << 1 | u64::from(key.is_some()));
        let keys = by_rail.iter().rev().flatten().fold(0, |keys, key| keys << 32 | u128::from(*key));
        let words = [rails << ADDRESS_BITS | address, keys as u64, (keys >> 64) as u64];
        (rails != 0 && address >> ADDRESS_BITS == 0).then_some(Exposed(words))
    }

    /// Returns a bit for each of the sender's rails that has a key.
    pub fn rails(self) -> u8 {
        (self.0[0] >> ADDRESS_BITS) as u8
    }

    pub fn plus(self, offset: usize) -> Exposed {
        let [address, low, high] = self.0;
        Exposed([address.wrapping_add(offset as u64), low, high])
    }

    pub fn on(self, rail: usize) -> Option<Remote> {
        let [address, low, high] = self.0;
        let earlier = (self.rails() & ((1 << rail) - 1)).count_ones();
        let key = (u128::from(high) << 64 | u128::from(low)).checked_shr(32 * earlier)? as u32;
        (self.rails() >> rail & 1 == 1)
            .then_some(Remote { address: address & ((1 << ADDRESS_BITS) - 1), key })
    }
}

/// A window's memory. It has the key on its owner's first rail, and a ticket for the others: a row of the table in the
/// owner's keep-alive target, and above that a count that tells the row's uses apart.
#[derive(Clone, Copy)]
pub struct Shared(pub RemoteKey);

impl Shared {
    pub fn on_first_rail(self) -> Remote {
        Remote { address: self.0[0], key: self.0[1] as u32 }
    }

    pub fn ticket(self) -> u32 {
        (self.0[1] >> 32) as u32
    }

    pub fn row(self) -> usize {
        self.ticket() as usize % KEY_ROWS
    }
}

/// The memory that this rank has opened to its peers.
#[derive(Default)]
pub struct Keys {
    /// The lease of each exposure, and how often it has been taken. Equal keys come from one registration.
    exposed: BTreeMap<RemoteKey, (Lease, u32)>,
    /// The next ticket of each row that has been given back, and how many rows have been used.
    spare_tickets: Vec<u32>,
    rows: u32,
}

impl Keys {
    pub fn expose(
        &mut self,
        memory: Region,
        (lease, pinned): (Lease, &Pinned),
        rails: &[usize],
    ) -> Option<RemoteKey> {
        let keys = rails.iter().filter_map(|&rail| Some((rail, pinned.on(rail)?.remote_key)));
        let Exposed(key) = Exposed::new(memory.start().addr() as u64, keys)?;
        self.exposed.entry(key).or_insert((lease, 0)).1 += 1;
        Some(key)
    }

    pub fn withdraw(&mut self, key: RemoteKey) -> Option<Lease> {
        let (lease, uses) = self.exposed.remove(&key)?;
        if uses > 1 {
            self.exposed.insert(key, (lease, uses - 1));
        }
        Some(lease)
    }

    pub fn share(
        &mut self,
        memory: Region,
        (Lease(lease), pinned): (Lease, &Pinned),
        rails: &Rails,
    ) -> Option<RemoteKey> {
        // Nobody connects through a port that is down, so it needs no key.
        let key_on =
            |rail| pinned.on(rail).map(|it| it.remote_key).or((!rails.devices[rail].is_up()).then_some(0));
        let keys = (0..rails.len()).map(key_on).collect::<Option<Vec<_>>>()?;
        let ticket = if rails.len() > 1 { self.take_ticket()? } else { 0 };
        let shared = Shared([
            memory.start().addr() as u64,
            u64::from(ticket) << 32 | u64::from(keys[0]),
            lease.into(),
        ]);
        for (rail, key) in keys.into_iter().enumerate().skip(1) {
            // SAFETY: there are several rails, and the row is in the table.
            unsafe { rails.keep_alive.publish_key(shared.row(), rail, key) };
        }
        Some(shared.0)
    }

    fn take_ticket(&mut self) -> Option<u32> {
        if self.spare_tickets.is_empty() && (self.rows as usize) < KEY_ROWS {
            self.spare_tickets.push(self.rows);
            self.rows += 1;
        }
        self.spare_tickets.pop()
    }

    pub fn unshare(&mut self, key: RemoteKey) -> Lease {
        if self.rows > 0 {
            self.spare_tickets.push(Shared(key).ticket().wrapping_add(KEY_ROWS as u32));
        }
        Lease(key[2] as u32)
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::btree_map;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::verbs::seeded())]

        #[test]
        fn an_exposure_has_each_rails_own_key(
            address in 0..1u64 << ADDRESS_BITS,
            keys in btree_map(0..MOST_PORTS, any::<u32>(), 1..=MOST_STRIPES),
        ) {
            let exposed = Exposed::new(address, keys.clone().into_iter().rev()).unwrap();
            for rail in 0..MOST_PORTS {
                prop_assert_eq!(exposed.on(rail), keys.get(&rail).map(|&key| Remote { address, key }));
            }
            prop_assert_eq!(Exposed::new(address | 1 << 63, keys), None);
        }
    }
}
