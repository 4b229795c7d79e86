//! Whether this host and shell suit the fabric.

use rustix::process::{Resource, getrlimit};
use weft_settings::transports::{NETWORK, Rdma, Transport};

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
    let names = variant.as_ref().and_then(|_| weft_settings::TRANSPORTS.list().ok()).unwrap_or_default();
    let named =
        Vec::from_iter(NETWORK.iter().filter(|transport| names.iter().any(|it| it == transport.name)));
    // Another MPI may hold any transport.
    let is_held = |transport: &Transport| {
        transport.is_in_every_variant()
            || variant.as_ref().is_none_or(|name| name.ends_with(&format!("-{}", transport.name)))
    };
    let mut findings = Vec::new();

    for Transport { name, .. } in named.iter().filter(|transport| !is_held(transport)) {
        findings.push(Finding {
            check: "fabric",
            problem: format!("WEFT_TRANSPORTS names {name}, which {mpi} does not hold."),
            fix: format!("Load the variant whose name ends in -{name}, or unset WEFT_TRANSPORTS."),
        });
    }
    let needing_rdma = named.iter().find(|transport| transport.rdma == Rdma::Required);
    if let Some(Transport { name, .. }) = needing_rdma
        && !probe::has_rdma_device()
    {
        findings.push(Finding {
            check: "fabric",
            problem: format!("WEFT_TRANSPORTS names {name}, but this host has no RDMA device."),
            fix: "Run on a host that has one, or unset WEFT_TRANSPORTS.".into(),
        });
    }
    let can_use_rdma = |transport: &Transport| transport.rdma != Rdma::Unused;
    let may_use_rdma = NETWORK.iter().any(|transport| can_use_rdma(transport) && is_held(transport))
        && (names.is_empty() || named.iter().any(|transport| can_use_rdma(transport)));
    let too_low = getrlimit(Resource::Memlock).current.filter(|&limit| limit < LEAST_LOCKED_MEMORY);
    if let Some(limit) =
        too_low.filter(|_| needing_rdma.is_some() || may_use_rdma && probe::has_rdma_device())
    {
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
