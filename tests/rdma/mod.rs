//! RDMA, on the software devices of a QEMU guest. This test binary is run again inside it for the tests in `guest`.

mod fabric_check;
mod guest;

use std::process::Command;
use std::time::Duration;

use crate::profiles::build_verbs;
use crate::support::{Install, Run, checkout, clean, install, scratch};

const LIMIT: Duration = Duration::from_secs(1800);

/// The shared install's variant for `fabric`, to compile and launch with.
pub fn variant(fabric: &str) -> Install {
    let Install { root, prefix, listed } = install();
    let name = prefix.file_name().unwrap().to_str().unwrap().replace("-tcp", &format!("-{fabric}"));
    Install { root: root.clone(), prefix: prefix.with_file_name(name), listed: listed.clone() }
}

/// One boot, for the guest's tests that `filters` select.
fn in_guest(filters: &[&str]) {
    let (scratch, verbs) = (scratch(), variant("verbs"));
    let [traps, library] = crate::runtime::TRAPS;
    verbs.compile(&scratch, &checkout("tests/transports/suite.c"), &["-O2", traps, library]);
    for source in ["transports/stopped", "rdma/traffic", "rdma/memory", "rdma/footprint", "runtime/windows"] {
        verbs.compile(&scratch, &checkout(&format!("tests/{source}.c")), &["-O2"]);
    }
    verbs.compile(&scratch, &checkout("tests/rdma/mappings.c"), &["-O2"]);
    verbs.compile(&scratch, &verbs.prefix.join("share/examples/jacobi.c"), &["-O2"]);
    for source in ["unauthenticated", "resend"] {
        verbs.compile(&scratch, &checkout(&format!("tests/rdma/{source}.c")), &["-lrdmacm", "-libverbs"]);
    }
    build_verbs(&scratch.join("played"), &[]);
    let later = ["ibv_query_qp_data_in_order", "ibv_is_fork_initialized", "ibv_reg_dmabuf_mr"];
    build_verbs(&scratch.join("played-32"), &later);
    for fabric in ["verbs", "ofi"] {
        std::os::unix::fs::symlink(variant(fabric).prefix, scratch.join(fabric)).unwrap();
    }

    let mut command = Command::new(checkout("tests/lab/rdma-vm"));
    command.current_dir(scratch.path()).args(["--siw", "--timeout", &LIMIT.as_secs().to_string(), "--"]);
    command.arg(std::env::current_exe().unwrap()).args(["--ignored", "--test-threads=1"]).args(filters);
    let ran = command.run_within(2 * LIMIT);
    println!("{}", ran.stdout);
    assert!(ran.status.success() && !ran.stdout.contains("running 0 tests"), "{ran}");
}

#[test]
fn short_pass_in_the_guest() {
    in_guest(&["rdma::guest::", "--skip", "::long::"]);
}

mod long {
    use super::*;

    macro_rules! a_boot_each {
        ($($name:ident),*) => {$(
            #[test]
            #[ignore = "make test-rdma"]
            fn $name() {
                in_guest(&[concat!("::long::", stringify!($name)), "--skip", "rdma::long::"]);
            }
        )*};
    }

    a_boot_each!(
        soft_roce, soft_iwarp, ring, libfabric, loss, memory, faults, windows, ceiling, ports, played
    );

    /// The run on the host compiles the programs.
    #[test]
    #[ignore = "make test-rdma"]
    fn a_sample_of_mpichs_one_sided_tests_passes_on_soft_roce() {
        let (scratch, runner) = (scratch(), checkout("tests/conformance/run.py"));
        let run = |mut command: Command, transport| {
            command.args([
                "--sample",
                "--abi",
                "mpich",
                "--work",
                "work",
                "--transport",
                transport,
                "--prefix",
            ]);
            let ran = command.arg(variant("verbs").prefix).current_dir(scratch.path()).run_within(2 * LIMIT);
            assert!(ran.status.success(), "{ran}");
            ran.says(" 0 failed, 0 skipped");
        };
        run(Command::new(&runner), "shm");
        let mut guest = Command::new(checkout("tests/lab/rdma-vm"));
        guest.args(["--timeout", &LIMIT.as_secs().to_string(), "--"]).arg(runner);
        run(guest, "verbs");
    }
}

#[test]
fn only_a_verbs_variant_holds_verbs_and_none_links_to_it() {
    for (fabric, expected) in [("tcp", false), ("verbs", true)] {
        let library = variant(fabric).prefix.join("lib/libmpi.so.12");
        let listing =
            clean("readelf").args(["--wide", "--symbols", "--dynamic"]).arg(library).succeeds().stdout;
        assert_eq!(listing.contains("verbs"), expected, "{fabric}");
        assert!(!listing.contains("libibverbs") && !listing.contains("librdmacm"), "{fabric}");
    }
}
