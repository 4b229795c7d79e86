//! Sets an MPI's results beside the fabric probe's.

use super::catalog::{EVERY_HOST, FABRIC_PROBE};
use super::results::{Cause, FlowResult, HostFault, Status};
use crate::config::verify::Transport;

/// How the probe begins a line about a fault of the fabric. It may also fail to start, which shows nothing.
const PROBE_FAULT: &str = "FAILED: on ";

/// Adds to `result` what the probe found on the same hosts, if it is among the `earlier` results of this run.
pub fn compare(mut result: FlowResult, earlier: &[FlowResult]) -> FlowResult {
    let uses_fabric =
        result.flow == EVERY_HOST || matches!(result.transport, Some(Transport::Verbs | Transport::Ofi));
    let probe = earlier.iter().find(|probe| probe.flow == FABRIC_PROBE && probe.hosts == result.hosts);
    let Some(probe) = probe.filter(|probe| uses_fabric && probe.status != Status::NotRun) else {
        return result;
    };
    result.fabric_latency_us = probe.latency_us().filter(|_| result.latency_us().is_some());
    if result.status != Status::Failed {
        return result;
    }
    for fault in &mut result.host_faults {
        fault.cause = cause_of(fault, probe);
    }
    result.cause = match (&result.host_faults[..], &probe.reason) {
        ([], None) => Some(Cause::Mpi),
        ([], Some(reason)) => reason.contains(PROBE_FAULT).then_some(Cause::Fabric),
        ([first, rest @ ..], _) => {
            first.cause.filter(|_| rest.iter().all(|fault| fault.cause == first.cause))
        }
    };
    if let (Some(reason), Some(cause)) = (&mut result.reason, result.cause) {
        *reason += &format!("; {cause}");
    }
    result
}

fn cause_of(fault: &HostFault, probe: &FlowResult) -> Option<Cause> {
    let concerns = |other: &&HostFault| other.hosts.iter().any(|host| fault.hosts.contains(host));
    // A fabric that is only slow does not explain a failure.
    let mut faults =
        probe.host_faults.iter().filter(concerns).filter(|other| fault.slow || !other.slow).peekable();
    if faults.peek().is_none() {
        return (probe.status == Status::Passed || !probe.host_faults.is_empty()).then_some(Cause::Mpi);
    }
    faults.any(|other| other.slow || other.reason.contains(PROBE_FAULT)).then_some(Cause::Fabric)
}
