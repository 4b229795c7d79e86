//! GPU buffers over libfabric: its tcp provider, which also reads and fills windows itself, and played providers that
//! reach a GPU's memory.

use super::buffers::SIZES;
use super::{Job, NETWORKED, SHARED, counter, variant};
use crate::profiles::fabric;
use crate::support::Ran;

#[test]
#[ignore = "make test-cuda"]
fn every_pairing_and_every_call_passes() {
    let (home, pairs) = (variant(&NETWORKED, "gcc-cuda13-ofi"), format!("pairs {SIZES}"));
    for (placement, transports, line) in [
        ("-n 2", "ofi", &*pairs),
        ("-n 2", "ofi", "corners window"),
        ("-n 3", "ofi", "calls"),
        ("-launcher fork -hosts a:2,b:1", "shm,ofi", "calls"),
    ] {
        let settings = format!("WEFT_TRANSPORTS={transports} WEFT_OFI_PROVIDER=tcp");
        Job::at(&home, placement, line).with(&settings).passes().says("provider=tcp");
    }
}

fn played(settings: &str, ranks: usize, line: &str) -> Ran {
    let job = Job::at(&variant(&NETWORKED, "gcc-cuda13-ofi"), &format!("-n {ranks}"), line);
    let libraries = format!("LD_LIBRARY_PATH={}:{}", fabric::folder().display(), SHARED.display());
    job.with(&format!("WEFT_TRANSPORTS=ofi {libraries} {settings}")).passes()
}

#[test]
#[ignore = "make test-cuda"]
fn played_providers_read_a_gpus_memory_in_place() {
    for profile in ["PLAY_PROFILE=efa-direct,efa", "PLAY_PROFILE=cxi WEFT_OFI_PROVIDER=cxi"] {
        let ran = played(profile, 2, "corners repeat");
        assert_eq!(counter(&ran, 0, "staged_bytes"), 0, "{ran}");
        assert!(counter(&ran, 0, "gpu_registrations") >= 2, "{ran}");
        for (ranks, line) in [(2, &*format!("pairs {SIZES}")), (2, "corners two_gpus"), (3, "calls")] {
            played(profile, ranks, line);
        }
    }
}

#[test]
#[ignore = "make test-cuda"]
fn data_goes_through_the_host_where_a_played_adapter_does_not_reach_the_gpu() {
    for settings in ["efa PLAY_NO_PEER_TO_PEER=1", "efa WEFT_CUDA_RDMA=off", "psm3"] {
        let ran = played(&format!("PLAY_PROFILE={settings}"), 2, "corners repeat");
        assert_eq!(counter(&ran, 0, "gpu_registrations"), 0, "{ran}");
        assert!(counter(&ran, 0, "staged_bytes") > 0, "{ran}");
    }
}
