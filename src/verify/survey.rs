//! Chooses which pairs of hosts to try, and tells from their trials which hosts fail or are slow.
//!
//! Each host is first tried with its two neighbours in a ring. One good trial clears both of its hosts, so a bad
//! host's partners are not blamed with it. A host that is left over is then tried with a cleared one. That makes at
//! most four trials for each host, and those of one round share no host and run at once.

use std::collections::BTreeSet;

use crate::error::Result;

/// Two hosts, by their places in the list. They are the same in a trial of one host by itself.
pub type Pair = [usize; 2];

/// How many times the usual latency is slow. Crossing a whole fabric of switches can double it.
const SLOW_LATENCY: f64 = 3.0;
/// What share of the usual bandwidth is slow. A link or a slot that has lost lanes gives a half at most.
const SLOW_BANDWIDTH: f64 = 0.6;

#[derive(Debug, Clone, Copy)]
pub struct Speed {
    pub latency_us: f64,
    pub bandwidth_mb_s: f64,
}

/// What a trial measured, if it measures, or why it failed.
pub type Trial = std::result::Result<Option<Speed>, String>;

/// What is wrong with one host, or with the way between two.
#[derive(Debug, PartialEq)]
pub struct Finding {
    pub pair: Pair,
    pub is_slow: bool,
    pub reason: String,
}

struct Survey<F> {
    run: F,
    trials: Vec<(Pair, Trial)>,
    usual: Option<Speed>,
}

/// Returns the findings among `hosts` hosts. `run` tries some pairs at once.
pub fn survey(hosts: usize, run: impl FnMut(&[Pair]) -> Result<Vec<Trial>>) -> Result<Vec<Finding>> {
    let mut survey = Survey { run, trials: Vec::new(), usual: None };
    // Where every other host is bad, only the second ring has a good pair.
    for distance in [1, 2].into_iter().filter(|distance| 2 * distance <= hosts) {
        if survey.cleared().is_empty() {
            let ring = (0..hosts).map(|host| [host, (host + distance) % hosts]);
            survey.try_all(ring.take(if 2 * distance == hosts { distance } else { hosts }))?;
            survey.usual = usual_speed(&survey.trials);
        }
    }
    let cleared = Vec::from_iter(survey.cleared());
    let suspects = (0..hosts).filter(|host| cleared.binary_search(host).is_err());
    // With no partner to trust, a host can still fail by itself.
    let partner = |turn: usize, host| turn.checked_rem(cleared.len()).map_or(host, |place| cleared[place]);
    let in_rings = survey.trials.len();
    survey.try_all(suspects.enumerate().map(|(turn, host)| [host, partner(turn, host)]))?;
    let blame = |([host, _], trial): &(Pair, Trial)| survey.judge([*host; 2], trial);
    let mut findings = Vec::from_iter(survey.trials[in_rings..].iter().filter_map(blame));

    let blamed = BTreeSet::from_iter(findings.iter().map(|finding| finding.pair[0]));
    let unexplained =
        survey.trials[..in_rings].iter().filter(|(pair, _)| !pair.iter().any(|it| blamed.contains(it)));
    let links = unexplained.filter_map(|(pair, trial)| survey.judge(*pair, trial));
    let (slow, failed): (Vec<_>, Vec<_>) = links.partition(|finding| finding.is_slow);
    findings.extend(failed);
    // One slow trial may be chance.
    let earlier = survey.trials.len();
    survey.try_all(slow.iter().map(|finding| finding.pair))?;
    findings.extend(survey.trials[earlier..].iter().filter_map(|(pair, trial)| survey.judge(*pair, trial)));
    findings.sort_by_key(|finding| finding.pair);
    Ok(findings)
}

impl<F: FnMut(&[Pair]) -> Result<Vec<Trial>>> Survey<F> {
    /// Tries the pairs, in rounds in which no host has two trials.
    fn try_all(&mut self, pairs: impl Iterator<Item = Pair>) -> Result<()> {
        let mut left = Vec::from_iter(pairs);
        while !left.is_empty() {
            let mut busy = BTreeSet::<usize>::new();
            let fits = |pair: &mut Pair| {
                let is_free = !pair.iter().any(|host| busy.contains(host));
                busy.extend(pair.iter().filter(|_| is_free));
                is_free
            };
            let round = Vec::from_iter(left.extract_if(.., fits));
            let trials = (self.run)(&round)?;
            self.trials.extend(round.into_iter().zip(trials));
        }
        Ok(())
    }

    fn cleared(&self) -> BTreeSet<usize> {
        let good = self.trials.iter().filter(|(pair, trial)| self.judge(*pair, trial).is_none());
        good.flat_map(|(pair, _)| *pair).collect()
    }

    fn judge(&self, pair: Pair, trial: &Trial) -> Option<Finding> {
        let (own, usual) = match trial {
            Ok(speed) => speed.zip(self.usual)?,
            Err(reason) => return Some(Finding { pair, is_slow: false, reason: reason.clone() }),
        };
        let reason = if own.latency_us > SLOW_LATENCY * usual.latency_us {
            format!("its latency is {:.2} us, where {:.2} is usual", own.latency_us, usual.latency_us)
        } else if own.bandwidth_mb_s < SLOW_BANDWIDTH * usual.bandwidth_mb_s {
            format!(
                "its bandwidth is {:.0} MB/s, where {:.0} is usual",
                own.bandwidth_mb_s, usual.bandwidth_mb_s
            )
        } else {
            return None;
        };
        Some(Finding { pair, is_slow: true, reason })
    }
}

/// Returns what the best quarter of the pairs reach. One slow host spoils two pairs, which may be most of them.
fn usual_speed(trials: &[(Pair, Trial)]) -> Option<Speed> {
    let quartile = |cost: fn(Speed) -> f64| {
        let mut costs =
            Vec::from_iter(trials.iter().filter_map(|(_, trial)| *trial.as_ref().ok()?).map(cost));
        costs.sort_by(f64::total_cmp);
        Some(costs[costs.len().checked_sub(1)? / 4])
    };
    Some(Speed {
        latency_us: quartile(|it| it.latency_us)?,
        bandwidth_mb_s: -quartile(|it| -it.bandwidth_mb_s)?,
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[derive(Debug, Clone, Copy, PartialEq)]
    enum Host {
        Good,
        /// It fails with any other host, and works by itself.
        CutOff,
        Dead,
        Late,
        Narrow,
    }

    /// Surveys played hosts, and returns each finding's pair and slowness, and the number of rounds.
    fn play(hosts: &[Host], mut is_slow_link: impl FnMut(Pair) -> bool) -> (Vec<(Pair, bool)>, usize) {
        let (mut rounds, mut trials) = (0, 0);
        let findings = survey(hosts.len(), |pairs| {
            rounds += 1;
            trials += pairs.len();
            let busy = Vec::from_iter(pairs.iter().flat_map(BTreeSet::from_iter));
            assert_eq!(BTreeSet::from_iter(&busy).len(), busy.len());
            let trial = |&pair: &Pair| {
                let has = |kind| pair.iter().any(|host| hosts[*host] == kind);
                if has(Host::Dead) || has(Host::CutOff) && pair[0] != pair[1] {
                    return Err("no answer".into());
                }
                // Some pairs are further apart than others.
                let latency_us = if has(Host::Late) || is_slow_link(pair) {
                    9.0
                } else {
                    1.0 + (pair[0] % 3) as f64 / 2.0
                };
                Ok(Some(Speed { latency_us, bandwidth_mb_s: if has(Host::Narrow) { 12e3 } else { 24e3 } }))
            };
            Ok(pairs.iter().map(trial).collect())
        });
        assert!(trials <= 4 * hosts.len());
        (findings.unwrap().iter().map(|finding| (finding.pair, finding.is_slow)).collect(), rounds)
    }

    fn bad_ones(hosts: &[Host]) -> Vec<(Pair, bool)> {
        let bad = hosts.iter().enumerate().filter(|(_, host)| **host != Host::Good);
        bad.map(|(place, host)| ([place; 2], matches!(host, Host::Late | Host::Narrow))).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn exactly_the_bad_hosts_are_blamed_in_a_few_rounds(
            size in prop_oneof![3..12usize, 1020..1026usize],
            faults in prop::collection::vec((any::<usize>(), prop::sample::select(vec![Host::CutOff, Host::Dead, Host::Late, Host::Narrow])), 0..200),
        ) {
            let mut hosts = vec![Host::Good; size];
            faults.into_iter().take(size / 3).for_each(|(place, host)| hosts[place % size] = host);
            let (findings, rounds) = play(&hosts, |_| false);
            prop_assert_eq!(findings, bad_ones(&hosts));
            prop_assert!(rounds <= 5);
        }
    }

    #[test]
    fn hosts_are_blamed_where_no_neighbours_work_together() {
        use Host::*;
        for hosts in [&[Good, CutOff, Good, CutOff][..], &[Dead, Good], &[Dead], &[Good], &[Dead; 9]] {
            assert_eq!(play(hosts, |_| false).0, bad_ones(hosts));
        }
        assert_eq!(play(&[Good, CutOff], |_| false).0, [([0, 1], false)]);
    }

    #[test]
    fn a_link_is_slow_only_if_it_is_so_twice() {
        assert_eq!(play(&[Host::Good; 8], |pair| pair == [3, 4]).0, [([3, 4], true)]);
        let mut is_first = true;
        assert_eq!(play(&[Host::Good; 8], |pair| pair == [3, 4] && std::mem::take(&mut is_first)).0, []);
    }
}
