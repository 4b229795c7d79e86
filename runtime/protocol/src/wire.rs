//! The messages between processes. Every one begins with the same 16-byte header, in little-endian order.

pub use weft_transport::HEADER;
use weft_transport::RemoteKey;

const KIND_SHIFT: u32 = 28;
const SOURCE_MASK: u32 = (1 << KIND_SHIFT) - 1;
/// The first word of a `Stop`, which shares its kind with `Ack`.
const STOP: u64 = 1;

/// The numbers in the header's top four bits.
mod kind {
    pub const EAGER: u32 = 0;
    pub const SYNCHRONOUS: u32 = 1;
    pub const RTS: u32 = 2;
    pub const RTS_WITH_KEY: u32 = 3;
    pub const CTS: u32 = 4;
    pub const DATA: u32 = 5;
    pub const ACK: u32 = 6;
    pub const FLOW: u32 = 7;
    pub const CANCEL: u32 = 8;
    pub const CANCELLED: u32 = 9;
    pub const ACTIVE: u32 = 10;
    pub const CTS_PAST_CACHE: u32 = 11;
    pub const CTS_WITH_PERMIT: u32 = 12;
    pub const FRAGMENTED: u32 = 13;
    pub const FRAGMENT: u32 = 14;
    pub const REVOKE: u32 = 15;
}

/// What a receive is matched by.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Envelope {
    pub context: u64,
    pub source: u32,
    pub tag: i32,
}

impl Envelope {
    /// As a source, this stands for the number by which a receiver in a remote world knows the sender.
    pub const SENDER: u32 = SOURCE_MASK;
}

/// A rendezvous request: it announces a message whose data stays with its sender until it is matched.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Rts {
    /// The sender's transfer.
    pub send: u32,
    pub len: usize,
    /// The key to the sender's buffer, if the receiver may read it.
    pub key: Option<RemoteKey>,
}

/// How a CTS asks for its data to be sent.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Delivery {
    Plain,
    /// The sender writes the data with stores that bypass its cache.
    PastCache,
    /// The data is sent plainly, and the sender's next messages may go as eager fragments.
    PlainWithPermit,
}

/// What a flow-control message says of its amount of credit. See the `credit` module.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    /// The receiver has freed this much, and the sender may spend it again.
    Return,
    /// The sender lacks this much for its next message, and waits for a grant or a refusal.
    Request,
    /// The sender gets this much, which meets its request.
    Grant,
    /// The sender gets this much, which does not meet its request.
    Refusal,
    /// The receiver wants up to this much of its loan back.
    Recall,
    /// The sender gives up this much, in answer to a recall.
    Repayment,
}

const FLOWS: [Flow; 6] =
    [Flow::Return, Flow::Request, Flow::Grant, Flow::Refusal, Flow::Recall, Flow::Repayment];

/// The header of an active message, whose meaning is its handler's own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ActiveHeader {
    pub kind: u32,
    pub word: u64,
}

/// What comes before a message's payload. `send` and `receive` name a transfer of the sender and of the receiver.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Head {
    /// The payload is a whole message.
    Eager(Envelope),
    /// The payload is a whole message, whose send waits for `Ack`.
    Synchronous(Envelope, u32),
    /// A rendezvous begins. A payload is the ticket to data on a GPU.
    Rts(Envelope, Rts),
    /// The receiver is clear to be sent the first `len` bytes, as `Data`.
    Cts {
        send: u32,
        receive: u32,
        len: usize,
        delivery: Delivery,
    },
    /// The payload is the next piece of a rendezvous.
    Data {
        send: u32,
        receive: u32,
    },
    /// The receiver has read what it had asked to be sent, and needs no more `Data`.
    Stop {
        send: u32,
    },
    /// A message follows as eager fragments, and its send waits for `Ack`.
    Fragmented {
        to: Envelope,
        send: u32,
        len: u32,
    },
    /// The payload is the next eager fragment.
    Fragment,
    /// The send is matched, and its receiver needs nothing more from its buffer.
    Ack {
        send: u32,
    },
    /// The sender asks for an unmatched message to be dropped. The answer, if it was, is `Cancelled`.
    Cancel {
        send: u32,
    },
    Cancelled {
        send: u32,
    },
    Flow(Flow, u32),
    /// An active message goes to the handler that has this number.
    Active(u32, ActiveHeader),
    /// The communicator of this name is revoked. The payload lists the peers to whom the receiver passes that on.
    Revoke(u64),
}

impl Head {
    #[inline(always)]
    pub fn len(&self) -> usize {
        match self {
            Head::Synchronous(..) | Head::Fragmented { .. } => HEADER + 8,
            Head::Rts(_, Rts { key: None, .. }) => HEADER + 16,
            Head::Rts(..) => HEADER + 40,
            _ => HEADER,
        }
    }

    /// Writes the head at the front of `room`, and returns the rest.
    #[inline(always)]
    pub fn write<'a>(&self, room: &'a mut [u8]) -> &'a mut [u8] {
        let (head, payload) = room.split_at_mut(self.len());
        let mut put = |kind: u32, wide: u64, narrow: u32, source: u32, extra: &[u64]| {
            head[..8].copy_from_slice(&wide.to_le_bytes());
            head[8..HEADER].copy_from_slice(
                &(u64::from(kind << KIND_SHIFT | source) << 32 | u64::from(narrow)).to_le_bytes(),
            );
            for (bytes, word) in head[HEADER..].chunks_exact_mut(8).zip(extra) {
                bytes.copy_from_slice(&word.to_le_bytes());
            }
        };
        match *self {
            Head::Eager(to) => put(kind::EAGER, to.context, to.tag as u32, to.source, &[]),
            Head::Synchronous(to, send) => {
                put(kind::SYNCHRONOUS, to.context, to.tag as u32, to.source, &[send.into()]);
            }
            Head::Rts(to, Rts { send, len, key }) => {
                let kind = if key.is_some() { kind::RTS_WITH_KEY } else { kind::RTS };
                let [a, b, c] = key.unwrap_or_default();
                put(kind, to.context, to.tag as u32, to.source, &[send.into(), len as u64, a, b, c]);
            }
            Head::Cts { send, receive, len, delivery } => {
                let kind = match delivery {
                    Delivery::Plain => kind::CTS,
                    Delivery::PastCache => kind::CTS_PAST_CACHE,
                    Delivery::PlainWithPermit => kind::CTS_WITH_PERMIT,
                };
                put(kind, len as u64, send, receive, &[]);
            }
            Head::Data { send, receive } => put(kind::DATA, send.into(), receive, 0, &[]),
            Head::Stop { send } => put(kind::ACK, STOP, send, 0, &[]),
            Head::Fragmented { to, send, len } => {
                let both = u64::from(len) << 32 | u64::from(send);
                put(kind::FRAGMENTED, to.context, to.tag as u32, to.source, &[both]);
            }
            Head::Fragment => put(kind::FRAGMENT, 0, 0, 0, &[]),
            Head::Ack { send } => put(kind::ACK, 0, send, 0, &[]),
            Head::Cancel { send } => put(kind::CANCEL, 0, send, 0, &[]),
            Head::Cancelled { send } => put(kind::CANCELLED, 0, send, 0, &[]),
            Head::Flow(flow, amount) => put(kind::FLOW, 0, amount, flow as u32, &[]),
            Head::Active(handler, header) => put(kind::ACTIVE, header.word, header.kind, handler, &[]),
            Head::Revoke(name) => put(kind::REVOKE, name, 0, 0, &[]),
        }
        payload
    }

    /// Reads an eager message and no other kind. This is the short path's part of [`Head::read`].
    #[inline(always)]
    pub fn read_eager(message: &[u8]) -> Option<(Envelope, &[u8])> {
        let (kind, envelope, payload) = split(message)?;
        (kind == kind::EAGER).then_some((envelope, payload))
    }

    /// Splits a message into its head and its payload. Returns `None` if it is malformed.
    pub fn read(message: &[u8]) -> Option<(Head, &[u8])> {
        let (kind, envelope, mut rest) = split(message)?;
        let mut word = || Some(u64::from_le_bytes(*rest.split_off(..8)?.first_chunk()?));
        let Envelope { context: wide, source, tag } = envelope;
        let narrow = tag as u32;
        let cts = |delivery| Head::Cts { send: narrow, receive: source, len: wide as usize, delivery };
        let head = match kind {
            kind::EAGER => Head::Eager(envelope),
            kind::SYNCHRONOUS => Head::Synchronous(envelope, word()? as u32),
            kind::RTS | kind::RTS_WITH_KEY => {
                let send = word()? as u32;
                let len = word()? as usize;
                let key = if kind == kind::RTS { None } else { Some([word()?, word()?, word()?]) };
                Head::Rts(envelope, Rts { send, len, key })
            }
            kind::CTS => cts(Delivery::Plain),
            kind::CTS_PAST_CACHE => cts(Delivery::PastCache),
            kind::CTS_WITH_PERMIT => cts(Delivery::PlainWithPermit),
            kind::DATA => Head::Data { send: wide as u32, receive: narrow },
            kind::FRAGMENTED => {
                let both = word()?;
                Head::Fragmented { to: envelope, send: both as u32, len: (both >> 32) as u32 }
            }
            kind::FRAGMENT => Head::Fragment,
            kind::ACK if wide == STOP => Head::Stop { send: narrow },
            kind::ACK => Head::Ack { send: narrow },
            kind::CANCEL => Head::Cancel { send: narrow },
            kind::CANCELLED => Head::Cancelled { send: narrow },
            kind::FLOW => Head::Flow(*FLOWS.get(source as usize)?, narrow),
            kind::ACTIVE => Head::Active(source, ActiveHeader { kind: narrow, word: wide }),
            kind::REVOKE => Head::Revoke(wide),
            _ => return None,
        };
        Some((head, rest))
    }
}

#[inline(always)]
fn split(message: &[u8]) -> Option<(u32, Envelope, &[u8])> {
    let (context, rest) = message.split_first_chunk()?;
    let (second, rest) = rest.split_first_chunk()?;
    let context = u64::from_le_bytes(*context);
    let second = u64::from_le_bytes(*second);
    let (tag, high) = (second as i32, (second >> 32) as u32);
    Some((high >> KIND_SHIFT, Envelope { context, source: high & SOURCE_MASK, tag }, rest))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use weft_simulator::seeded;

    use super::*;

    proptest! {
        #![proptest_config(seeded(2000))]

        #[test]
        fn whatever_is_read_is_written_back_as_the_same_head(bytes in prop::collection::vec(any::<u8>(), 0..70)) {
            if let Some((head, payload)) = Head::read(&bytes) {
                let mut written = vec![0; head.len() + payload.len()];
                head.write(&mut written).copy_from_slice(payload);
                prop_assert_eq!(Head::read(&written), Some((head, payload)));
            }
        }
    }
}
