//! A test rig that runs the ranks of a job as transports in one thread, with no protocol and no launcher.

use std::time::{Duration, Instant};

use crate::{Detail, Fault, Inbox, Peer, Region, Transport};

#[derive(Default)]
pub struct Received {
    pub messages: Vec<(Peer, Vec<u8>)>,
    pub reads: Vec<u32>,
    pub failed_reads: Vec<u32>,
}

impl Inbox for Received {
    fn message(&mut self, from: Peer, bytes: &[u8]) {
        self.messages.push((from, bytes.into()));
    }

    fn read_finished(&mut self, token: u32, success: bool) {
        if success { &mut self.reads } else { &mut self.failed_reads }.push(token);
    }
}

pub struct Rank<T> {
    pub transport: T,
    pub received: Received,
}

impl<T: Transport> Rank<T> {
    pub fn new(transport: T) -> Rank<T> {
        Rank { transport, received: Received::default() }
    }

    pub fn poll(&mut self) -> Result<(), Fault> {
        self.transport.poll(&mut self.received)
    }

    pub fn try_send(&mut self, peer: Peer, bytes: &[u8]) -> bool {
        let Some(room) = self.transport.reserve(peer, bytes.len()) else { return false };
        room.copy_from_slice(bytes);
        self.transport.commit(peer);
        true
    }

    pub fn has_received(&mut self, count: usize) -> bool {
        self.poll().unwrap();
        self.received.messages.len() >= count
    }

    pub fn counter(&self, name: &str) -> u64 {
        Detail::find_count(&self.transport.details(), name).unwrap()
    }

    pub fn fault(&mut self) -> String {
        let mut outcome = Ok(());
        until(|| {
            outcome = self.poll();
            outcome.is_err()
        });
        outcome.unwrap_err().to_string()
    }
}

#[track_caller]
pub fn until(mut is_done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_done() {
        assert!(start.elapsed() < Duration::from_secs(60), "no progress");
        std::thread::sleep(Duration::from_micros(200));
    }
}

/// Polls every rank until `is_done`.
#[track_caller]
pub fn run<T: Transport>(ranks: &mut [Rank<T>], mut is_done: impl FnMut(&mut [Rank<T>]) -> bool) {
    until(|| {
        ranks.iter_mut().for_each(|rank| rank.poll().unwrap());
        is_done(ranks)
    });
}

/// Sends one message, and waits for it to arrive.
#[track_caller]
pub fn deliver<T: Transport>(ranks: &mut [Rank<T>], from: Peer, to: Peer, bytes: &[u8]) {
    run(ranks, |ranks| ranks[from as usize].try_send(to, bytes));
    run(ranks, |ranks| !ranks[to as usize].received.messages.is_empty());
    assert!(std::mem::take(&mut ranks[to as usize].received.messages) == [(from, bytes.to_vec())]);
}

pub fn pattern(len: usize, salt: usize) -> Vec<u8> {
    let period: Vec<_> = (0..len.min(1009)).map(|index| (index * 31 + index / 251 + salt) as u8).collect();
    let mut bytes = period.repeat(len.div_ceil(1009));
    bytes.truncate(len);
    bytes
}

pub fn region(bytes: &mut [u8]) -> Region {
    // SAFETY: the tests leave their buffers alone until a transfer has finished.
    unsafe { Region::new(bytes.as_mut_ptr(), bytes.len()) }
}
