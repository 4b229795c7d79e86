use std::cell::RefCell;
use std::rc::Rc;

use crate::HandleIndex;

/// Keys and values, in the order in which the keys were first set. They are bytes, as C's strings are.
#[derive(Default)]
pub struct Info {
    pub handle: HandleIndex,
    pairs: RefCell<Vec<(Vec<u8>, Vec<u8>)>>,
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
        match pairs.iter_mut().find(|(known, _)| known == key) {
            Some((_, old)) => *old = value.into(),
            None => pairs.push((key.into(), value.into())),
        }
    }

    pub fn get(&self, key: &[u8]) -> Option<Vec<u8>> {
        self.pairs.borrow().iter().find(|(known, _)| known == key).map(|(_, value)| value.clone())
    }

    /// Returns whether the key was there.
    pub fn delete(&self, key: &[u8]) -> bool {
        self.pairs.borrow_mut().extract_if(.., |(known, _)| known == key).count() > 0
    }

    pub fn key_count(&self) -> usize {
        self.pairs.borrow().len()
    }

    pub fn key(&self, position: usize) -> Option<Vec<u8>> {
        self.pairs.borrow().get(position).map(|(key, _)| key.clone())
    }
}
