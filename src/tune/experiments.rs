//! What is measured for each setting, and which value wins.

use serde::Serialize;
use weft_settings::{SHM_EAGER_LIMIT, SHM_FETCH_AHEAD, SHM_PIECE_SIZE, SHM_STEP_BYTES, Setting};

/// The relative time that a value must reach to win. A smaller gain may be noise, and does not replace the value in
/// use.
const WORTHWHILE: f64 = 0.95;

/// One setting to tune, with the values and the operation to time.
pub struct Experiment {
    pub setting: &'static Setting,
    pub candidates: &'static [&'static str],
    /// The operation to time, which is one of `templates/tune.c`'s.
    pub operation: &'static str,
    /// The message sizes, in KiB. They lie on both sides of each candidate.
    pub sizes: &'static [usize],
    /// The fewest ranks for which the setting matters, or `None` for an operation between two ranks.
    pub fewest_ranks: Option<u32>,
}

pub static EXPERIMENTS: &[Experiment] = &[
    // Never less than the default, since programs come to rely on the buffering.
    Experiment {
        setting: &SHM_EAGER_LIMIT,
        candidates: &["32k", "64k"],
        operation: "pingpong",
        sizes: &[40, 48, 64],
        fewest_ranks: None,
    },
    Experiment {
        setting: &SHM_PIECE_SIZE,
        candidates: &["8k", "16k", "32k", "64k"],
        operation: "pingpong",
        sizes: &[128, 256, 1024],
        fewest_ranks: None,
    },
    Experiment {
        setting: &SHM_FETCH_AHEAD,
        candidates: &["auto", "on", "off"],
        operation: "pingpong",
        sizes: &[8, 16, 64, 128],
        fewest_ranks: None,
    },
    Experiment {
        setting: &SHM_STEP_BYTES,
        candidates: &["1k", "4k", "16k", "64k"],
        operation: "allreduce",
        sizes: &[1, 2, 4, 8, 16, 32],
        // A pair's algorithm does not depend on it.
        fewest_ranks: Some(3),
    },
];

/// The times that one value of a setting gave.
#[derive(Serialize)]
pub struct Timing {
    pub value: String,
    /// The best round's time for each size.
    pub microseconds: Vec<f64>,
}

impl Timing {
    /// Returns the geometric mean of its times over `other`'s.
    pub fn relative_to(&self, other: &Timing) -> f64 {
        let logs = self.microseconds.iter().zip(&other.microseconds).map(|(own, other)| (own / other).ln());
        (logs.sum::<f64>() / self.microseconds.len() as f64).exp()
    }
}

/// Returns the best timing. The first of `timings` is the value in use.
pub fn winner(timings: &[Timing]) -> &Timing {
    let cost = |timing: &Timing| timing.relative_to(&timings[0]);
    let better = timings.iter().filter(|timing| cost(timing) <= WORTHWHILE);
    better.min_by(|one, other| cost(one).total_cmp(&cost(other))).unwrap_or(&timings[0])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_clear_gain_over_all_sizes_replaces_the_value_in_use() {
        let winner_of = |all: &[(&str, [f64; 2])]| {
            let timing = |(value, times): &(&str, [f64; 2])| Timing {
                value: value.to_string(),
                microseconds: times.into(),
            };
            winner(&Vec::from_iter(all.iter().map(timing))).value.clone()
        };
        assert_eq!(
            winner_of(&[("old", [1.0, 100.0]), ("noise", [0.97, 97.0]), ("lopsided", [2.0, 60.0])]),
            "old"
        );
        assert_eq!(
            winner_of(&[("old", [1.0, 100.0]), ("good", [0.9, 90.0]), ("best", [0.5, 110.0])]),
            "best"
        );
    }

    #[test]
    fn every_candidate_is_accepted_and_the_default_is_among_them() {
        for Experiment { setting, candidates, .. } in EXPERIMENTS {
            assert!(candidates.contains(&setting.default), "{}", setting.name);
            candidates.iter().for_each(|candidate| setting.check(candidate).unwrap());
        }
    }
}
