//! Tells a peer that is cut off from one that computes.
//!
//! A peer that has gone quiet is probed with a read of its keep-alive target, which its device or its progress thread
//! answers. One from which nothing comes for the whole timeout is lost. Time counts in ticks that this rank has seen,
//! so neither computing nor being suspended counts against a peer. Nor does the time for which the peer itself is
//! stopped.

use std::collections::BTreeMap;

use weft_job::Alarm;
use weft_job::stop_probe::TICKS;
use weft_settings::limits;

use super::Ofi;

const POLLS_PER_CLOCK: u32 = 64;

impl Ofi {
    /// Says once that no descriptor is left. A socket provider then turns callers away, and tells only them.
    fn check_descriptors(&mut self) {
        if self.watches_descriptors
            && let Err(error) = Alarm::new()
        {
            self.watches_descriptors = false;
            self.job.say(format!("libfabric can accept no more peers: {}", limits::explain(&error)));
        }
    }

    #[cold]
    pub(super) fn check_health(&mut self) {
        self.polls_until_clock = POLLS_PER_CLOCK;
        let elapsed = self.last_tick.elapsed();
        if elapsed < self.timeout / TICKS {
            return;
        }
        self.last_tick += elapsed;
        self.check_descriptors();
        // A transfer that only waits for a slot has asked its peer nothing yet.
        let mut was_asked = BTreeMap::new();
        for transfer in &self.waiting {
            *was_asked.entry(transfer.contact).or_default() |= transfer.was_refused;
        }
        was_asked.extend(self.transfers.iter().flatten().map(|transfer| (transfer.contact, true)));

        self.stop_probes.retain(|peer| self.contacts[self.places[peer as usize] as usize].quiet_ticks > 0);
        if self.is_closing {
            was_asked.clear();
        } else {
            self.check_gaps();
        }
        for index in 0..self.contacts.len() {
            let contact = &mut self.contacts[index];
            let was_asked = was_asked.get(&index);
            if contact.heard_goodbye || !was_asked.map_or(contact.exchanges_messages(), |was| *was) {
                continue;
            }
            self.stop_probes.tick(contact.rank, &mut contact.quiet_ticks);
            if contact.quiet_ticks >= TICKS {
                let seconds = self.timeout.as_secs();
                self.lose_because(
                    index,
                    &format!("it has not answered for {seconds} s (WEFT_NETWORK_TIMEOUT)"),
                );
            } else if contact.quiet_ticks > 1 && was_asked.is_none() && !self.is_closing {
                let peer = contact.rank;
                self.probe(peer);
            }
        }
    }
}
