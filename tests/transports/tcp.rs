use std::time::{Duration, Instant};

use super::{Program, SHORT, number, on_two_hosts, report};
use crate::support::Run;

#[test]
fn passes_the_suite() {
    let ran = Program::new("suite").launch("-n 2", "tcp").succeeds();
    ran.says("of up to 16777216 bytes on 2 ranks");
    assert_eq!(number(report(&ran, 0, "tcp"), "connections"), 1);
    assert!(number(report(&ran, 0, "tcp"), "direct_reads") > 0);
}

#[test]
fn passes_the_suite_with_more_ranks_and_at_the_extremes_of_the_eager_limit() {
    let suite = Program::new("suite");
    for (ranks, limit) in [(5, ""), (2, "0"), (2, "1m")] {
        let ran = suite
            .launch(&format!("-n {ranks}"), "tcp")
            .env("WEFT_TCP_EAGER_LIMIT", limit)
            .args(SHORT)
            .succeeds();
        assert_eq!(number(report(&ran, 1, "tcp"), "connections"), ranks - 1);
    }
}

#[test]
fn passes_the_suite_with_two_connections_a_rank() {
    let suite = Program::new("suite");
    let mut command = suite.launch("-n 6", "tcp");
    let ran = command.env("WEFT_CONNECTION_LIMIT", "2").args(SHORT).succeeds();
    for rank in 0..6 {
        assert_eq!(number(report(&ran, rank, "tcp"), "connections"), 2);
        assert!(number(report(&ran, rank, "tcp"), "closed") >= 3);
    }
}

#[test]
fn ranks_with_more_peers_than_descriptors_reach_them_all() {
    let suite = Program::new("suite");
    let mut command = suite.isolated();
    command.env("WEFT_TRANSPORTS", "tcp").arg(&suite.mpiexec).args(["-n", "48", "prlimit", "--nofile=40"]);
    let ran = command.arg(&suite.path).args(["-m", "64", "-s", "1", "-b", "8", "-n", "4"]).succeeds();
    assert_eq!(number(report(&ran, 0, "tcp"), "peers"), 47);
    assert_eq!(number(report(&ran, 0, "tcp"), "connections"), 10);
}

#[test]
fn a_first_message_leaves_before_its_receiver_calls_mpi() {
    Program::new("ring").launch("-n 2", "tcp").arg("late").succeeds().says("ring of 2");
}

#[test]
fn an_unconnected_peer_costs_under_100_bytes() {
    let ring = Program::new("ring");
    let heap =
        |ranks| number(&ring.launch(&format!("-n {ranks}"), "tcp").arg("heap").succeeds().stdout, "heap");
    let (few, many) = (heap(4), heap(132));
    assert!(many.saturating_sub(few) < 128 * 100, "{few} bytes grew to {many}");
}

#[test]
fn ranks_listen_only_on_the_ports_allowed() {
    let ring = Program::new("ring");
    let launch = |last| {
        let mut command = ring.launch("-n 3", "tcp");
        command.env("WEFT_TCP_FIRST_PORT", "7000").env("WEFT_TCP_LAST_PORT", last);
        command
    };
    launch("7002").succeeds().says("ring of 3");
    launch("7001").exits(1).says("each rank needs a port from WEFT_TCP_FIRST_PORT");
    launch("6999").exits(1).says("WEFT_TCP_LAST_PORT is below WEFT_TCP_FIRST_PORT");
}

#[test]
fn an_unknown_interface_is_refused_with_those_that_exist() {
    let ran = Program::new("ring").launch("-n 2", "tcp").env("WEFT_TCP_INTERFACES", "ib0").exits(1);
    ran.says("WEFT_TCP_INTERFACES is \"ib0\"").says("has only lo 127.0.0.1");
}

#[test]
fn the_cable_is_used_although_both_hosts_have_the_same_bridge_address() {
    let ring = Program::new("ring");
    for addresses in ["10.9.0.1/24 10.9.0.2/24", "fd00:9::1/64 fd00:9::2/64 nodad"] {
        let ran = on_two_hosts(&ring, &format!("address {addresses}; ring")).succeeds();
        assert!((0..2).all(|rank| report(&ran, rank, "tcp").contains(" device=eth0 ")), "{ran}");
    }
}

#[test]
fn an_address_that_swallows_calls_is_passed_over() {
    let script = "address 10.9.0.1/24 10.9.0.2/24
        ip -n left neighbour add 10.9.0.2 lladdr 02:00:00:00:00:01 dev eth0
        address fd00:9::1/64 fd00:9::2/64 nodad
        WEFT_NETWORK_TIMEOUT=3600 ring";
    on_two_hosts(&Program::new("ring"), script).succeeds().says("ring of 2");
}

#[test]
fn with_no_route_the_error_is_prompt_and_lists_the_addresses() {
    let (ring, start) = (Program::new("ring"), Instant::now());
    let ran = on_two_hosts(&ring, "address 10.8.0.1/24 10.9.0.2/24; WEFT_NETWORK_TIMEOUT=3600 ring").exits(1);
    ran.says("cannot reach rank 1 on right from left").says("(10.9.0.2:").says("Network is unreachable");
    ran.says("172.17.0.1:").says("also an address of this host").says("WEFT_TCP_INTERFACES");
    assert!(start.elapsed() < Duration::from_secs(60));
}

#[test]
fn a_cut_cable_ends_the_job_whether_or_not_data_is_in_flight() {
    let ring = Program::new("ring");
    for mode in ["busy", "idle"] {
        let script =
            format!("address 10.9.0.1/24 10.9.0.2/24; ring_until {mode} ip -n right link set eth0 down");
        let ran =
            on_two_hosts(&ring, &script).env("WEFT_NETWORK_TIMEOUT", "3").run_within(Duration::from_secs(60));
        assert_eq!(ran.status.code(), Some(1), "{ran}");
        let names = |peer| ran.stderr.contains(&format!("lost the TCP connection to {peer}: nothing came"));
        assert!(names("rank 0 on left") || names("rank 1 on right"), "{ran}");
    }
}

#[test]
fn a_peer_that_drops_its_connection_ends_the_job() {
    let ran = on_two_hosts(&Program::new("ring"), "address 10.9.0.1/24 10.9.0.2/24; ring vanish").exits(1);
    ran.says("weft: rank 0: lost the TCP connection to rank 1 on right");
}
