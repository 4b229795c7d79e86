//! Closing connections to make room for others.
//!
//! Either side may part: it takes no more to send, writes what it has, and ends its stream. The other side does the
//! same as soon as it learns of that, on the connection manager's thread if its rank computes. A rank releases the
//! connection once it has read the peer's stream to the end, and only then do the two connect again. So order is kept,
//! and nothing is sent twice.

use std::time::{Duration, Instant};

use weft_job::Context;
use weft_job::connect::FIRST_USE_TIME;

use super::Tcp;
use super::connection::{Connection, End};
use super::places::Place;
use crate::{ConnectionBudget, Fault};

/// The age from which a connection that has been used may be closed. It leaves time for an answer.
const LEAST_AGE: Duration = Duration::from_millis(1);
/// How long a peer has to part before another is asked too. It may be stopped.
const PATIENCE: Duration = Duration::from_millis(100);

impl Tcp {
    /// Whether something is awaited that no descriptor will announce.
    pub(super) fn is_parting(&self) -> bool {
        self.releases_wanted > self.released || !self.ended.is_empty()
    }

    /// Parts from as many peers as calls wait for room, and drops the connections that are spent.
    #[cold]
    pub(super) fn make_room(&mut self) -> Result<(), Fault> {
        self.drop_spent()?;
        let now = Instant::now();
        let is_promising = |it: &&Connection| it.parting_since.is_some_and(|since| now < since + PATIENCE);
        let expected = self.released + self.connections.iter().filter(is_promising).count() as u64;
        for _ in expected..self.releases_wanted {
            let Some(index) = self.choose_to_part(now) else { break };
            self.connections[index].part();
            self.flush(index)?;
        }
        Ok(())
    }

    fn choose_to_part(&self, now: Instant) -> Option<usize> {
        let may_close = |it: &Connection| {
            let least_age = if it.last_use.is_some() { LEAST_AGE } else { FIRST_USE_TIME };
            it.parting_since.is_none() && !it.has_ended() && now >= it.made_at + least_age
        };
        let is_busy = |it: &Connection| it.has_backlog || it.incoming.has_open_reads();
        [false, true].into_iter().find_map(|busy| {
            let all = self.connections.iter().enumerate();
            let candidates = all.filter(|(_, it)| may_close(it) && is_busy(it) == busy);
            ConnectionBudget::choose_to_close(
                candidates.map(|(index, it)| (it.last_use.unwrap_or_default(), index)),
            )
        })
    }

    /// Writes a parting connection's backlog, and leaves the rest to the connection manager too.
    fn flush(&mut self, index: usize) -> Result<(), Fault> {
        if let Err(loss) = self.connections[index].flush() {
            self.lose(index, &loss);
        }
        self.share_backlog(index);
        self.watch(index)
    }

    fn drop_spent(&mut self) -> Result<(), Fault> {
        // The highest goes first, so that each connection that moves has been looked at.
        for index in self.ended.clone().into_iter().rev() {
            if self.connections[index].end == Some(End::Parted) {
                self.flush(index)?;
            }
            if self.connections[index].is_spent() {
                self.drop_connection(index)?;
            }
        }
        Ok(())
    }

    fn drop_connection(&mut self, index: usize) -> Result<(), Fault> {
        let Connection { peer, end, wire, .. } = self.connections.swap_remove(index);
        let place = match end {
            Some(End::Parted) => Place::Parted,
            Some(End::Left) => Place::Left,
            _ => Place::Lost,
        };
        self.places.set(peer, place);
        self.counts.writes += wire.writes();
        self.counts.closed += u64::from(place == Place::Parted);
        drop(wire);
        self.manager.release(self.directory.id(peer));
        self.released += 1;

        self.ended.remove(&index);
        if self.ended.remove(&self.connections.len()) {
            self.ended.insert(index);
        }
        let Some(moved) = self.connections.get_mut(index) else { return Ok(()) };
        moved.watch(&self.poller, index, false).cannot("watch a connection")?;
        self.places.set(moved.peer, Place::At(index as u32));
        self.watch(index)
    }
}
