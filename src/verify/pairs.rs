//! Runs a flow on pairs of hosts, each pair as a job of its own, so that one bad host stops no other's trial.

use std::path::Path;

use super::evidence;
use super::results::{FlowResult, HostFault, Status};
use super::step::{Attempt, Launch, Step};
use super::survey::{Finding, Pair, Speed, Trial, survey};
use crate::error::Result;

/// The most jobs at once. Each may hold two logins and a few descriptors on this host.
const AT_ONCE: usize = 64;

/// A flow's trials so far.
pub struct Trials<'a, 'b, J> {
    pub attempt: &'a mut Attempt<'b>,
    pub script: &'a str,
    /// Turns a step, which ran with this folder, into a result.
    pub judge: J,
    pub results: Vec<FlowResult>,
}

impl<J: Fn(&Step, &Path) -> FlowResult> Trials<'_, '_, J> {
    /// Tries all the hosts with `launcher`, and returns the flow's result.
    pub fn on_hosts(mut self, hosts: &[String], launcher: &str) -> Result<FlowResult> {
        let findings = survey(hosts.len(), |pairs| {
            let launch = |pair: &Pair| (launcher, names(hosts, *pair));
            let batches = pairs.chunks(AT_ONCE).map(|batch| self.run(batch.iter().map(launch)));
            Ok(batches.collect::<Result<Vec<_>>>()?.concat())
        })?;
        if self.is_unsupported() {
            return Ok(self.results.swap_remove(0));
        }
        let fault = |Finding { pair, is_slow, reason }| HostFault {
            hosts: names(hosts, pair),
            slow: is_slow,
            reason,
            cause: None,
        };
        let host_faults = Vec::from_iter(findings.into_iter().map(fault));
        let status = if host_faults.is_empty() { Status::Passed } else { Status::Failed };
        let reason = HostFault::summary(&host_faults, hosts.len());
        Ok(FlowResult {
            status,
            reason,
            host_faults,
            hosts: hosts.len(),
            launcher: Some(launcher.into()),
            ..self.typical()
        })
    }

    /// Tries whichever two places the site's launcher gives, and returns the flow's result.
    pub fn anywhere(mut self) -> Result<FlowResult> {
        let launcher = self.attempt.launcher;
        self.run([(launcher, Vec::new())].into_iter())?;
        Ok(self.results.swap_remove(0))
    }

    fn is_unsupported(&self) -> bool {
        !self.results.is_empty() && self.results.iter().all(|result| result.status == Status::NotRun)
    }

    /// Runs some jobs at once, each with its launcher and hosts.
    fn run<'c>(&mut self, jobs: impl Iterator<Item = (&'c str, Vec<String>)>) -> Result<Vec<Trial>> {
        let earlier = self.results.len();
        let launch = |((launcher, hosts), number): ((&'c str, Vec<String>), usize)| {
            let folder = self.attempt.work.join(format!("pair-{number}"));
            let mut shell = self.attempt.shell.clone();
            shell.set("HOSTS", hosts.join(","));
            shell.set("NODES", hosts.len().to_string());
            shell.set("PAIR_DIR", &folder);
            evidence::log_libraries(&mut shell, &folder);
            Launch { launcher, shell, folder }
        };
        let launches = Vec::from_iter(jobs.zip(earlier..).map(launch));
        let steps = self.attempt.steps_at_once("run", self.script, &launches)?;
        for (step, launch) in steps.iter().zip(&launches) {
            let mut result = (self.judge)(step, &launch.folder);
            if let Some(reason) = evidence::unsupported(&step.output) {
                (result.status, result.reason) = (Status::NotRun, Some(reason));
            }
            self.results.push(result);
        }
        let trial = |result: &FlowResult| result.reason.clone().map_or_else(|| Ok(speed(result)), Err);
        Ok(self.results[earlier..].iter().map(trial).collect())
    }

    /// Returns the trial of median latency, with what carried all the trials' data and what they loaded.
    fn typical(mut self) -> FlowResult {
        let carriers = evidence::summed(self.results.iter().flat_map(|result| result.carriers.clone()));
        let libraries = self.results.iter().flat_map(|result| result.libraries.clone()).collect();
        let measured = self.results.iter().filter(|result| result.latency_us().is_some()).count();
        let latency = |result: &FlowResult| result.latency_us().unwrap_or(f64::INFINITY);
        self.results.sort_by(|one, other| latency(one).total_cmp(&latency(other)));
        FlowResult { carriers, libraries, ..self.results.swap_remove(measured / 2) }
    }
}

fn names(hosts: &[String], pair: Pair) -> Vec<String> {
    let mut names = Vec::from(pair.map(|host| hosts[host].clone()));
    names.dedup();
    names
}

fn speed(result: &FlowResult) -> Option<Speed> {
    let longest = result.measurements.iter().max_by_key(|point| point.bytes)?;
    Some(Speed { latency_us: result.latency_us()?, bandwidth_mb_s: longest.bandwidth_mb_s })
}
