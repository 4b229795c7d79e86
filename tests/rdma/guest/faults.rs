//! Dead peers, cut cables, wrong settings and unauthenticated peers.

use super::*;

const IMPATIENT: &str = "WEFT_NETWORK_TIMEOUT=4";

/// Rank 1's shell outlives it, so that the launcher does not notice.
fn death_is_reported(settings: &str) {
    let line = format!("{settings} {IMPATIENT} traffic death; [ $PMI_RANK = 0 ] || sleep 600");
    job(2, &line).exits(1).says("weft: rank 0: lost rank 1 on localhost through");
}

/// Does `something` after a job's first `rounds`.
fn with_pause(settings: &str, rounds: u32, something: impl FnOnce()) -> Ran {
    paused(2, &format!("{settings} exec traffic pause {rounds}"), something)
}

fn is_undisturbed(ran: &Ran) {
    assert!(ran.status.success(), "{ran}");
    Report::of(ran, 0).has("connections=1");
}

guest_tests! {
    fn a_dead_peer_is_named_with_its_host() {
        death_is_reported(ROCE);
    }

    fn unauthenticated_datagrams_are_ignored() {
        is_undisturbed(&with_pause(ROCE, 0, || {
            resources("qp", "type UD", "lqpn").iter().for_each(|pair| drop(shell(&format!("unauthenticated datagrams {pair}"))));
        }));
    }
}

mod long {
    use super::*;

    guest_tests! {
        fn faults_of_a_peer_are_named_with_rdma_cm() {
            [ROCE_CM, IWARP].into_iter().for_each(death_is_reported);
        }

        fn faults_of_the_cable_end_the_job_before_and_after_connecting() {
            for (rounds, trouble) in [(0, "cannot reach rank 1 on localhost"), (3, ": lost rank ")] {
                for method in ["off", "on"] {
                    let cable = Cable::new();
                    let settings = format!("{CABLE} {IMPATIENT} WEFT_VERBS_RDMA_CM={method}");
                    assert!(!with_pause(&settings, rounds, || cable.lose(100)).says(trouble).status.success());
                }
            }
        }

        fn faults_are_not_seen_in_a_peer_that_only_computes() {
            for settings in [ROCE, IWARP] {
                job(2, &format!("{settings} {IMPATIENT} exec traffic computing 10")).succeeds();
            }
        }

        fn faults_are_not_seen_in_a_peer_that_is_stopped() {
            // iWARP gives an attempt up after 10 s, so the stopped rank finds a stale one.
            for (settings, seconds) in [(ROCE, 9), (ROCE_CM, 9), (IWARP, 14)] {
                job(4, &format!("{settings} {IMPATIENT} exec stopped {seconds}")).succeeds().says("resumed");
            }
        }

        fn faults_of_unauthenticated_peers_cost_only_their_own_connections() {
            for settings in [ROCE_CM, IWARP] {
                let mut silent = Vec::new();
                is_undisturbed(&with_pause(settings, 0, || {
                    for address in resources("cm_id", "state LISTEN", "src-addr") {
                        shell(&format!("unauthenticated rdma-cm {}", address.replace(':', " ")));
                        if settings == IWARP {
                            shell(&format!("yes | head -c 999 >/dev/tcp/{}", address.replace(':', "/")));
                            silent.push(std::net::TcpStream::connect(address).unwrap());
                        }
                    }
                }));
            }
        }

        fn faults_in_the_settings_are_explained() {
            let refusal = |settings: &str| job(2, &format!("{settings} exec traffic ping-pong 1")).exits(1);
            refusal("WEFT_VERBS_DEVICE=mlx5_0").says("rxe0:1 (up)");
            refusal(&format!("{ROCE} WEFT_VERBS_GID_INDEX=7")).says("1 (192.0.2.1)");
            refusal(&format!("{IWARP} WEFT_VERBS_RDMA_CM=off")).says("needs RDMA CM");
            refusal(&format!("{ROCE} WEFT_VERBS_EAGER_LIMIT=$((PMI_RANK + 1))k")).says("give every rank the same");
        }
    }
}
