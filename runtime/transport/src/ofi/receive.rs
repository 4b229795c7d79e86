//! Completions, and the messages among them.

use super::Ofi;
use super::endpoint::{Code, Failure};
use super::envelope::Envelope;
use super::slots::{READS, RECEIVES, SENDS};
use super::sys::{Zeroed, fi_cq_msg_entry};
use crate::{Fault, Inbox};

impl Ofi {
    pub(super) fn post_receives(&mut self) -> Result<(), Fault> {
        while let Some(&slot) = self.idle_receives.last() {
            let buffer = self.slots.buffer(slot).first(self.buffer_len);
            // SAFETY: the slot is not used again until it completes.
            match unsafe { self.endpoint.receive(buffer, self.descriptor, self.slots.context(slot)) } {
                Ok(true) => self.idle_receives.pop(),
                Ok(false) => break,
                Err(code) => return Err(self.fault("cannot post a receive", code)),
            };
        }
        Ok(())
    }

    pub(super) fn take_completions(&mut self, inbox: &mut dyn Inbox) {
        let mut entries = [(); 16].map(|()| fi_cq_msg_entry::zeroed());
        let count = self.endpoint.complete(&mut entries).unwrap_or_else(|failure| {
            self.take_failure(&failure);
            0
        });
        for entry in &entries[..count] {
            match self.slots.slot_of(entry.op_context) {
                Some(slot) if RECEIVES.contains(&slot) => self.take_message(slot, entry.len, inbox),
                Some(slot) if SENDS.contains(&slot) => self.free_send(slot),
                Some(slot) => self.part_was_read(slot, inbox),
                None => {}
            }
        }
    }

    fn take_message(&mut self, slot: usize, len: usize, inbox: &mut dyn Inbox) {
        self.idle_receives.push(slot);
        // SAFETY: the provider has finished with the slot, and gets it back only after this.
        let bytes = unsafe { self.slots.buffer(slot).first(len).bytes() };
        let Some((envelope, body)) =
            Envelope::open(bytes, &self.secret).filter(|(it, _)| it.from < self.job.size)
        else {
            self.counters.rejected += 1;
            return;
        };
        let index = self.contact(envelope.from);
        let contact = &mut self.contacts[index];
        contact.order.arrive(envelope, body, |envelope, body| {
            if envelope.is_goodbye {
                contact.heard_goodbye = true;
            } else if std::mem::replace(&mut contact.has_greeted, true) {
                inbox.message(envelope.from, body);
            }
        });
    }

    #[cold]
    fn take_failure(&mut self, &Failure { context, code }: &Failure) {
        match self.slots.slot_of(context) {
            // Anyone can send too much, or hang up half way. If it was a peer, its own send fails too.
            Some(slot) if RECEIVES.contains(&slot) => {
                self.counters.rejected += 1;
                self.idle_receives.push(slot);
            }
            Some(slot) if SENDS.contains(&slot) => {
                self.lose(self.holders[slot], code);
                self.free_send(slot);
            }
            Some(slot) => {
                if let Some(read) = self.reads[slot - READS.start].take() {
                    self.lose(read.contact, code);
                }
            }
            None if self.closing_since.is_some() => {}
            None => self.verdict.reach(self.fault("lost a peer", code)),
        }
    }

    #[cold]
    pub(super) fn lose(&mut self, index: usize, code: Code) {
        let contact = &mut self.contacts[index];
        if !std::mem::replace(&mut contact.heard_goodbye, true) && self.closing_since.is_none() {
            self.verdict.reach(self.fault(&format!("lost {}", self.contacts[index]), code));
        }
    }

    fn fault(&self, what: &str, code: Code) -> Fault {
        let (offer, cause) = (self.endpoint.offer(), self.endpoint.explain(code));
        Fault::new(format!("libfabric's {} provider on {} {what}: {cause}", offer.provider, offer.device))
    }
}
