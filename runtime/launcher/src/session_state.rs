//! How far a rank is with MPI, for the ranks that wait for it without a barrier.

use serde::{Deserialize, Serialize};
use weft_pmi::{Entry, Presence};

/// How far one rank's present program has come.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct SessionState {
    /// How many MPI programs the rank's script has run before this one. Each meets the others' of the same number.
    pub run: u32,
    /// The last round in which this program has committed.
    pub round: Option<u32>,
    /// Whether it has finalized since.
    pub has_left: bool,
    pub has_exited: bool,
}

impl SessionState {
    /// Returns how the rank appears to a program with this `run`, in this `round`.
    pub fn presence(self, run: u32, round: u32) -> Presence {
        let has_committed = (self.run, self.round) == (run, Some(round));
        if self.has_exited || self.run > run || has_committed && self.has_left {
            Presence::Gone
        } else if has_committed {
            Presence::Present
        } else {
            Presence::Awaited
        }
    }
}

/// A rank's new state, on its way to the hosts that have subscribed to it.
#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub struct SessionUpdate {
    pub rank: u32,
    pub state: SessionState,
    /// What it has committed, unless that was told before.
    pub entries: Vec<Entry>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rank_is_present_only_to_its_own_run_and_round() {
        let committed = SessionState { run: 1, round: Some(0), ..SessionState::default() };
        let left = SessionState { has_left: true, ..committed };
        let exited = SessionState { has_exited: true, ..committed };
        let seen =
            |it: SessionState| [(0, 0), (1, 0), (1, 1), (2, 0)].map(|(run, round)| it.presence(run, round));
        use Presence::*;
        assert_eq!(seen(SessionState::default()), [Awaited; 4]);
        assert_eq!(seen(committed), [Gone, Present, Awaited, Awaited]);
        assert_eq!(seen(left), [Gone, Gone, Awaited, Awaited]);
        assert_eq!(seen(exited), [Gone; 4]);
    }
}
