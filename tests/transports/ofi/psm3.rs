//! The real psm3 provider, from Intel's own wheel, with its sockets in place of an adapter.
#![cfg(target_arch = "x86_64")]

use std::process::Command;

use super::{AS_A_RANK, Program, number, program};
use crate::support::{Run, cached};

fn over_psm3(program: &Program, ranks: u32) -> Command {
    // Release 2021.19 comes without libfabric.
    let intel = cached("impi-rt-2021.13.1", |folder| {
        Command::new("python3").args(["-m", "venv"]).arg(folder).succeeds();
        Command::new(folder.join("bin/pip")).args(["install", "--no-deps", "impi-rt==2021.13.1"]).succeeds();
    });
    // It takes no loopback interface, and looks for others in sysfs.
    let wire = r#"ip link add eth0 type veth peer name eth1 && ip address add 10.9.0.1/24 dev eth0 &&
        ip link set eth0 up && ip link set eth1 up && mount -t sysfs sys /sys && exec "$@""#;
    let mut command = program.isolated();
    command.args(["unshare", "--mount", "sh", "-c", wire, "sh"]);
    command
        .env("LD_LIBRARY_PATH", intel.join("lib/libfabric"))
        .env("FI_PROVIDER_PATH", intel.join("lib/libfabric/prov"));
    command.env("PSM3_HAL", "sockets").env("WEFT_OFI_PROVIDER", "psm3").env("WEFT_TRANSPORTS", "ofi");
    command.arg(&program.mpiexec).args(["-n", &ranks.to_string()]).arg(&program.path);
    command
}

#[test]
#[ignore = "make test-libfabric"]
fn passes_the_suite_and_has_atomics() {
    over_psm3(&program("suite"), 2).succeeds().says("passed: ").says("provider=psm3 ");
    let rank = Program { path: std::env::current_exe().unwrap(), ..program("ring") };
    over_psm3(&rank, 2).args(AS_A_RANK).succeeds().says("accessed with atomics");
}

#[test]
#[ignore = "make test-libfabric"]
fn a_waiting_rank_looks_again_while_its_answer_is_on_the_way() {
    // A rank that trusts the descriptor sleeps once in each round, for 100 ms.
    let ran = over_psm3(&program("habits"), 2).arg("pause").env("WEFT_SPIN_MICROSECONDS", "0").succeeds();
    assert!(number(&ran.stdout, "sleeps") > 3 * number(&ran.stdout, "rounds"), "{ran}");
}
