//! A real adapter's limits, habits and faults, as the pass-through library plays them over Soft-RoCE.

use super::*;
use crate::profiles::{MLX5, played};

fn playing(ranks: usize, settings: &str, program: &str) -> Command {
    job(ranks, &format!("LD_LIBRARY_PATH=$PWD/played {MLX5} {ROCE} {settings} exec {program}"))
}

fn ping_pong(settings: &str) -> Command {
    playing(2, settings, "traffic ping-pong 20")
}

guest_tests! {
    fn mlx5_passes_briefly() {
        Report::of(passes(playing(2, "", &format!("suite {BRIEFLY}"))).says("passed: "), 0).has("emulated=no");
    }
}

mod long {
    use super::*;

    guest_tests! {
        fn played_mlx5_passes_the_suite() {
            let ran = passes(playing(2, "PLAY_DATA_IN_ORDER=1", "suite -s 1"));
            assert!(Report::of(ran.says("passed: "), 0).count("ring_writes") > 0, "{ran}");
        }

        fn played_queue_pairs_are_shared_out_among_a_hosts_ranks() {
            shell("rm -f host");
            let ran = passes(playing(8, "PLAY_MAX_QP=48 PLAY_HOST=host", "traffic alltoall 100"));
            assert!((0..8).all(|rank| played(&ran, rank, "most_pairs") <= 4), "{ran}");
            assert!(!ran.stderr.contains("cannot create"), "{ran}");
        }

        fn played_refusals_of_queue_pairs_slow_the_job_or_name_the_limit() {
            // Each refusal is of every inline size in turn.
            let ran = passes(playing(6, "PLAY_FAIL=create_qp:4-11", "traffic alltoall 100"));
            ran.says("cannot create a queue pair on rxe0").says("connections at a time");
            let refused = ping_pong("PLAY_FAIL=create_qp:1+ WEFT_NETWORK_TIMEOUT=3").exits(1);
            refused.says("the device has 131072 for the whole host").says("run fewer ranks on this host");
        }

        fn played_setbacks_in_connecting_are_tried_again() {
            for failure in ["modify_qp:1", "create_ah:1-2", "lose_datagram:1-3"] {
                passes(ping_pong(&format!("PLAY_FAIL={failure}")));
            }
        }

        fn played_callee_that_is_slower_than_the_timeout_is_waited_for() {
            let slow = "PLAY_DELAY=create_qp:$((PMI_RANK ? 0 : 700)) WEFT_NETWORK_TIMEOUT=4";
            passes(playing(12, slow, "traffic incast"));
        }

        fn played_partitions_are_joined_as_a_full_member_or_as_named() {
            Report::of(&passes(ping_pong("PLAY_PKEYS=7fff,8005")), 0).has("partition=0x8005");
            let named = "PLAY_PKEYS=7fff,8005,8006 PLAY_PKEY_INDEX=2 WEFT_VERBS_PARTITION=0x8006";
            Report::of(&passes(ping_pong(named)), 0).has("partition=0x8006");
        }

        fn played_narrow_path_takes_the_named_mtu() {
            passes(playing(2, "PLAY_PATH_MTU=512 WEFT_VERBS_MTU=512", "traffic large 100000"));
        }

        fn played_relaxed_ordering_is_only_for_long_messages() {
            for (choice, expected) in [("on", true), ("off", false)] {
                let settings = format!("WEFT_VERBS_RELAXED_ORDERING={choice} WEFT_VERBS_RING=on");
                shell("touch resume");
                let ran = passes(playing(2, &settings, "traffic carry-on 3"));
                assert_eq!((played(&ran, 0, "relaxed") > 0, played(&ran, 0, "relaxed_writable")), (expected, 0));
            }
        }

        fn played_rdma_core_32_is_enough() {
            passes(playing(2, "LD_LIBRARY_PATH=$PWD/played-32", "traffic large 100000"));
        }

        fn played_kernel_that_shares_pinned_pages_is_prepared_for_a_fork() {
            assert_eq!(played(&passes(ping_pong("")), 0, "fork_inits"), 0);
            assert_eq!(played(&passes(ping_pong("PLAY_FORK_DISABLED=1")), 0, "fork_inits"), 1);
        }

        fn played_faults_are_reported_in_the_devices_own_words() {
            for (settings, account) in [
                ("PLAY_FAIL=completion:5 PLAY_VENDOR_ERR=83", "local protection error (vendor error 0x53)"),
                ("PLAY_FAIL=event:5 PLAY_EVENT=0", "rxe0 on localhost has failed: CQ error"),
                ("PLAY_FAIL=event:5 PLAY_EVENT=8", "rxe0 on localhost has failed: local catastrophic error"),
                ("PLAY_FAIL=poll_cq:50+", "rxe0 on localhost has failed: polling a completion queue"),
                ("PLAY_FAIL=datagram:1+,lose_datagram:1+ WEFT_NETWORK_TIMEOUT=3", "(local protection error)"),
                ("PLAY_FAIL=query_gid_table:1+", "cannot read the GID table of"),
            ] {
                playing(2, settings, "traffic ping-pong 2000").exits(1).says(account);
            }
        }

        fn played_mlx5_that_has_its_locks_turned_off_closes_connections() {
            let settings = "MLX5_SINGLE_THREADED=1 WEFT_CONNECTION_LIMIT=2";
            assert!(Report::of(&passes(playing(5, settings, "traffic alltoall 100")), 0).count("closed") > 0);
        }
    }
}
