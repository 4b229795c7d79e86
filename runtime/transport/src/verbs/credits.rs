//! Flow control on one connection.
//!
//! A packet that is sent costs a credit, and each credit is backed by a posted buffer. So no device ever finds the
//! receive queue empty, which iWARP would not survive. Credits return on any packet in the other direction, or on
//! one of their own once half the window is owed. Only such a packet may spend the last credit, so that two sides
//! can never both be left without one. A connection's last packet costs none: one more buffer is posted for it.

/// The most credits that a connection grows to.
pub const WIDEST: u8 = 64;

#[derive(Debug)]
pub struct Credits {
    held: u8,
    /// Buffers posted for the peer, and how many of them it has not been told are free.
    window: u8,
    owed: u8,
}

impl Credits {
    /// Starts with `window` buffers on each side. The connector owes the acceptor all its credits, so the first
    /// packet is the connector's, as iWARP demands.
    pub fn new(window: u8, is_connector: bool) -> Credits {
        let held = if is_connector { window } else { 0 };
        Credits { held, window, owed: held }
    }

    /// How many packets of messages may be sent.
    pub fn spare(&self) -> u8 {
        self.held.saturating_sub(1)
    }

    pub fn any(&self) -> bool {
        self.held > 0
    }

    pub fn must_repay(&self) -> bool {
        self.any() && self.owed >= self.window / 2
    }

    pub fn spend(&mut self) {
        self.held -= 1;
    }

    /// Takes the credits that are owed, to put in an outgoing packet.
    pub fn repay(&mut self) -> u8 {
        std::mem::take(&mut self.owed)
    }

    pub fn gain(&mut self, credits: u8) {
        self.held = self.held.saturating_add(credits);
    }

    /// Records that a buffer that the peer filled has been posted again.
    pub fn owe(&mut self) {
        self.owed = self.owed.saturating_add(1);
    }

    /// Doubles the window if `post` finds that many more buffers.
    pub fn widen(&mut self, post: impl FnOnce(u8) -> bool) {
        if self.window < WIDEST && post(self.window) {
            self.owed += self.window;
            self.window *= 2;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    struct Side {
        credits: Credits,
        /// The credits in each packet that has arrived here and is not yet processed.
        arrived: VecDeque<u8>,
    }

    fn send(sides: &mut [Side; 2], from: usize, repaying: bool) {
        sides[from].credits.spend();
        let credits = if repaying { sides[from].credits.repay() } else { 0 };
        let to = &mut sides[1 - from];
        to.arrived.push_back(credits);
        assert!(to.arrived.len() <= to.credits.window.into(), "a packet found no buffer");
    }

    fn step(sides: &mut [Side; 2], at: usize, action: u8) {
        let side = &mut sides[at];
        match action {
            0..3 if side.credits.spare() > 0 => send(sides, at, action > 0),
            3 if side.credits.must_repay() => send(sides, at, true),
            4..7 if let Some(credits) = side.arrived.pop_front() => {
                side.credits.gain(credits);
                side.credits.owe();
            }
            7 => side.credits.widen(|_| true),
            _ => {}
        }
    }

    proptest! {
        #![proptest_config(crate::verbs::seeded())]

        #[test]
        fn no_order_of_events_overruns_a_receiver_or_leaves_a_sender_stuck(
            widening: bool,
            actions in vec((0..2usize, 0..8u8), 0..300),
        ) {
            let mut sides = [
                Side { credits: Credits::new(4, true), arrived: [].into() },
                Side { credits: Credits::new(4, false), arrived: [].into() },
            ];
            send(&mut sides, 0, true);
            for (at, action) in actions.into_iter().filter(|(_, action)| widening || *action != 7) {
                step(&mut sides, at, action);
            }
            for turn in 0..600 {
                step(&mut sides, turn % 2, [4, 3][turn / 2 % 2]);
            }
            for side in sides {
                prop_assert!(side.arrived.is_empty(), "credit packets never stop");
                prop_assert!(side.credits.spare() > 0);
            }
        }
    }
}
