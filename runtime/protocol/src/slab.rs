//! A table of values with small, stable indices.

use std::ops::{Index, IndexMut};

use weft_debugger::records::{Table, address};

/// Values with small, stable indices. A freed index is used again first.
///
/// Each place also has a label, which outlasts its values and which another process can read.
pub struct Slab<T, Label = ()> {
    entries: Vec<Entry<T, Label>>,
    free: Vec<u32>,
    table: Table,
}

#[repr(C)]
struct Entry<T, Label> {
    label: Label,
    value: Option<T>,
}

impl<Label: Default> Slab<(), Label> {
    /// Adds an entry that is only a label.
    pub fn list(&mut self, label: Label) -> u32 {
        let index = self.insert(());
        *self.label(index) = label;
        index
    }

    pub fn delist(&mut self, index: u32) -> Label {
        self.discard(index);
        std::mem::take(self.label(index))
    }
}

impl<T, Label: Default> Slab<T, Label> {
    pub const fn new() -> Self {
        let table = Table { address: 0, stride: size_of::<Entry<T, Label>>() as u64, length: 0 };
        Slab { entries: Vec::new(), free: Vec::new(), table }
    }

    #[inline(always)]
    pub fn label(&mut self, index: u32) -> &mut Label {
        &mut self.entries[index as usize].label
    }

    pub fn label_of(&self, index: u32) -> &Label {
        &self.entries[index as usize].label
    }

    /// Returns the address of the [`Table`] of labels.
    pub fn table(&self) -> u64 {
        address(&self.table)
    }

    #[inline(always)]
    pub fn insert(&mut self, value: T) -> u32 {
        let index = self.free.pop().unwrap_or_else(|| self.grow());
        // The entry is known to be empty; this spares the short path its drop code.
        std::mem::forget(self.entries[index as usize].value.replace(value));
        index
    }

    #[cold]
    fn grow(&mut self) -> u32 {
        self.entries.push(Entry { label: Label::default(), value: None });
        self.table.address = address(&*self.entries);
        self.table.length = self.entries.len() as u64;
        self.entries.len() as u32 - 1
    }

    #[inline(always)]
    pub fn get(&self, index: u32) -> Option<&T> {
        self.entries.get(index as usize)?.value.as_ref()
    }

    #[inline(always)]
    pub fn get_mut(&mut self, index: u32) -> Option<&mut T> {
        self.entries.get_mut(index as usize)?.value.as_mut()
    }

    #[inline(always)]
    pub fn remove(&mut self, index: u32) -> T {
        let value = self.entries[index as usize].value.take().expect("only a live entry is removed");
        self.free.push(index);
        value
    }

    /// Drops the value where it lies.
    #[inline(always)]
    pub fn discard(&mut self, index: u32) {
        self.entries[index as usize].value = None;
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
        (0..).zip(&self.entries).filter_map(|(index, entry)| Some((index, entry.value.as_ref()?)))
    }
}

impl<T, Label: Default> Default for Slab<T, Label> {
    fn default() -> Self {
        Slab::new()
    }
}

impl<T, Label: Default> Index<u32> for Slab<T, Label> {
    type Output = T;

    #[inline(always)]
    fn index(&self, index: u32) -> &T {
        self.get(index).expect("only a live entry is used")
    }
}

impl<T, Label: Default> IndexMut<u32> for Slab<T, Label> {
    #[inline(always)]
    fn index_mut(&mut self, index: u32) -> &mut T {
        self.get_mut(index).expect("only a live entry is used")
    }
}
