//! Ranks with several ports, and ports that do not reach each other.

use super::*;

/// Even and odd ranks as two hosts, each with a port on each of [`two_networks`].
const TWO_HOSTS: &str = "WEFT_VERBS_DEVICE=end$((PMI_RANK % 2)),end$((PMI_RANK % 2 + 2))";
const GOES_ON: &str = "the job goes on over the other ports";

/// The first port by name of one host is cabled to the second of the other.
fn two_networks() -> [Cable; 2] {
    [Cable::between([0, 3], "203.0.113"), Cable::between([1, 2], "198.18.0")]
}

/// Cuts each network in turn under a job, so that both a main connection and a stripe are lost.
fn goes_on_after(settings: &str, cut: impl Fn(&Cable)) {
    for nth in 0..2 {
        let cables = two_networks();
        let ran = paused(2, &format!("{TWO_HOSTS} {settings} exec traffic carry-on 6"), || cut(&cables[nth]));
        assert!(ran.status.success(), "{ran}");
        assert!(Report::of_all(&ran, 2).iter().any(|report| report.count("failovers") > 0), "{ran}");
        let is_told = |rank| {
            let start = format!("weft: rank {rank}: ");
            ran.stderr.lines().filter(|line| line.starts_with(&start) && line.contains(GOES_ON)).count()
        };
        assert!(matches!([0, 1].map(is_told), [0 | 1, 1] | [1, 0]), "{ran}");
    }
}

guest_tests! {
    fn a_long_message_takes_both_networks_though_the_hosts_name_them_differently() {
        let _cables = two_networks();
        let ran = passes(job(2, &format!("{TWO_HOSTS} exec traffic large {}", 2 << 20)));
        let receiver = Report::of(&ran, 1);
        receiver.has(&format!("bytes_read={} failovers=0", 10 * (2 << 20)));
        let shares = Vec::from_iter(receiver.0["bytes_read_by_port"].split(',').map(|it| it.parse::<u64>().unwrap()));
        assert!(shares.len() == 2 && shares.iter().all(|share| *share >= 2 << 20), "{ran}");
    }

    fn a_peer_that_no_port_reaches_is_reached_by_tcp_aloud() {
        let line = "WEFT_VERBS_DEVICE=$([ $PMI_RANK = 0 ] && echo rxe0 || echo siw0) exec traffic ping-pong 3";
        let ran = job(2, line).env("WEFT_TRANSPORTS", "verbs,tcp").succeeds();
        ran.says("using tcp wherever the fabric has no path").says("rank 0: transport tcp");
        job(2, line).exits(1).says("no RDMA port reaches rank").says("Iwarp at 198.51.100.1");
    }
}

mod long {
    use super::*;

    guest_tests! {
        fn ports_are_shared_evenly_among_a_hosts_ranks() {
            let _cable = Cable::new();
            for (settings, has_all) in [("", true), ("WEFT_VERBS_PORTS=1", false)] {
                let ran = passes(job(8, &format!("WEFT_VERBS_SUBNETS=203.0.113.0/24 {settings} exec traffic alltoall 4000")));
                let reports = Report::of_all(&ran, 8);
                let ranks_on = |device| reports.iter().filter(|report| report.0["device"] == device).count();
                assert_eq!(["end0", "end1"].map(ranks_on), [4, 4], "{ran}");
                assert!(reports.iter().all(|report| report.0.contains_key("ports") == has_all), "{ran}");
            }
        }

        fn ports_on_two_networks_pass_the_suite_and_serve_windows() {
            let _cables = two_networks();
            for settings in ["WEFT_CONNECTION_LIMIT=2", "WEFT_VERBS_RDMA_CM=on"] {
                let line = format!("{TWO_HOSTS} {settings} WEFT_VERBS_STRIPE_FROM=32k exec suite {BRIEFLY}");
                passes(job(4, &line)).says("passed: ");
            }
            suite::accesses("verbs", TWO_HOSTS).says("accessed without atomics");
        }

        fn ports_that_go_down_in_mid_run_leave_the_job_to_the_others() {
            goes_on_after("", |cable| cable.at_each_end("ip link set wire$n down"));
        }

        fn ports_that_fall_silent_in_mid_run_leave_the_job_to_the_others() {
            goes_on_after("WEFT_NETWORK_TIMEOUT=8 WEFT_VERBS_RING=on", |cable| cable.lose(100));
        }

        fn ports_that_are_silent_from_the_start_are_passed_over() {
            let cables = two_networks();
            cables[0].lose(100);
            passes(job(4, &format!("{TWO_HOSTS} exec traffic alltoall 40000")));
        }

        fn ports_to_spare_do_not_hide_a_dead_peer() {
            let _cables = two_networks();
            let line = format!("{TWO_HOSTS} WEFT_NETWORK_TIMEOUT=4 traffic death; [ $PMI_RANK = 0 ] || sleep 600");
            job(2, &line).exits(1).says("weft: rank 0: cannot reach rank 1 on localhost through");
        }
    }
}
