//! The open connections, which are named elsewhere by their places here.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};

use super::connection::Connection;

#[derive(Default)]
pub struct ConnectionTable {
    places: Vec<Option<Connection>>,
    /// The places, by their rails and the numbers of their queue pairs.
    by_pair: BTreeMap<(usize, u32), usize>,
}

impl ConnectionTable {
    pub fn len(&self) -> usize {
        self.by_pair.len()
    }

    /// Returns the place that the next connection gets.
    pub fn vacancy(&self) -> usize {
        self.places.iter().position(Option::is_none).unwrap_or(self.places.len())
    }

    pub fn insert(&mut self, place: usize, connection: Connection) {
        self.by_pair.insert((connection.path.ours, connection.endpoint.pair.number), place);
        self.places.resize_with(self.places.len().max(place + 1), || None);
        self.places[place] = Some(connection);
    }

    pub fn remove(&mut self, place: usize) -> Option<Connection> {
        let connection = self.places[place].take()?;
        self.by_pair.remove(&(connection.path.ours, connection.endpoint.pair.number));
        Some(connection)
    }

    pub fn clear(&mut self) {
        *self = ConnectionTable::default();
    }

    #[inline]
    pub fn find(&self, rail: usize, pair: u32) -> Option<usize> {
        self.by_pair.get(&(rail, pair)).copied()
    }

    #[inline]
    pub fn get_mut(&mut self, place: usize) -> Option<&mut Connection> {
        self.places.get_mut(place)?.as_mut()
    }

    pub fn places(&self) -> Vec<usize> {
        self.by_pair.values().copied().collect()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Connection> {
        self.places.iter().flatten()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Connection> {
        self.places.iter_mut().flatten()
    }
}

impl Index<usize> for ConnectionTable {
    type Output = Connection;

    #[inline]
    fn index(&self, place: usize) -> &Connection {
        self.places[place].as_ref().expect("a connection's place is forgotten with it")
    }
}

impl IndexMut<usize> for ConnectionTable {
    #[inline]
    fn index_mut(&mut self, place: usize) -> &mut Connection {
        self.places[place].as_mut().expect("a connection's place is forgotten with it")
    }
}
