//! The agent's link to the head. It never blocks, so a cut link cannot keep the agent from noticing.

use std::collections::VecDeque;
use std::io;
use std::os::fd::OwnedFd;

use rustix::io::{Errno, ioctl_fionbio};

use crate::protocol::{self, Decoder, Order, Report};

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

    pub fn is_remote(&self) -> bool {
        self.wrap_as.is_some()
    }

    /// Queues a report, which [`Uplink::flush`] writes.
    pub fn report(&mut self, report: Report) {
        let bytes = protocol::encode(&report);
        match &self.wrap_as {
            Some(host) => self.output.unsent.extend(protocol::wrap(host, &bytes).as_bytes()),
            None => self.output.unsent.extend(&bytes),
        }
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
