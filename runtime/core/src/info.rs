//! Info objects.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use crate::HandleIndex;

/// Keys and values, in the order in which the keys were first set. They are bytes, as C's strings are.
#[derive(Default)]
pub struct Info {
    pub handle: HandleIndex,
    pairs: RefCell<Pairs>,
}

#[derive(Clone, Default)]
struct Pairs {
    /// Each key's slot and value.
    values: BTreeMap<Rc<[u8]>, (usize, Vec<u8>)>,
    /// The keys in their order. A deleted one leaves a gap, until the gaps are the greater part.
    slots: Vec<Slot>,
}

#[derive(Clone)]
struct Slot {
    key: Option<Rc<[u8]>>,
    /// A node of a Fenwick tree, which finds the nth key past any gaps. Slot `i` counts the keys in the
    /// `lowest_bit(i + 1)` slots that end with it.
    count: usize,
}

fn lowest_bit(number: usize) -> usize {
    1 << number.trailing_zeros()
}

impl Pairs {
    fn push(&mut self, key: Rc<[u8]>, value: Vec<u8>) {
        let slot = self.slots.len();
        let children = (0..(slot + 1).trailing_zeros()).map(|bit| self.slots[slot - (1 << bit)].count);
        self.slots.push(Slot { key: Some(key.clone()), count: 1 + children.sum::<usize>() });
        self.values.insert(key, (slot, value));
    }

    fn remove(&mut self, key: &[u8]) -> bool {
        let Some((mut slot, _)) = self.values.remove(key) else { return false };
        self.slots[slot].key = None;
        while let Some(Slot { count, .. }) = self.slots.get_mut(slot) {
            *count -= 1;
            slot += lowest_bit(slot + 1);
        }
        if self.values.len() < self.slots.len() / 2 {
            self.close_gaps();
        }
        true
    }

    fn close_gaps(&mut self) {
        self.slots.retain(|slot| slot.key.is_some());
        for (place, slot) in self.slots.iter_mut().enumerate() {
            slot.count = lowest_bit(place + 1);
            if let Some(entry) = slot.key.as_ref().and_then(|key| self.values.get_mut(key)) {
                entry.0 = place;
            }
        }
    }

    fn nth(&self, mut position: usize) -> Option<&[u8]> {
        let mut slot = 0;
        for step in (0..=self.slots.len().checked_ilog2()?).rev().map(|bit| 1 << bit) {
            if let Some(node) = self.slots.get(slot + step - 1).filter(|node| node.count <= position) {
                position -= node.count;
                slot += step;
            }
        }
        self.slots.get(slot)?.key.as_deref()
    }
}

impl Info {
    pub fn of<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Rc<Info> {
        let info = Info::default();
        pairs.into_iter().for_each(|(key, value)| info.set(key.as_bytes(), value.as_bytes()));
        Rc::new(info)
    }

    pub fn duplicate(&self) -> Rc<Info> {
        Rc::new(Info { handle: HandleIndex::default(), pairs: self.pairs.clone() })
    }

    pub fn set(&self, key: &[u8], value: &[u8]) {
        let mut pairs = self.pairs.borrow_mut();
        match pairs.values.get_mut(key) {
            Some((_, old)) => *old = value.into(),
            None => pairs.push(key.into(), value.into()),
        }
    }

    pub fn get(&self, key: &[u8]) -> Option<Vec<u8>> {
        self.pairs.borrow().values.get(key).map(|(_, value)| value.clone())
    }

    /// Deletes a key, and returns whether it was there.
    pub fn delete(&self, key: &[u8]) -> bool {
        self.pairs.borrow_mut().remove(key)
    }

    pub fn key_count(&self) -> usize {
        self.pairs.borrow().values.len()
    }

    pub fn key(&self, position: usize) -> Option<Vec<u8>> {
        self.pairs.borrow().nth(position).map(Vec::from)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use weft_simulator::seeded;

    use super::*;

    proptest! {
        #![proptest_config(seeded(100))]

        #[test]
        fn keys_keep_the_order_of_a_plain_list(steps in prop::collection::vec((any::<bool>(), 0..24u8, 1..8u8), 0..60)) {
            let info = Info::default();
            let mut list = Vec::new();
            for (is_set, first, count) in steps {
                for key in first..first + count {
                    if is_set {
                        info.set(&[key], &[count]);
                        prop_assert_eq!(info.get(&[key]), Some(vec![count]));
                        list.extend((!list.contains(&key)).then_some(key));
                    } else {
                        prop_assert_eq!(info.delete(&[key]), list.contains(&key));
                        list.retain(|other| *other != key);
                    }
                }
                prop_assert_eq!(info.key_count(), list.len());
                for position in 0..list.len() + 2 {
                    prop_assert_eq!(info.key(position), list.get(position).map(|key| vec![*key]));
                }
            }
        }
    }
}
