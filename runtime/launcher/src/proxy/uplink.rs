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
        while !self.unsent.is_empty() {
            match rustix::io::write(&self.descriptor, self.unsent.as_slices().0) {
                Ok(count) => drop(self.unsent.drain(..count)),
                Err(Errno::AGAIN | Errno::INTR) => break,
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }
}

pub struct Uplink {
    pub input: OwnedFd,
    pub output: Outbox,
    /// The name that a remote proxy puts on its lines.
    wrap_as: Option<String>,
    decoder: Decoder,
}

impl Uplink {
    pub fn new(input: OwnedFd, output: OwnedFd, wrap_as: Option<&str>) -> io::Result<Uplink> {
        ioctl_fionbio(&input, true)?;
        Ok(Uplink {
            input,
            output: Outbox::new(output)?,
            wrap_as: wrap_as.map(Into::into),
            decoder: Decoder::default(),
        })
    }

    pub fn is_remote(&self) -> bool {
        self.wrap_as.is_some()
    }

    pub fn report(&mut self, report: Report) {
        let bytes = protocol::encode(&report);
        match &self.wrap_as {
            Some(host) => self.output.unsent.extend(protocol::wrap(host, &bytes).as_bytes()),
            None => self.output.unsent.extend(&bytes),
        }
    }

    /// `None` once the head has gone.
    pub fn receive(&mut self, scratch: &mut [u8]) -> Option<Vec<Order>> {
        self.decoder.feed(read_some(&self.input, scratch)?).ok()
    }
}

/// What a descriptor that does not block has now, or `None` at its end.
pub fn read_some<'a>(source: &OwnedFd, scratch: &'a mut [u8]) -> Option<&'a [u8]> {
    match rustix::io::read(source, &mut *scratch) {
        Err(Errno::AGAIN | Errno::INTR) => Some(&[]),
        Ok(0) | Err(_) => None,
        Ok(count) => Some(&scratch[..count]),
    }
}
