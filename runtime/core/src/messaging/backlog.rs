//! The chores that wait for each peer. Its queues are used again, so a long message allocates nothing.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use weft_transport::Peer;

use super::depart::Chore;

const SPARE_QUEUES: usize = 16;
const LONGEST_SPARE: usize = 256;

#[derive(Default)]
pub struct Backlog {
    queues: Vec<(Peer, VecDeque<Chore>)>,
    places: FxHashMap<Peer, usize>,
    spares: Vec<VecDeque<Chore>>,
}

impl Backlog {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.queues.is_empty()
    }

    pub fn of(&mut self, peer: Peer) -> &mut VecDeque<Chore> {
        let place = *self.places.entry(peer).or_insert_with(|| {
            self.queues.push((peer, self.spares.pop().unwrap_or_default()));
            self.queues.len() - 1
        });
        &mut self.queues[place].1
    }

    /// Has `work` do what it can of each peer's chores.
    pub fn work_off(&mut self, mut work: impl FnMut(Peer, &mut VecDeque<Chore>)) {
        for place in (0..self.queues.len()).rev() {
            let (peer, queue) = &mut self.queues[place];
            work(*peer, queue);
            if queue.is_empty() {
                let (peer, queue) = self.queues.swap_remove(place);
                self.places.remove(&peer);
                self.places.extend(self.queues.get(place).map(|(moved, _)| (*moved, place)));
                if self.spares.len() < SPARE_QUEUES && queue.capacity() <= LONGEST_SPARE {
                    self.spares.push(queue);
                }
            }
        }
    }
}
