//! Completions, and the messages among them.

use super::Ofi;
use super::endpoint::{Code, Failure, empty_batch};
use super::envelope::Envelope;
use super::progress_thread::Kept;
use super::slots::{RECEIVES, SENDS, TRANSFERS};
use super::sys::fi_cq_msg_entry;
use crate::{Fault, Inbox};

impl Ofi {
    pub(super) fn post_receives(&mut self) -> Result<(), Fault> {
        while let Some(&slot) = self.idle_receives.last() {
            let buffer = self.slots.buffer(slot).first(self.buffer_len);
            // SAFETY: the slot is not used again until it completes.
            match unsafe { self.endpoint.receive(buffer, self.descriptor, self.slots.context(slot)) } {
                Ok(true) => self.idle_receives.pop(),
                Ok(false) => break,
                Err(code) => return Err(self.fault("cannot post a receive", &self.endpoint.explain(code))),
            };
        }
        Ok(())
    }

    pub(super) fn take_completions(&mut self, inbox: &mut dyn Inbox) {
        if !self.progress_thread.kept.is_empty() {
            self.take_kept(inbox);
        }
        let mut entries = empty_batch();
        match self.endpoint.complete(&mut entries) {
            Ok(count) => entries[..count].iter().for_each(|entry| self.take_entry(entry, inbox)),
            Err(failure) => self.take_failure(&failure),
        }
    }

    #[cold]
    fn take_kept(&mut self, inbox: &mut dyn Inbox) {
        for kept in std::mem::take(&mut self.progress_thread.kept) {
            match kept {
                Kept::Message(bytes) => self.take_message(&bytes, inbox),
                Kept::Entry(entry) => self.take_entry(&entry, inbox),
                Kept::Failure(failure) => self.take_failure(&failure),
            }
        }
    }

    fn take_entry(&mut self, entry: &fi_cq_msg_entry, inbox: &mut dyn Inbox) {
        match self.slots.slot_of(entry.op_context) {
            Some(slot) if RECEIVES.contains(&slot) => {
                self.idle_receives.push(slot);
                // SAFETY: the provider has finished with the slot, and gets it back only after this.
                self.take_message(unsafe { self.slots.buffer(slot).first(entry.len).bytes() }, inbox);
            }
            Some(slot) if SENDS.contains(&slot) => self.free_send(slot),
            Some(slot) => self.finish_part(slot, inbox),
            None => {}
        }
    }

    fn take_message(&mut self, bytes: &[u8], inbox: &mut dyn Inbox) {
        let Some((envelope, body)) =
            Envelope::open(bytes, &self.secret).filter(|(it, _)| it.from < self.job.size)
        else {
            self.counters.rejected += 1;
            return;
        };
        let index = self.contact(envelope.from);
        let contact = &mut self.contacts[index];
        contact.quiet_ticks = 0;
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
                if let Some(transfer) = self.transfers[slot - TRANSFERS.start].take() {
                    self.lose(transfer.contact, code);
                }
            }
            None if self.is_closing => {}
            None => self.deferred_fault.defer(self.fault("lost a peer", &self.endpoint.explain(code))),
        }
    }

    #[cold]
    pub(super) fn lose(&mut self, index: usize, code: Code) {
        self.lose_because(index, &self.endpoint.explain(code));
    }

    pub(super) fn lose_because(&mut self, index: usize, cause: &str) {
        let contact = &mut self.contacts[index];
        if !std::mem::replace(&mut contact.heard_goodbye, true) && !self.is_closing {
            self.deferred_fault.defer(self.fault(&format!("lost {}", self.contacts[index]), cause));
        }
    }

    fn fault(&self, what: &str, cause: &str) -> Fault {
        let offer = self.endpoint.offer();
        Fault::new(format!("libfabric's {} provider on {} {what}: {cause}", offer.provider, offer.device))
    }
}
