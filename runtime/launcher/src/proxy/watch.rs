//! Many descriptors, watched as one.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec, epoll, poll};
use rustix::io::retry_on_intr;

/// An epoll set, which is readable when any of its sources is. A source leaves it when it is closed.
pub struct Watch(OwnedFd);

impl Watch {
    pub fn new() -> io::Result<Watch> {
        Ok(Watch(epoll::create(epoll::CreateFlags::CLOEXEC)?))
    }

    pub fn add(&self, source: impl AsFd, key: usize) -> io::Result<()> {
        Ok(epoll::add(&self.0, source, epoll::EventData::new_u64(key as u64), epoll::EventFlags::IN)?)
    }

    /// Adds a descriptor for writing, which makes the set readable once each time that it gains room.
    pub fn add_sink(&self, sink: impl AsFd) -> io::Result<()> {
        Ok(epoll::add(
            &self.0,
            sink,
            epoll::EventData::new_u64(0),
            epoll::EventFlags::OUT | epoll::EventFlags::ET,
        )?)
    }

    /// Returns the keys of the sources that are ready now.
    pub fn ready(&self) -> Vec<usize> {
        let mut events = Vec::with_capacity(256);
        let _ = epoll::wait(&self.0, rustix::buffer::spare_capacity(&mut events), Some(&Timespec::default()));
        events.iter().map(|event| event.data.u64() as usize).collect()
    }
}

impl AsFd for Watch {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

pub fn readable(source: &impl AsFd) -> Option<(BorrowedFd<'_>, PollFlags)> {
    Some((source.as_fd(), PollFlags::IN))
}

/// Waits until a source is ready or the time has come, and returns which are ready.
pub fn wait_for<const N: usize>(
    sources: [Option<(BorrowedFd, PollFlags)>; N],
    until: Option<Instant>,
) -> io::Result<[bool; N]> {
    let mut polled: Vec<_> =
        sources.iter().flatten().map(|(source, events)| PollFd::new(source, *events)).collect();
    let time =
        until.and_then(|until| Timespec::try_from(until.saturating_duration_since(Instant::now())).ok());
    retry_on_intr(|| poll(&mut polled, time.as_ref()))?;
    let mut results = polled.iter().map(|source| !source.revents().is_empty());
    Ok(sources.map(|source| source.is_some() && results.next() == Some(true)))
}
