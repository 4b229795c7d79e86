//! Whether this host and shell suit the fabric.

use rustix::process::{Resource, getrlimit};

use super::{Finding, Mpi};
use crate::checkpoint::CheckpointSupport;
use crate::probe;

/// The least limit on locked memory that suits RDMA. Below this, registering a job's ordinary buffers soon fails.
const LEAST_LOCKED_MEMORY: u64 = 64 << 20;

/// Reports the transports that this shell asks for and cannot have, and a low limit on locked memory.
pub(super) fn limits(mpi: &Mpi) -> Vec<Finding> {
    let wrapper = std::fs::read_to_string(mpi.home.join(weft_wrapper::CONFIG_PATH)).ok();
    let variant =
        wrapper.and_then(|text| text.parse::<weft_wrapper::Config>().ok()).map(|config| config.variant);
    let transports = variant.as_ref().and_then(|_| weft_settings::TRANSPORTS.list().ok()).unwrap_or_default();
    let names = |transport: &str| transports.iter().any(|name| name == transport);
    let mut findings = Vec::new();

    let lacks = |fabric: &&str| {
        names(fabric) && variant.as_ref().is_some_and(|name| !name.ends_with(&format!("-{fabric}")))
    };
    findings.extend(["verbs", "ofi"].into_iter().filter(lacks).map(|fabric| Finding {
        check: "fabric",
        problem: format!("WEFT_TRANSPORTS names {fabric}, which {mpi} does not hold."),
        fix: format!("Load the variant whose name ends in -{fabric}, or unset WEFT_TRANSPORTS."),
    }));
    if names("verbs") && !probe::has_rdma_device() {
        findings.push(Finding {
            check: "fabric",
            problem: "WEFT_TRANSPORTS names verbs, but this host has no RDMA device.".into(),
            fix: "Run on a host that has one, or unset WEFT_TRANSPORTS.".into(),
        });
    }
    let may_use_rdma = variant.as_ref().is_none_or(|name| !name.ends_with("-tcp"))
        && (transports.is_empty() || names("ofi"));
    let too_low = getrlimit(Resource::Memlock).current.filter(|&limit| limit < LEAST_LOCKED_MEMORY);
    if let Some(limit) = too_low.filter(|_| names("verbs") || may_use_rdma && probe::has_rdma_device()) {
        findings.push(Finding {
            check: "limits",
            problem: format!(
                "Locked memory is limited to {} KiB, which is too little for RDMA.",
                limit >> 10
            ),
            fix: "Run `ulimit -l unlimited`; the administrator allows it with `* - memlock unlimited` in \
                   /etc/security/limits.conf."
                .into(),
        });
    }
    findings
}

/// Reports a host that cannot checkpoint. Only a shell that asks for checkpoints has a problem without them.
pub(super) fn checkpoints(support: &CheckpointSupport) -> Option<Finding> {
    let is_wanted = weft_settings::CHECKPOINT_DIR.text().is_ok_and(|folder| !folder.is_empty());
    (is_wanted && support.obstacle.is_some()).then(|| Finding {
        check: "checkpoint",
        problem: support.to_string(),
        fix: "Install a CRIU that knows this kernel and that you may run, or unset WEFT_CHECKPOINT_DIR."
            .into(),
    })
}

/// Reports each of Weft's variables whose value is not valid.
pub(super) fn settings() -> impl Iterator<Item = Finding> {
    weft_settings::ALL.iter().filter_map(|setting| {
        let problem = format!("{}.", setting.text().err()?);
        Some(Finding { check: "setting", problem, fix: format!("Correct or unset {}.", setting.name) })
    })
}
