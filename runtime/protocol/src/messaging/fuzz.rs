//! What any messages from a peer must leave true of sends and receives.

use std::task::Waker;

use weft_datatype::Span;
use weft_transport::{Fault, Inbox, Limits, Links, Peer, Transport, Wake};

use super::Messaging;
use crate::matching::Pattern;
use crate::wire::{Envelope, Head};

const PEER: Peer = 1;
const LONGEST: usize = 96;
const BUFFER: usize = 200;

/// A transport that takes all that is sent, which must make sense.
#[derive(Default)]
struct Sink(Vec<u8>);

impl Transport for Sink {
    fn name(&self) -> &'static str {
        "sink"
    }

    fn limits(&self) -> Limits {
        Limits { eager: LONGEST, fragment: LONGEST, read_from: usize::MAX }
    }

    fn reserve(&mut self, _: Peer, len: usize) -> Option<&mut [u8]> {
        assert!(len <= LONGEST);
        self.0 = vec![0; len];
        Some(&mut self.0)
    }

    fn commit(&mut self, _: Peer) {
        assert!(Head::read(&self.0).is_some());
    }

    fn poll(&mut self, _: &mut dyn Inbox) -> Result<(), Fault> {
        Ok(())
    }

    fn arm(&mut self) -> Wake<'_> {
        Wake::Now
    }
}

/// Checks that every head can be written again, and only the buffers of receives change.
pub fn messages<'a>(messages: impl Iterator<Item = &'a [u8]>) {
    let mut messaging =
        Messaging::new(Links::over(0, 2, Box::new(Sink::default())), 4096, Waker::noop().clone());
    let memory = Span::zeroed(3 * BUFFER);
    let (sent, received) = (memory.slice(0..BUFFER), memory.slice(BUFFER..2 * BUFFER));
    let envelope = Envelope { context: 0, source: 0, tag: 0 };
    for (len, synchronous) in [(8, false), (8, true), (BUFFER, false)] {
        messaging.send(PEER, envelope, &sent.slice(0..len), synchronous);
    }
    let mut receives = vec![messaging.receive(Pattern::new(0, Some(PEER), Some(0)), received.clone())];
    for message in messages {
        if let Some((head, payload)) = Head::read(message) {
            let mut written = vec![0; head.len() + payload.len()];
            head.write(&mut written).copy_from_slice(payload);
            assert_eq!(Head::read(&written), Some((head, payload)));
        }
        messaging.state.message(PEER, message);
        // The job would end here.
        if messaging.state.offender.is_some() {
            break;
        }
        // So that some messages find a receive, and others wait for one.
        if message.len() % 2 == 1 {
            receives.push(messaging.receive(Pattern::new(0, None, None), received.clone()));
        }
        messaging.progress();
    }
    for outcome in receives.into_iter().filter_map(|receive| messaging.outcome(receive)) {
        assert_eq!(outcome.kept, outcome.sent.min(BUFFER));
    }
    received.write(0, &[0; BUFFER]);
    assert_eq!(memory.to_vec(), [0; 3 * BUFFER]);
}
