//! Checkpoints. CRIU needs root and a kernel that it knows, so what uses it runs in the guest.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use crate::rdma::variant;
use crate::support::{Run, Scratch, WEFT, checkout, scratch};

const LIMIT: Duration = Duration::from_secs(3600);

/// A command, in a folder with the programs, that runs its arguments with those on its path.
fn prepare(scratch: &Scratch, fabric: &str, lab: &str) -> Command {
    let variant = variant(fabric);
    for source in ["templates/flows/checkpoint.c", "tests/checkpoint/belongings.c"] {
        variant.compile(scratch, &checkout(source), &["-O1"]);
    }
    let folders = [scratch.path(), &variant.prefix.join("bin"), Path::new(WEFT).parent().unwrap()];
    let folders = folders.into_iter().chain(["/usr/sbin", "/usr/bin"].map(Path::new));
    let mut command = Command::new(checkout("tests/lab").join(lab));
    command.current_dir(scratch.path()).env("PATH", std::env::join_paths(folders).unwrap());
    command
}

fn run_scenarios(mut command: Command, scenarios: &str) {
    let ran =
        command.arg(checkout("tests/checkpoint/scenarios")).args(scenarios.split(' ')).run_within(2 * LIMIT);
    println!("{}", ran.stdout);
    assert!(ran.status.success(), "{ran}");
    assert_eq!(ran.stdout.matches("passed: ").count(), scenarios.split(" : ").count(), "{ran}");
}

fn guest(scratch: &Scratch, fabric: &str) -> Command {
    let mut command = prepare(scratch, fabric, "rdma-vm");
    // One emulated processor does this sooner than two that wait for each other.
    command.env("RDMA_VM_CPUS", "1").args(["--timeout", &LIMIT.as_secs().to_string(), "--"]);
    command
}

#[test]
fn a_job_goes_on_after_a_refusal_and_mistakes_are_explained() {
    let scratch = scratch();
    run_scenarios(
        prepare(&scratch, "tcp", "loopback-only"),
        "goes_on shm : goes_on shm,tcp a:3,b:1 : mistakes",
    );
}

macro_rules! in_the_guest {
    ($($name:ident on $fabric:literal: $scenarios:literal;)*) => {$(
        #[test]
        #[ignore = "make test-checkpoint"]
        fn $name() {
            let scratch = scratch();
            run_scenarios(guest(&scratch, $fabric), $scenarios);
        }
    )*};
}

in_the_guest! {
    twenty_moments_on_shared_memory on "tcp": "moments shm 20";
    twenty_moments_on_tcp on "tcp": "moments tcp 20";
    twenty_moments_on_soft_roce on "verbs": "moments verbs 20 : goes_on verbs";
    a_moment_on_libfabric on "ofi": "goes_on ofi : remove_soft_roce : moments ofi 1 : goes_on ofi";
    libfabrics_open_device_is_named_with_a_fix_that_works on "ofi":
        "device_stays_open ofi : device_stays_open ofi WEFT_OFI_PROVIDER=tcp : moments shm,tcp 1";
    rdma_cms_open_device_is_named on "verbs": "device_stays_open verbs WEFT_VERBS_RDMA_CM=on";
    a_kill_a_full_disk_or_damage_loses_nothing on "tcp": "kills : full_disk : damage";
    every_way_to_begin_and_to_resume on "tcp": "generations : interval : hosts : possessions";
}

#[test]
#[ignore = "make test-checkpoint"]
fn the_flow_passes_in_the_guest() {
    let scratch = scratch();
    scratch.write("weft.toml", "[compiler.gcc]\ncc = 'gcc'\n[stack.weft]\nfabrics = ['tcp']\n");
    scratch.weft(&["build", "--prefix", "root"]).succeeds();
    let mut verify = guest(&scratch, "tcp");
    let ran = verify.args([WEFT, "verify", "--prefix", "root", "--flow", "checkpoint"]).run_within(LIMIT);
    assert!(ran.status.success(), "{ran}");
    ran.says("1 passed");
}
