//! Ends the job when a message is lost, which a provider reports without its sender, or not at all.
//!
//! A later message shows the receiver a gap in the numbers. There may be no later one, so a sender whose probe finds
//! that a peer's receives have failed sends it a mark. If the marks are lost too, the sender ends the job.

use weft_job::stop_probe::TICKS;

use super::Ofi;
use super::envelope::Kind;

/// How many marks in a row must fail to arrive while the peer's receives fail.
const MOST_LOST_MARKS: u32 = 3;

/// What this rank knows of the messages that it and one peer are missing.
#[derive(Default)]
pub struct Losses {
    /// The number of the peer's message that is overdue, and the ticks since.
    gap: Option<u32>,
    gap_ticks: u32,
    /// The peer's failed receives and its arrivals, when it was last sent a mark for them.
    seen: [u32; 2],
    lost_marks: u32,
}

impl Ofi {
    /// Counts one tick against each message that later ones have overtaken.
    pub(super) fn check_gaps(&mut self) {
        self.gap_probes
            .retain(|peer| self.contacts[self.places[peer as usize] as usize].losses.gap.is_some());
        for index in 0..self.contacts.len() {
            let contact = &mut self.contacts[index];
            let gap = contact.order.gap().filter(|_| !contact.heard_goodbye);
            if std::mem::replace(&mut contact.losses.gap, gap) != gap {
                contact.losses.gap_ticks = 0;
            }
            let Some(number) = gap else { continue };
            self.gap_probes.tick(contact.rank, &mut contact.losses.gap_ticks);
            if contact.losses.gap_ticks >= TICKS {
                let seconds = self.timeout.as_secs();
                let mut cause =
                    format!("its message {number} has not come in the {seconds} s since a later one did");
                if let Some(failure) = &self.last_failed_receive {
                    cause = format!("{cause}, and a receive failed here: {failure}");
                }
                self.lose_because(index, &cause);
            }
        }
    }

    /// Takes the keep-alive word that a probe has read.
    pub(super) fn take_probe(&mut self, index: usize, [failures, arrivals]: [u32; 2]) {
        let contact = &self.contacts[index];
        let [known_failures, known_arrivals] = contact.losses.seen;
        let is_done = self.is_closing || contact.heard_goodbye;
        if failures == known_failures || !contact.was_greeted || is_done || self.next_slot(index).is_none() {
            return;
        }
        let losses = &mut self.contacts[index].losses;
        losses.lost_marks = if arrivals == known_arrivals { losses.lost_marks + 1 } else { 0 };
        losses.seen = [failures, arrivals];
        if losses.lost_marks > MOST_LOST_MARKS {
            let cause = format!("its last receives have all failed, {failures} in all; check its adapter");
            return self.lose_because(index, &cause);
        }
        self.post(index, 0, Kind::Mark);
    }
}
