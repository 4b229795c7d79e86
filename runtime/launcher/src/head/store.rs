//! What the ranks have put. The head keeps it, so a lookup needs nothing of the owner or its host.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use weft_pmi::{Entry, Server};

use super::Head;
use crate::protocol::Order;

#[derive(Default)]
pub struct Store {
    /// For each key, all that its owner brought to the same barrier. Who wants one of them soon wants the others.
    published: HashMap<String, Rc<[Entry]>>,
    /// The keys that have been answered on a shared link since the last barrier, with the link.
    answered: HashSet<(usize, String)>,
}

impl Store {
    pub fn publish(&mut self, entries: &[Entry]) {
        self.answered.clear();
        for together in entries.chunk_by(|(one, _), (other, _)| Server::have_one_owner(one, other)) {
            let together = Rc::<[Entry]>::from(together);
            self.published.extend(together.iter().map(|(key, _)| (key.clone(), together.clone())));
        }
    }
}

impl Head {
    pub(super) fn look_up(&mut self, link: usize, key: String) {
        let is_shared = self.links.all.get(link).is_some_and(|link| link.is_shared());
        // Every host of that link has the earlier answer on its way.
        if is_shared && !self.store.answered.insert((link, key.clone())) {
            return;
        }
        let entries = self.store.published.get(&key).map_or(Vec::new(), |entries| entries.to_vec());
        self.links.tell_each([link], &Order::Found { key, entries });
    }
}
