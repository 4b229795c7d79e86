//! GPU buffers over libfabric's tcp provider, which also reads and fills windows itself.

use super::buffers::SIZES;
use super::{Job, NETWORKED, variant};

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
