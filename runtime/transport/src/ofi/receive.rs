//! Completions, and the messages among them.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::Ofi;
use super::endpoint::{Code, Failure, empty_batch};
use super::envelope::{Envelope, Kind};
use super::progress_thread::Kept;
use super::slots::{RECEIVES, SENDS, TRANSFERS};
use super::sys::fi_cq_msg_entry;
use crate::{Fault, Inbox};

/// Adds one to a counter that only this thread writes.
fn count(counter: &AtomicU32) {
    counter.store(counter.load(Relaxed).wrapping_add(1), Relaxed);
}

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
            Err(failure) => self.take_failure(failure),
        }
    }

    #[cold]
    fn take_kept(&mut self, inbox: &mut dyn Inbox) {
        for kept in std::mem::take(&mut self.progress_thread.kept) {
            match kept {
                Kept::Message(bytes) => self.take_message(&bytes, inbox),
                Kept::Entry(entry) => self.take_entry(&entry, inbox),
                Kept::Failure(failure) => self.take_failure(failure),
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
        count(&self.slots.keep_alive().arrivals);
        let index = self.contact(envelope.from);
        let contact = &mut self.contacts[index];
        contact.quiet_ticks = 0;
        contact.has_greeted = true;
        contact.order.arrive(envelope, body, |envelope, body| match envelope.kind {
            Kind::Data => inbox.message(envelope.from, body),
            Kind::Mark => {}
            Kind::Goodbye => contact.heard_goodbye = true,
        });
    }

    #[cold]
    fn take_failure(&mut self, Failure { context, cause }: Failure) {
        match self.slots.slot_of(context) {
            // Anyone can send too much, or hang up half way. If it was a peer, `losses` finds that out.
            Some(slot) if RECEIVES.contains(&slot) => {
                self.counters.rejected += 1;
                count(&self.slots.keep_alive().failures);
                self.last_failed_receive = Some(cause);
                self.idle_receives.push(slot);
            }
            Some(slot) if SENDS.contains(&slot) => {
                self.lose_because(self.holders[slot], &cause);
                self.free_send(slot);
            }
            Some(slot) => {
                if let Some(transfer) = self.transfers[slot - TRANSFERS.start].take() {
                    self.lose_because(transfer.contact, &cause);
                }
            }
            None if self.is_closing => {}
            None => self.deferred_fault.defer(self.fault("has failed", &cause)),
        }
    }

    #[cold]
    pub(super) fn lose(&mut self, index: usize, code: Code) {
        self.lose_because(index, &self.endpoint.explain(code));
    }

    pub(super) fn lose_because(&mut self, index: usize, cause: &str) {
        let contact = &mut self.contacts[index];
        if !std::mem::replace(&mut contact.heard_goodbye, true) && !self.is_closing {
            let cause = format!("{cause}{}", self.shortage().unwrap_or_default());
            self.deferred_fault.defer(self.fault(&format!("lost {}", self.contacts[index]), &cause));
        }
    }

    /// Says that a provider that connects to each peer may have run out of something, if this rank has many. It
    /// reports that as silence, or as a refused connection.
    fn shortage(&self) -> Option<String> {
        let (offer, peers) = (self.endpoint.offer(), self.contacts.len());
        let (resource, instead) = match offer.is_over_sockets() {
            true => ("descriptors (ulimit -n)", "tcp"),
            false => ("queue pairs (max_qp in `ibv_devinfo -v`)", "verbs"),
        };
        (offer.connects() && peers > self.connection_limit).then(|| {
            format!(
                "; the provider connects to each of this rank's {peers} peers, and may have run out of {resource}. \
                 The {instead} transport keeps to WEFT_CONNECTION_LIMIT"
            )
        })
    }

    fn fault(&self, what: &str, cause: &str) -> Fault {
        let offer = self.endpoint.offer();
        Fault::new(format!("libfabric's {} provider on {} {what}: {cause}", offer.provider, offer.device))
    }
}
