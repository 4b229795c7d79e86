//! How a rank shows its records where the kernel does not let others read its memory.
//!
//! The rank reads itself and sends what each read gave. The caller makes the same reads in the same order, since it
//! runs the same code on the same bytes. It sends nothing, so it can learn nothing but the records.

use std::cell::RefCell;
use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::SocketAddr;

use crate::{Memory, Snapshot, Unreadable};

/// Returns where the rank with this pid listens.
pub fn address(pid: u32) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("weft-records-{pid}"))
}

/// Takes a snapshot, and returns what each of its reads gave.
pub fn record(memory: &impl Memory, root: u64) -> Vec<u8> {
    let recorder = Recorder(memory, RefCell::default());
    // A failure is in the transcript too.
    let _ = Snapshot::read(&recorder, root);
    recorder.1.into_inner()
}

/// Takes the same snapshot again from a transcript.
pub fn replay(transcript: &[u8]) -> Result<Snapshot, Unreadable> {
    Snapshot::read(&Player(RefCell::new(transcript)), 0)
}

/// Memory that notes each read, as a byte that says whether it worked and then its bytes if it did.
struct Recorder<'a, M>(&'a M, RefCell<Vec<u8>>);

impl<M: Memory> Memory for Recorder<'_, M> {
    fn read(&self, address: u64, into: &mut [u8]) -> bool {
        let has_worked = self.0.read(address, into);
        let mut transcript = self.1.borrow_mut();
        transcript.push(has_worked.into());
        transcript.extend_from_slice(if has_worked { into } else { &[] });
        has_worked
    }
}

struct Player<'a>(RefCell<&'a [u8]>);

impl Memory for Player<'_> {
    fn read(&self, _: u64, into: &mut [u8]) -> bool {
        let mut rest = self.0.borrow_mut();
        rest.split_off_first() == Some(&1) && io::Read::read_exact(&mut *rest, into).is_ok()
    }
}
