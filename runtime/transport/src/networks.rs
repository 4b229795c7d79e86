//! Starts the transports between hosts, and decides what follows when one does not start.

use std::cmp::Reverse;

use weft_job::{Alarm, Job, Profile, host_name};
use weft_settings::{ALL, limits, transports};

use crate::{Driver, Fault, Peer, Transport};

/// The outcome of starting a variant's transports between hosts.
#[derive(Default)]
pub(crate) struct Networks {
    /// The transports that have started, the best first.
    pub started: Vec<Box<dyn Transport>>,
    /// The transports that have not, each with the cause.
    pub failed: Vec<(&'static str, Fault)>,
}

/// Returns the variable by which the user has named a device or a provider for `transport`, and its value.
pub(crate) fn named_for(transport: &str) -> Result<Option<(&'static str, String)>, Fault> {
    for &variable in transports::find(transport).map_or(&[][..], |row| row.device_variables) {
        let value = match weft_settings::find(variable) {
            Some(setting) => setting.text()?,
            // In another library's variable, a caret starts a list that only rules providers out.
            None => std::env::var(variable).ok().filter(|value| !value.starts_with('^')).unwrap_or_default(),
        };
        if !value.is_empty() {
            return Ok(Some((variable, value)));
        }
    }
    Ok(None)
}

/// Adds to `fault` that descriptors are running out, if they are. Other libraries report that as a missing library,
/// provider or device, and have by then closed what they had opened.
fn with_lack_of_descriptors(fault: Fault) -> Fault {
    const FEW: usize = 16;
    let spare = (0..FEW).map(|_| Alarm::new()).collect::<Result<Vec<_>, _>>();
    match spare {
        Err(error) if !limits::is_explained_in(&fault.to_string()) => {
            Fault::new(format!("{fault} (few descriptors are left: {})", limits::explain(&error)))
        }
        _ => fault,
    }
}

impl Networks {
    /// Starts those of `drivers` that `demanded`, which is `WEFT_TRANSPORTS`, names. If it names none, every driver
    /// is tried.
    pub fn start(job: &Job, drivers: &[&Driver], demanded: &[String]) -> Result<Networks, Fault> {
        let mut wanted = drivers.to_vec();
        wanted.retain(|driver| demanded.is_empty() || demanded.iter().any(|it| it == driver.name));
        wanted.sort_by_key(|driver| Reverse(transports::find(driver.name).map(|row| row.preference)));
        let mut networks = Networks::default();
        for Driver { name, open } in wanted {
            let fault = match open(job) {
                Ok(transport) => {
                    networks.started.push(transport);
                    continue;
                }
                Err(fault) => with_lack_of_descriptors(fault),
            };
            if !demanded.is_empty() {
                return Err(Fault::new(format!("the {name} transport cannot start: {fault}")));
            }
            // A wrong value is no reason to use another transport.
            for setting in ALL {
                setting.text()?;
            }
            if let Some((variable, value)) = named_for(name)? {
                let host = host_name();
                return Err(Fault::new(format!(
                    "the {name} transport cannot start on {host} with {variable}={value}: {fault}"
                )));
            }
            networks.failed.push((name, fault));
        }
        Ok(networks)
    }

    /// Fails unless a transport has started, as a job that spans hosts needs.
    pub fn require_one(&self, variant: &str) -> Result<(), Fault> {
        if !self.started.is_empty() {
            return Ok(());
        }
        let causes = Vec::from_iter(self.failed.iter().map(|(name, fault)| format!("{name}: {fault}")));
        Err(Fault::new(match causes.join("; ") {
            causes if causes.is_empty() => format!(
                "the job spans several hosts, but WEFT_TRANSPORTS allows no network transport of {variant}; add one"
            ),
            causes => format!(
                "the job spans several hosts, but no network transport of {variant} starts on {}: {causes}",
                host_name()
            ),
        }))
    }

    pub fn names(&self) -> Vec<&'static str> {
        self.started.iter().map(|transport| transport.name()).collect()
    }

    /// Returns the fabric that failed, if only TCP is left.
    pub fn take_fallback(&mut self) -> Option<Fallback> {
        if self.failed.is_empty() || self.names() != [transports::FALLBACK] {
            return None;
        }
        let (fabric, cause) = self.failed.remove(0);
        Some(Fallback { fabric, cause })
    }
}

/// The fabric that this rank would have used instead of TCP, and why it does not.
pub(crate) struct Fallback {
    fabric: &'static str,
    cause: Fault,
}

impl Fallback {
    /// Tells the user of the fallback, once `members` have published, unless a lower one that has fallen back does.
    /// A sound job looks nothing up.
    pub fn announce(
        self,
        job: &Job,
        own: &Profile,
        members: impl Iterator<Item = Peer>,
    ) -> Result<(), Fault> {
        let lower = members.filter(|peer| *peer < job.rank).collect();
        let neighbours = job.launcher().ranks_on_this_host();
        for earlier in possible_speakers(lower, &neighbours) {
            if own.of_peer(job, earlier)?.has_fallen_back {
                return Ok(());
            }
        }
        let Fallback { fabric, cause } = self;
        job.say(format!(
            "the job falls back to TCP wherever {fabric} does not start, as on {}: {cause}. \
             If TCP is meant, set WEFT_TRANSPORTS=shm,tcp",
            host_name()
        ));
        Ok(())
    }
}

/// Returns those of the `lower` members whose profiles a rank reads before it speaks: the lowest, the lowest of its
/// host, and a few before it. So a small job has one speaker, and a large one at most one for each failing host.
fn possible_speakers(mut lower: Vec<Peer>, neighbours: &[Peer]) -> Vec<Peer> {
    const LOOK_BACK: usize = 64;
    lower.sort_unstable();
    let lowest_here = neighbours.iter().find(|peer| lower.binary_search(peer).is_ok());
    lower.first().into_iter().chain(lowest_here).chain(lower.iter().rev().take(LOOK_BACK)).copied().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_rank_of_a_failing_host_speaks_after_few_lookups() {
        let failing = Vec::from_iter((1023..1 << 17).step_by(1024));
        let asked = |rank| possible_speakers((0..rank).collect(), &failing);
        assert!(failing.iter().all(|&rank| asked(rank).len() <= 66));
        let is_silenced = |rank| asked(rank).iter().any(|other| failing.contains(other));
        assert_eq!(Vec::from_iter(failing.iter().filter(|rank| !is_silenced(**rank))), [&1023]);
    }
}
