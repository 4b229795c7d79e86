//! The link of an agent or a relay towards the head. Its descriptors never block, so a cut link cannot keep the agent
//! from noticing.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use rustix::event::PollFlags;
use rustix::io::{Errno, ioctl_fionbio};
use serde::Serialize;

use super::watch::{readable, wait_for};
use crate::protocol::{self, Decoder, Line, News, Order, Report};

/// How long a proxy waits to hear what its job is.
pub const FIRST_WAIT: Duration = Duration::from_secs(300);
/// How many of a relay's messages are gathered for one round of writes.
const BATCH: usize = 64;

/// Bytes on their way into a descriptor that does not block.
pub struct Outbox {
    pub descriptor: OwnedFd,
    pub unsent: VecDeque<u8>,
}

impl Outbox {
    pub fn new(descriptor: OwnedFd) -> io::Result<Outbox> {
        ioctl_fionbio(&descriptor, true)?;
        Ok(Outbox { descriptor, unsent: VecDeque::new() })
    }

    /// Returns what to wait for before the next flush, if anything is left to write.
    pub fn pending(&self) -> Option<(BorrowedFd<'_>, PollFlags)> {
        (!self.unsent.is_empty()).then_some((self.descriptor.as_fd(), PollFlags::OUT))
    }

    /// Writes as much as fits.
    pub fn flush(&mut self) -> io::Result<()> {
        self.flush_in_pieces(<[u8]>::len)
    }

    fn flush_in_pieces(&mut self, next_len: impl Fn(&[u8]) -> usize) -> io::Result<()> {
        while !self.unsent.is_empty() {
            let unsent = self.unsent.as_slices().0;
            match rustix::io::write(&self.descriptor, &unsent[..next_len(unsent)]) {
                Ok(count) => drop(self.unsent.drain(..count)),
                Err(Errno::AGAIN | Errno::INTR) => break,
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }
}

/// The two descriptors of the link, with what is partly read or written.
pub struct Uplink {
    pub input: OwnedFd,
    pub output: Outbox,
    /// The name that a remote proxy puts on its lines.
    wrap_as: Option<String>,
    frames: Decoder,
    decoder: Decoder,
}

impl Uplink {
    pub fn new(input: OwnedFd, output: OwnedFd, wrap_as: Option<&str>) -> io::Result<Uplink> {
        ioctl_fionbio(&input, true)?;
        Ok(Uplink {
            input,
            output: Outbox::new(output)?,
            wrap_as: wrap_as.map(Into::into),
            frames: Decoder::default(),
            decoder: Decoder::default(),
        })
    }

    pub fn over_standard_streams(name: &str) -> io::Result<Uplink> {
        let input = io::stdin().as_fd().try_clone_to_owned()?;
        Uplink::new(input, io::stdout().as_fd().try_clone_to_owned()?, Some(name))
    }

    pub fn is_remote(&self) -> bool {
        self.wrap_as.is_some()
    }

    /// Queues a report, which [`Uplink::flush`] writes.
    pub fn report(&mut self, report: Report) {
        self.queue(&report);
    }

    fn queue(&mut self, message: &impl Serialize) {
        let bytes = protocol::encode(message);
        match &self.wrap_as {
            Some(name) => self.output.unsent.extend(protocol::line(name, Line::Bytes(bytes)).as_bytes()),
            None => self.output.unsent.extend(&bytes),
        }
    }

    /// Writes a relay's news as it comes, until there can be no more.
    pub fn send_all(&mut self, news: &Receiver<News>) -> io::Result<()> {
        for first in news {
            [first].into_iter().chain(news.try_iter().take(BATCH)).for_each(|news| self.queue(&news));
            self.flush()?;
            while let Some(room) = self.output.pending() {
                wait_for([Some(room)], None)?;
                self.flush()?;
            }
        }
        Ok(())
    }

    /// Waits for the first orders. It returns `None` if the head has gone, or stays silent.
    pub fn await_orders(&mut self) -> Option<Vec<Order>> {
        let mut scratch = vec![0; 64 << 10];
        loop {
            let orders = self.await_bytes(&mut scratch, Some(Instant::now() + FIRST_WAIT))?;
            if !orders.is_empty() {
                return Some(orders);
            }
        }
    }

    /// Waits for bytes, and then does what [`Uplink::receive`] does. It also returns `None` when the time has come.
    pub fn await_bytes(&mut self, scratch: &mut [u8], until: Option<Instant>) -> Option<Vec<Order>> {
        let [has_come] = wait_for([readable(&self.input)], until).ok()?;
        self.receive(scratch).filter(|_| has_come)
    }

    /// Reads the orders that have come. It returns `None` once the head has gone.
    pub fn receive(&mut self, scratch: &mut [u8]) -> Option<Vec<Order>> {
        let bytes = read_some(&self.input, scratch)?;
        if self.is_remote() {
            self.decoder.feed(&self.frames.feed::<Vec<u8>>(bytes).ok()?.concat()).ok()
        } else {
            self.decoder.feed(bytes).ok()
        }
    }

    /// Writes as much as fits. A remote link gets whole lines, since the standby writes to it too.
    pub fn flush(&mut self) -> io::Result<()> {
        if !self.is_remote() {
            return self.output.flush();
        }
        self.output.unsent.make_contiguous();
        self.output.flush_in_pieces(|unsent| {
            let most = &unsent[..unsent.len().min(libc::PIPE_BUF)];
            most.iter().rposition(|byte| *byte == b'\n').map_or(most.len(), |end| end + 1)
        })
    }
}

/// Reads what a nonblocking descriptor has now. It returns `None` at its end.
pub fn read_some<'a>(source: &OwnedFd, scratch: &'a mut [u8]) -> Option<&'a [u8]> {
    match rustix::io::read(source, &mut *scratch) {
        Err(Errno::AGAIN | Errno::INTR) => Some(&[]),
        Ok(0) | Err(_) => None,
        Ok(count) => Some(&scratch[..count]),
    }
}
