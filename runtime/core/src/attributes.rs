//! Values that users cache on communicators, datatypes and windows.

use std::cell::RefCell;
use std::rc::Rc;

use crate::{HandleIndex, Result};

/// A value remembers how it was set, because C reads Fortran's integers through a pointer.
#[derive(Debug, Clone)]
pub enum AttributeValue {
    Pointer(usize),
    Address(Rc<i64>),
    Integer(Rc<i32>),
}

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

pub struct Keyval {
    pub handle: HandleIndex,
    pub holder: Holder,
    pub copy: CopyCallback,
    pub delete: DeleteCallback,
}

/// Oldest first. Callbacks may change the set while they run.
#[derive(Default)]
pub struct Attributes(RefCell<Vec<(Rc<Keyval>, AttributeValue)>>);

impl Attributes {
    pub fn get(&self, keyval: &Rc<Keyval>) -> Option<AttributeValue> {
        self.0.borrow().iter().find(|(key, _)| Rc::ptr_eq(key, keyval)).map(|(_, value)| value.clone())
    }

    pub fn set(&self, holder: &HandleIndex, keyval: Rc<Keyval>, value: AttributeValue) -> Result<()> {
        self.delete(holder, &keyval)?;
        self.0.borrow_mut().push((keyval, value));
        Ok(())
    }

    /// The value stays if its callback fails.
    pub fn delete(&self, holder: &HandleIndex, keyval: &Rc<Keyval>) -> Result<()> {
        let Some(value) = self.get(keyval) else { return Ok(()) };
        (keyval.delete)(Entry { holder: holder.get(), keyval: keyval.handle.get(), value: &value })?;
        self.0.borrow_mut().retain(|(key, _)| !Rc::ptr_eq(key, keyval));
        Ok(())
    }

    /// Newest first.
    pub fn delete_all(&self, holder: &HandleIndex) -> Result<()> {
        while let Some(keyval) = self.newest() {
            self.delete(holder, &keyval)?;
        }
        Ok(())
    }

    fn newest(&self) -> Option<Rc<Keyval>> {
        self.0.borrow().last().map(|(key, _)| key.clone())
    }

    pub fn copy_into(&self, holder: &HandleIndex, copy: &Attributes) -> Result<()> {
        let entries = self.0.borrow().clone();
        for (keyval, value) in entries {
            let copied =
                (keyval.copy)(Entry { holder: holder.get(), keyval: keyval.handle.get(), value: &value })?;
            copy.0.borrow_mut().extend(copied.map(|value| (keyval, value)));
        }
        Ok(())
    }
}
