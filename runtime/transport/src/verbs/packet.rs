//! What one work request carries: any number of messages and then a trailer.
//!
//! A message follows a word that holds its length, and is padded to a whole word. The trailer comes last so that
//! in a ring, where nothing else announces a packet, its final byte does.

use super::memory::Remote;

pub const WORD: usize = 8;
/// What a packet adds to a single message.
pub const OVERHEAD: usize = 2 * WORD;

/// The sender has no credit left for another packet of messages.
pub const STARVED: u8 = 1;
/// The body is the place of a ring that the sender will watch.
pub const ANNOUNCES_RING: u8 = 2;
/// The sender may go away from now on.
pub const LEAVING: u8 = 4;
/// This is the sender's last packet on the connection, and all that it asked before is complete.
pub const CLOSING: u8 = 8;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Trailer {
    /// The length of the body, in words.
    pub words: u16,
    /// Counts a connection's packets, which keeps those in the ring in order with the others.
    pub sequence: u16,
    /// Receive buffers and ring slots that have become free for the packet's receiver to use.
    pub credits: u8,
    pub slots: u8,
    pub flags: u8,
}

impl Trailer {
    pub fn encode(self) -> [u8; WORD] {
        let [a, b] = self.words.to_le_bytes();
        let [c, d] = self.sequence.to_le_bytes();
        [a, b, c, d, self.credits, self.slots, self.flags, 1]
    }

    /// Reads a trailer. Returns `None` until its last byte has arrived.
    pub fn decode(bytes: [u8; WORD]) -> Option<Trailer> {
        let [a, b, c, d, credits, slots, flags, 1] = bytes else { return None };
        Some(Trailer {
            words: u16::from_le_bytes([a, b]),
            sequence: u16::from_le_bytes([c, d]),
            credits,
            slots,
            flags,
        })
    }

    pub fn body_len(self) -> usize {
        usize::from(self.words) * WORD
    }
}

pub fn split(packet: &[u8]) -> Option<(&[u8], Trailer)> {
    let (body, trailer) = packet.split_last_chunk()?;
    Trailer::decode(*trailer)
        .filter(|trailer| trailer.body_len() == body.len())
        .map(|trailer| (body, trailer))
}

pub fn framed_len(message: usize) -> usize {
    WORD + message.next_multiple_of(WORD)
}

/// Starts a message of `len` bytes in `room`, and returns the place for them.
pub fn frame(room: &mut [u8], len: usize) -> &mut [u8] {
    room[..WORD].copy_from_slice(&(len as u64).to_le_bytes());
    &mut room[WORD..WORD + len]
}

/// Delivers each message in `body`. Returns `None` if the body is malformed.
#[inline]
pub fn for_each_message(mut body: &[u8], mut deliver: impl FnMut(&[u8])) -> Option<()> {
    while !body.is_empty() {
        let len = u64::from_le_bytes(take(&mut body)?) as usize;
        deliver(body.get(..len)?);
        body = body.get(len.next_multiple_of(WORD)..)?;
    }
    Some(())
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    let (first, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(*first)
}

impl Remote {
    pub const LEN: usize = 2 * WORD;

    pub fn encode(self) -> [u8; Remote::LEN] {
        (u128::from(self.key) << 64 | u128::from(self.address)).to_le_bytes()
    }

    pub fn decode(bytes: &mut &[u8]) -> Option<Remote> {
        let both = u128::from_le_bytes(take(bytes)?);
        Some(Remote { address: both as u64, key: (both >> 64) as u32 })
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::verbs::seeded())]

        #[test]
        fn coalesced_messages_come_apart_again(messages in vec(vec(any::<u8>(), 0..40), 0..9), sequence: u16) {
            let mut packet = Vec::new();
            for message in &messages {
                let start = packet.len();
                packet.resize(start + framed_len(message.len()), 0xff);
                frame(&mut packet[start..], message.len()).copy_from_slice(message);
            }
            let sent = Trailer { words: (packet.len() / WORD) as u16, sequence, credits: 3, slots: 2, flags: STARVED };
            packet.extend(sent.encode());

            let ((body, trailer), mut received) = (split(&packet).unwrap(), Vec::new());
            for_each_message(body, |message| received.push(message.to_vec())).unwrap();
            prop_assert_eq!((trailer, received), (sent, messages));
            prop_assert!(split(&packet[1..]).is_none());
        }

        #[test]
        fn a_length_beyond_the_packet_is_refused(len in prop_oneof![17..40u64, 17u64.., Just(u64::MAX)]) {
            let body = [len.to_le_bytes(), [0; 8], [0; 8]].concat();
            prop_assert!(for_each_message(&body, |_| panic!("delivered")).is_none());
        }
    }
}
