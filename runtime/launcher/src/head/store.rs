//! What the ranks have put. The head keeps it, so a lookup needs nothing of the owner or its host.

use std::collections::{HashMap, HashSet, VecDeque};
use std::rc::Rc;

use weft_pmi::{Entry, Server};

use crate::links::{self, Encoded, Link};
use crate::protocol::Order;

/// How many bytes of answers a shared link takes before all its hosts must have read them. srun copies each to every
/// host, and answers that piled up for a stopped one would cut the others off from the head's heartbeats too.
const WINDOW: usize = 32 << 10;

/// For each key, all that its owner brought to the same barrier. Who wants one of them soon wants the others.
type Published = HashMap<String, Rc<[Entry]>>;

#[derive(Default)]
pub struct Store {
    published: Published,
    shared_links: HashMap<usize, SharedLink>,
}

/// The lookups of hosts that all hear each answer.
#[derive(Default)]
struct SharedLink {
    /// The keys that have been asked for since the last barrier, and those that are not answered yet.
    asked: HashSet<String>,
    queue: VecDeque<String>,
    /// The bytes sent in the present window, and once it is full, the hosts that have yet to confirm it.
    sent: usize,
    behind: HashSet<usize>,
}

impl Store {
    pub fn publish(&mut self, entries: &[Entry]) {
        self.shared_links.values_mut().for_each(|shared| shared.asked.clear());
        for together in entries.chunk_by(|(one, _), (other, _)| Server::have_one_owner(one, other)) {
            let together = Rc::<[Entry]>::from(together);
            self.published.extend(together.iter().map(|(key, _)| (key.clone(), together.clone())));
        }
    }

    pub fn look_up(&mut self, number: usize, link: &mut Link, key: String) {
        if !link.is_shared() {
            return link.send(&answer(&self.published, key));
        }
        let shared = self.shared_links.entry(number).or_default();
        if shared.asked.insert(key.clone()) {
            shared.queue.push_back(key);
            shared.advance(link, &self.published);
        }
    }

    /// Notes that a host has read the present window of its link.
    pub fn confirm(&mut self, number: usize, link: &mut Link, host: usize) {
        if let Some(shared) = self.shared_links.get_mut(&number) {
            shared.behind.remove(&host);
            shared.advance(link, &self.published);
        }
    }
}

impl SharedLink {
    fn advance(&mut self, link: &mut Link, published: &Published) {
        while self.behind.is_empty()
            && let Some(key) = self.queue.pop_front()
        {
            let answer = answer(published, key);
            link.send(&answer);
            self.sent += answer.len();
            if self.sent >= WINDOW {
                link.send(&links::encode(&Order::Confirm));
                self.behind.extend(&link.hosts);
                self.sent = 0;
            }
        }
    }
}

fn answer(published: &Published, key: String) -> Encoded {
    let entries = published.get(&key).map_or(Vec::new(), |entries| entries.to_vec());
    links::encode(&Order::Found { key, entries })
}
