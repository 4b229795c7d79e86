use std::ops::{Index, IndexMut};

/// Values with small, stable indices. A freed index is used again first.
pub struct Slab<T> {
    entries: Vec<Option<T>>,
    free: Vec<u32>,
}

impl<T> Slab<T> {
    pub const fn new() -> Slab<T> {
        Slab { entries: Vec::new(), free: Vec::new() }
    }

    #[inline(always)]
    pub fn insert(&mut self, value: T) -> u32 {
        let index = self.free.pop().unwrap_or_else(|| self.grow());
        // The entry is known to be empty; this spares the short path its drop code.
        std::mem::forget(self.entries[index as usize].replace(value));
        index
    }

    #[cold]
    fn grow(&mut self) -> u32 {
        self.entries.push(None);
        self.entries.len() as u32 - 1
    }

    #[inline(always)]
    pub fn get(&self, index: u32) -> Option<&T> {
        self.entries.get(index as usize)?.as_ref()
    }

    #[inline(always)]
    pub fn get_mut(&mut self, index: u32) -> Option<&mut T> {
        self.entries.get_mut(index as usize)?.as_mut()
    }

    #[inline(always)]
    pub fn remove(&mut self, index: u32) -> T {
        let value = self.entries[index as usize].take().expect("only a live entry is removed");
        self.free.push(index);
        value
    }

    /// Drops the value where it lies.
    #[inline(always)]
    pub fn discard(&mut self, index: u32) {
        self.entries[index as usize] = None;
        self.free.push(index);
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.entries.len() == self.free.len()
    }

    pub fn len(&self) -> usize {
        self.entries.len() - self.free.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (u32, &T)> {
        (0..).zip(&self.entries).filter_map(|(index, entry)| Some((index, entry.as_ref()?)))
    }
}

impl<T> Default for Slab<T> {
    fn default() -> Slab<T> {
        Slab::new()
    }
}

impl<T> Index<u32> for Slab<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, index: u32) -> &T {
        self.get(index).expect("only a live entry is used")
    }
}

impl<T> IndexMut<u32> for Slab<T> {
    #[inline(always)]
    fn index_mut(&mut self, index: u32) -> &mut T {
        self.get_mut(index).expect("only a live entry is used")
    }
}
