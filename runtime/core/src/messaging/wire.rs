//! The messages between engines. Every one begins with the same 16-byte header, in little-endian order.

pub use weft_transport::HEADER;
use weft_transport::RemoteKey;

const KIND_SHIFT: u32 = 28;
const SOURCE_MASK: u32 = (1 << KIND_SHIFT) - 1;

/// What a receive is matched by.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Envelope {
    pub context: u64,
    pub source: u32,
    pub tag: i32,
}

impl Envelope {
    /// As a source, the number by which a receiver in another world knows the sender.
    pub const SENDER: u32 = SOURCE_MASK;
}

/// A message whose data stays with its sender until it is received.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Offer {
    /// The sender's transfer.
    pub send: u32,
    pub len: usize,
    pub key: Option<RemoteKey>,
}

/// How a receiver would like its pieces.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Wish {
    Plain,
    PastCache,
    /// Plain, and the sender may push its next messages.
    Unasked,
}

/// What comes before a message's payload.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Head {
    /// The payload is the whole message.
    Eager(Envelope),
    /// The same, and the sender waits for `Received`.
    Synchronous(Envelope, u32),
    /// A payload is the ticket to data on a GPU.
    Offer(Envelope, Offer),
    /// Asks for the first `len` bytes of an offer, as `Data`.
    Ask {
        send: u32,
        receive: u32,
        len: usize,
        wish: Wish,
    },
    /// A message follows unasked, as `Pushed`, and its sender waits for `Received`.
    Push {
        to: Envelope,
        send: u32,
        len: u32,
    },
    Pushed,
    Data {
        receive: u32,
    },
    Received {
        send: u32,
    },
    /// A request to the window of this name, or an answer.
    Window(u64),
    /// The receiver holds this much less on the sender's behalf.
    Credit(u32),
    /// Asks for an unmatched message to be dropped. The answer, if it was, is `Withdrawn`.
    Withdraw {
        send: u32,
    },
    Withdrawn {
        send: u32,
    },
    /// The communicator of this name is revoked.
    Revoke(u64),
}

impl Head {
    #[inline(always)]
    pub fn len(&self) -> usize {
        match self {
            Head::Synchronous(..) | Head::Push { .. } => HEADER + 8,
            Head::Offer(_, Offer { key: None, .. }) => HEADER + 16,
            Head::Offer(..) => HEADER + 40,
            _ => HEADER,
        }
    }

    /// Returns the rest of `room`.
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
            Head::Eager(to) => put(0, to.context, to.tag as u32, to.source, &[]),
            Head::Synchronous(to, send) => put(1, to.context, to.tag as u32, to.source, &[send.into()]),
            Head::Offer(to, Offer { send, len, key }) => {
                let [a, b, c] = key.unwrap_or_default();
                put(
                    2 + u32::from(key.is_some()),
                    to.context,
                    to.tag as u32,
                    to.source,
                    &[send.into(), len as u64, a, b, c],
                );
            }
            Head::Ask { send, receive, len, wish } => {
                put([4, 11, 12][wish as usize], len as u64, send, receive, &[])
            }
            Head::Push { to, send, len } => {
                put(13, to.context, to.tag as u32, to.source, &[u64::from(len) << 32 | u64::from(send)])
            }
            Head::Pushed => put(14, 0, 0, 0, &[]),
            Head::Data { receive } => put(5, 0, receive, 0, &[]),
            Head::Received { send } => put(6, 0, send, 0, &[]),
            Head::Window(name) => put(10, name, 0, 0, &[]),
            Head::Credit(amount) => put(7, 0, amount, 0, &[]),
            Head::Withdraw { send } => put(8, 0, send, 0, &[]),
            Head::Withdrawn { send } => put(9, 0, send, 0, &[]),
            Head::Revoke(name) => put(15, name, 0, 0, &[]),
        }
        payload
    }

    /// The short path's part of [`Head::read`].
    #[inline(always)]
    pub fn read_eager(message: &[u8]) -> Option<(Envelope, &[u8])> {
        let (kind, envelope, payload) = split(message)?;
        (kind == 0).then_some((envelope, payload))
    }

    pub fn read(message: &[u8]) -> Option<(Head, &[u8])> {
        let (kind, envelope, mut rest) = split(message)?;
        let mut word = || Some(u64::from_le_bytes(*rest.split_off(..8)?.first_chunk()?));
        let narrow = envelope.tag as u32;
        let ask =
            |wish| Head::Ask { send: narrow, receive: envelope.source, len: envelope.context as usize, wish };
        let head = match kind {
            0 => Head::Eager(envelope),
            1 => Head::Synchronous(envelope, word()? as u32),
            2 | 3 => {
                let (send, len) = (word()? as u32, word()? as usize);
                let key = if kind == 3 { Some([word()?, word()?, word()?]) } else { None };
                Head::Offer(envelope, Offer { send, len, key })
            }
            4 => ask(Wish::Plain),
            11 => ask(Wish::PastCache),
            12 => ask(Wish::Unasked),
            13 => {
                word().map(|both| Head::Push { to: envelope, send: both as u32, len: (both >> 32) as u32 })?
            }
            14 => Head::Pushed,
            5 => Head::Data { receive: narrow },
            6 => Head::Received { send: narrow },
            10 => Head::Window(envelope.context),
            7 => Head::Credit(narrow),
            8 => Head::Withdraw { send: narrow },
            9 => Head::Withdrawn { send: narrow },
            15 => Head::Revoke(envelope.context),
            _ => return None,
        };
        Some((head, rest))
    }
}

#[inline(always)]
fn split(message: &[u8]) -> Option<(u32, Envelope, &[u8])> {
    let (context, rest) = message.split_first_chunk()?;
    let (second, rest) = rest.split_first_chunk()?;
    let (context, second) = (u64::from_le_bytes(*context), u64::from_le_bytes(*second));
    let (tag, high) = (second as i32, (second >> 32) as u32);
    Some((high >> KIND_SHIFT, Envelope { context, source: high & SOURCE_MASK, tag }, rest))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::simulator::seeded;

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
