//! libfabric, with the providers that need no hardware.

mod played;
mod psm3;

use std::process::Command;
use std::time::Duration;

use super::accesses::AS_A_RANK;
use super::{Program, SHORT, number, on_two_hosts, report};
use crate::support::{Run, install};

fn program(name: &str) -> Program {
    let variant = install().prefix.file_name().unwrap().to_str().unwrap().replace("-tcp", "-ofi");
    Program::for_variant(name, &install().prefix.with_file_name(variant))
}

fn over(provider: &str, program: &Program, ranks: u32) -> Command {
    let mut command = program.launch(&format!("-n {ranks}"), "ofi");
    command.env("WEFT_OFI_PROVIDER", provider);
    command
}

#[test]
fn the_tcp_provider_passes_the_suite() {
    let ran = over("tcp", &program("suite"), 2).succeeds();
    ran.says("of up to 16777216 bytes on 2 ranks").says("provider=tcp");
    let report = report(&ran, 0, "ofi");
    assert!(number(report, "reads") > 0 && number(report, "injected") > 0, "{ran}");
    assert_eq!(number(report, "rejected"), 0);
}

#[test]
fn the_tcp_provider_passes_the_suite_with_more_ranks_and_other_limits() {
    let suite = program("suite");
    over("tcp", &suite, 4).args(SHORT).succeeds().says("on 4 ranks");
    // Messages this long take the provider's own rendezvous, and so complete out of order.
    over("tcp", &suite, 2).env("WEFT_OFI_EAGER_LIMIT", "256k").args(SHORT).succeeds();
}

#[test]
fn the_tcp_provider_writes_reads_and_has_atomics_while_the_target_takes_no_part() {
    let rank = Program { path: std::env::current_exe().unwrap(), ..program("ring") };
    over("tcp", &rank, 3).args(AS_A_RANK).succeeds().says("accessed with atomics");
}

#[test]
fn a_cut_cable_ends_the_job_before_and_after_connecting() {
    let ring = program("ring");
    for mode in ["cut", "busy", "idle"] {
        let script = format!(
            "address 10.9.0.1/24 10.9.0.2/24
            cut() {{ ip -n right link set eth0 down; touch cut; }}
            WEFT_TRANSPORTS=ofi WEFT_OFI_PROVIDER=tcp WEFT_OFI_DEVICE=eth0 ring_until {mode} cut"
        );
        let ran =
            on_two_hosts(&ring, &script).env("WEFT_NETWORK_TIMEOUT", "3").run_within(Duration::from_secs(60));
        assert_eq!(ran.status.code(), Some(1), "{ran}");
        assert!(
            ["lost rank 0 on left: ", "lost rank 1 on right: "].iter().any(|it| ran.stderr.contains(it)),
            "{ran}"
        );
    }
}

#[test]
fn a_peer_that_only_computes_is_not_taken_for_lost() {
    over("tcp", &program("ring"), 2)
        .env("WEFT_NETWORK_TIMEOUT", "3")
        .arg("away")
        .succeeds()
        .says("ring of 2");
}

#[test]
fn a_peer_that_is_stopped_is_waited_for_before_and_after_connecting() {
    let stopped = program("stopped");
    let run = |mut command: Command| command.env("WEFT_NETWORK_TIMEOUT", "3").arg("6").succeeds();
    std::thread::scope(|scope| {
        scope.spawn(|| run(stopped.launch("-n 4", "tcp")).says("resumed").says("still waiting").status);
        let mut beside_tcp = stopped.launch("-launcher fork -hosts a,b,c,d", "");
        beside_tcp.env("WEFT_OFI_PROVIDER", "tcp");
        for command in [over("tcp", &stopped, 4), beside_tcp] {
            scope.spawn(move || run(command).says("resumed").says("transport ofi").status);
        }
    });
}

#[test]
fn a_provider_that_connects_on_first_use_neither_traps_nor_raises_a_flag() {
    let flags = program("flags");
    for mode in ["trap", "watch"] {
        over("tcp", &flags, 2).arg(mode).succeeds().says("connected in the program's thread");
    }
}

#[test]
fn socket_providers_are_used_only_when_asked_for() {
    let (ring, hosts) = (program("ring"), "-launcher fork -hosts a:2,b:1");
    ring.launch(hosts, "").succeeds().says("rank 1: transport tcp").says("ofi is not used");
    ring.launch(hosts, "shm,ofi").succeeds().says("rank 1: transport ofi").says("rank 0: transport shm");
}

#[test]
fn a_socket_provider_keeps_a_job_on_one_host_to_loopback() {
    let script = r#"address 10.9.0.1/24 10.9.0.2/24
        WEFT_TRANSPORTS=ofi WEFT_OFI_PROVIDER=tcp "$ON_HOST" left "$MPIEXEC" -n 2 "$RING""#;
    on_two_hosts(&program("ring"), script).succeeds().says("device=lo ");
}

#[test]
fn loading_libfabric_leaves_the_programs_signals_alone() {
    over("tcp", &program("ring"), 2).arg("signal").succeeds();
}

#[test]
fn a_provider_or_device_that_is_not_there_is_an_error() {
    let ring = program("ring");
    over("cxi", &ring, 2).exits(1).says("WEFT_OFI_PROVIDER is \"cxi\", which does not work here");
    over("tcp", &ring, 2).env("WEFT_OFI_DEVICE", "hsn0").exits(1).says("libfabric has only lo; name one");
}

#[test]
fn ranks_that_differ_in_their_settings_are_told_so() {
    let ring = program("ring");
    let mut command = over("tcp", &ring, 1);
    command.args([":", "-n", "1", "env", "WEFT_OFI_EAGER_LIMIT=64k"]).arg(&ring.path);
    command.exits(1).says("WEFT_OFI_EAGER_LIMIT is ").says("give every rank the same value");
}

#[test]
fn without_libfabric_the_variant_runs_unless_ofi_is_demanded() {
    let ring = program("ring");
    ring.scratch.write("broken/libfabric.so.1", "");
    let launch = |transports| {
        let mut command = ring.launch("-launcher fork -hosts a,b", transports);
        command.env("LD_LIBRARY_PATH", ring.scratch.join("broken"));
        command
    };
    launch("").succeeds().says("transport tcp");
    launch("ofi").exits(1).says("the ofi transport cannot start: cannot load libfabric");
}
