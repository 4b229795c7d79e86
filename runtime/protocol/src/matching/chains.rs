//! First-in, first-out lists of numbered nodes, found by key, with removal from the middle. Each step takes constant time.

use std::collections::hash_map::Entry;
use std::hash::Hash;

use rustc_hash::FxHashMap;

pub struct Chains<K> {
    /// Each list's first node. A list is a circle, so that also leads to its last.
    firsts: FxHashMap<K, u32>,
    /// Each node's previous and next.
    links: Vec<(u32, u32)>,
}

impl<K> Default for Chains<K> {
    fn default() -> Self {
        Chains { firsts: FxHashMap::default(), links: Vec::new() }
    }
}

impl<K: Hash + Eq> Chains<K> {
    pub fn first(&self, key: &K) -> Option<u32> {
        self.firsts.get(key).copied()
    }

    pub fn push(&mut self, key: K, node: u32) {
        if self.links.len() <= node as usize {
            self.links.resize(node as usize + 1, (0, 0));
        }
        self.links[node as usize] = (node, node);
        let first = *self.firsts.entry(key).or_insert(node);
        let last = self.links[first as usize].0;
        self.links[node as usize] = (last, first);
        self.links[last as usize].1 = node;
        self.links[first as usize].0 = node;
    }

    pub fn remove(&mut self, key: K, node: u32) {
        let (previous, next) = self.links[node as usize];
        self.links[previous as usize].1 = next;
        self.links[next as usize].0 = previous;
        match self.firsts.entry(key) {
            Entry::Occupied(first) if next == node => drop(first.remove()),
            Entry::Occupied(mut first) if *first.get() == node => drop(first.insert(next)),
            _ => {}
        }
    }
}
