//! Values that users cache on communicators, datatypes and windows.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use crate::{HandleIndex, Result};

/// An attribute's value. It remembers how it was set, because C reads Fortran's integers through a pointer.
#[derive(Debug, Clone)]
pub enum AttributeValue {
    Pointer(usize),
    Address(Rc<i64>),
    Integer(Rc<i32>),
}

/// The kind of object that a key was made for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Holder {
    Comm,
    Datatype,
    Window,
}

/// What a callback is told: the handle indices of the object and of the key, and the value.
pub struct Entry<'a> {
    pub holder: Option<u32>,
    pub keyval: Option<u32>,
    pub value: &'a AttributeValue,
}

pub type CopyCallback = Box<dyn Fn(Entry) -> Result<Option<AttributeValue>>>;
pub type DeleteCallback = Box<dyn Fn(Entry) -> Result<()>>;

/// An attribute key, with its callbacks.
pub struct Keyval {
    pub handle: HandleIndex,
    pub holder: Holder,
    pub copy: CopyCallback,
    pub delete: DeleteCallback,
}

/// One object's attributes. Callbacks may change the set while they run.
#[derive(Default)]
pub struct Attributes(RefCell<Table>);

#[derive(Default)]
struct Table {
    /// The attributes by their serial numbers, so the oldest comes first.
    entries: BTreeMap<u64, (Rc<Keyval>, AttributeValue)>,
    serials: BTreeMap<*const Keyval, u64>,
}

impl Table {
    fn insert(&mut self, keyval: Rc<Keyval>, value: AttributeValue) {
        // A callback may have set this key meanwhile.
        self.remove(&keyval);
        let serial = self.entries.last_key_value().map_or(0, |(newest, _)| newest + 1);
        self.serials.insert(Rc::as_ptr(&keyval), serial);
        self.entries.insert(serial, (keyval, value));
    }

    fn remove(&mut self, keyval: &Rc<Keyval>) {
        if let Some(serial) = self.serials.remove(&Rc::as_ptr(keyval)) {
            self.entries.remove(&serial);
        }
    }
}

impl Attributes {
    pub fn get(&self, keyval: &Rc<Keyval>) -> Option<AttributeValue> {
        let table = self.0.borrow();
        let (_, value) = &table.entries[table.serials.get(&Rc::as_ptr(keyval))?];
        Some(value.clone())
    }

    pub fn set(&self, holder: &HandleIndex, keyval: Rc<Keyval>, value: AttributeValue) -> Result<()> {
        self.delete(holder, &keyval)?;
        self.0.borrow_mut().insert(keyval, value);
        Ok(())
    }

    /// Deletes one attribute. The value stays if its callback fails.
    pub fn delete(&self, holder: &HandleIndex, keyval: &Rc<Keyval>) -> Result<()> {
        let Some(value) = self.get(keyval) else { return Ok(()) };
        (keyval.delete)(Entry { holder: holder.get(), keyval: keyval.handle.get(), value: &value })?;
        self.0.borrow_mut().remove(keyval);
        Ok(())
    }

    /// Deletes every attribute, the newest first.
    pub fn delete_all(&self, holder: &HandleIndex) -> Result<()> {
        while let Some(keyval) = self.newest() {
            self.delete(holder, &keyval)?;
        }
        Ok(())
    }

    fn newest(&self) -> Option<Rc<Keyval>> {
        self.0.borrow().entries.last_key_value().map(|(_, (keyval, _))| keyval.clone())
    }

    /// Gives `copy` the attributes that their callbacks choose to copy.
    pub fn copy_into(&self, holder: &HandleIndex, copy: &Attributes) -> Result<()> {
        let entries = Vec::from_iter(self.0.borrow().entries.values().cloned());
        for (keyval, value) in entries {
            let entry = Entry { holder: holder.get(), keyval: keyval.handle.get(), value: &value };
            if let Some(value) = (keyval.copy)(entry)? {
                copy.0.borrow_mut().insert(keyval, value);
            }
        }
        Ok(())
    }
}
