//! Messages on their way out.

use super::Ofi;
use super::contact::Contact;
use super::envelope::{ENVELOPE, Envelope, Kind};
use super::slots::SENDS;
use crate::Peer;

/// The most send slots of one peer, since one that takes nothing must not hold every buffer.
const MOST_PER_PEER: usize = (SENDS.end - SENDS.start) / 4;

impl Ofi {
    /// Returns the place of `peer` in `contacts`, and looks it up if it is new.
    pub(super) fn contact(&mut self, peer: Peer) -> usize {
        if self.places[peer as usize] == u32::MAX {
            let contact = self.visit(|ofi| Contact::look_up(&ofi.job, &ofi.endpoint, peer, ofi.buffer_len));
            self.places[peer as usize] = self.contacts.len() as u32;
            self.contacts.push(contact.unwrap_or_else(|fault| self.job.fail(fault)));
        }
        self.places[peer as usize] as usize
    }

    /// Returns the slot that the next message to this contact is written in.
    pub(super) fn next_slot(&self, index: usize) -> Option<usize> {
        let contact = &self.contacts[index];
        self.free_sends
            .last()
            .copied()
            .filter(|_| contact.refused.is_none() && contact.slots_held < MOST_PER_PEER)
    }

    /// Sends the `len` bytes that follow the envelope in [`Ofi::next_slot`].
    pub(super) fn post(&mut self, index: usize, len: usize, kind: Kind) {
        let Some(slot) = self.free_sends.pop() else { return };
        let contact = &mut self.contacts[index];
        let envelope = Envelope { from: self.job.rank, number: contact.numbered, kind };
        // SAFETY: the slot was free.
        unsafe { self.slots.buffer(slot).first(ENVELOPE).bytes_mut() }
            .copy_from_slice(&envelope.seal(&contact.secret));
        contact.numbered = contact.numbered.wrapping_add(1);
        contact.said_goodbye |= kind == Kind::Goodbye;
        contact.slots_held += 1;
        self.holders[slot] = index;
        if !self.try_send(slot, ENVELOPE + len) {
            self.contacts[index].refused = Some((slot, ENVELOPE + len));
            self.refusing.push(index);
        }
    }

    /// Gives a slot's message to the provider. Returns `false` if it must be given again later.
    fn try_send(&mut self, slot: usize, len: usize) -> bool {
        let contact = &self.contacts[self.holders[slot]];
        let message = self.slots.buffer(slot).first(len);
        // Closing must know when a goodbye has left.
        let is_injected = len <= self.endpoint.offer().longest_inject && !contact.said_goodbye;
        // SAFETY: the slot is not used again until it is freed.
        let outcome = unsafe {
            if is_injected {
                self.endpoint.inject(message.bytes(), contact.address)
            } else {
                self.endpoint.send(message, self.descriptor, contact.address, self.slots.context(slot))
            }
        };
        match outcome {
            Ok(true) if is_injected => {
                self.counters.injected += 1;
                self.free_send(slot);
            }
            Ok(_) => {}
            Err(code) => {
                self.lose(self.holders[slot], code);
                self.free_send(slot);
            }
        }
        outcome != Ok(false)
    }

    pub(super) fn free_send(&mut self, slot: usize) {
        self.contacts[self.holders[slot]].slots_held -= 1;
        self.free_sends.push(slot);
    }

    pub(super) fn retry_refused(&mut self) {
        let mut refusing = std::mem::take(&mut self.refusing);
        refusing.retain(|&index| {
            let is_refused =
                self.contacts[index].refused.is_some_and(|(slot, len)| !self.try_send(slot, len));
            if !is_refused {
                self.contacts[index].refused = None;
            }
            is_refused
        });
        self.refusing = refusing;
    }
}
