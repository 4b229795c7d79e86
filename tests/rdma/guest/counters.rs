//! What the counters say of the design.

use super::*;

fn traffic(settings: &str, pattern: &str) -> [Report; 2] {
    let ran = job(2, &format!("{ROCE} {settings} exec traffic {pattern}")).succeeds();
    [0, 1].map(|rank| Report::of(&ran, rank))
}

/// By the kernel's count, and before the barrier in MPI_Finalize adds its own.
fn ring_has_two_connections_a_rank(settings: &str) {
    let ran = paused(16, &format!("{settings} exec traffic ring"), || {
        let mut owners = resources("qp", "type RC", "pid");
        owners.sort();
        assert_eq!(owners.chunk_by(PartialEq::eq).map(<[_]>::len).collect::<Vec<_>>(), [2; 16]);
    });
    assert!(ran.status.success(), "{ran}");
}

guest_tests! {
    fn a_small_send_is_one_inline_work_request_and_no_registration() {
        for report in traffic("", "ping-pong 100") {
            // MPI_Finalize adds a message.
            report.has("messages=101 work_requests=101 inline=101 registrations=0");
 assert!(report.count("control_requests") < 5, "{report:?}");
        }
    }

    fn a_repeated_large_send_is_neither_copied_nor_registered_again() {
        // One byte more than 32 of Soft-RoCE's reads.
        let [sender, receiver] = traffic("", &format!("large {}", (1 << 20) + 1));
        sender.has("registrations=1 cache_hits=9");
        receiver.has(&format!("registrations=1 cache_hits=9 reads=330 bytes_read={}", 10 * ((1 << 20) + 1)));
        assert!(sender.count("bytes") < 2000, "{sender:?}");
    }

    fn without_the_cache_a_higher_threshold_holds() {
        traffic("WEFT_REGISTRATION_CACHE=off", "large 262143")[1].has("registrations=0 reads=0");
        traffic("WEFT_REGISTRATION_CACHE=off", "large 262144")[1].has("registrations=10 bytes_read=2621440");
    }

    fn a_burst_is_coalesced_and_arrives_while_its_sender_computes() {
        shell("rm -f arrived");
        let [sender, _] = traffic("", "burst 200");
        sender.has("messages=201");
        assert!(sender.count("work_requests") < 201, "{sender:?}");
    }

    fn a_ring_of_sixteen_has_two_connections_a_rank() {
        ring_has_two_connections_a_rank(ROCE);
    }

    fn an_unconnected_peer_takes_under_a_hundred_bytes() {
        let footprint = |ranks: u64| {
            let ran = shell(&format!("{ROCE} WEFT_TRANSPORTS=verbs footprint {ranks}"));
            ran.stdout.trim().parse::<u64>().unwrap()
        };
        let each = (footprint(101_000) - footprint(1000)) / 100_000;
        assert!((1..100).contains(&each), "{each} bytes");
    }
}

mod long {
    use super::*;

    guest_tests! {
        fn soft_roce_reads_no_more_at_once_than_its_largest_message() {
            let [_, receiver] = traffic("WEFT_VERBS_READ_SIZE=1g", &format!("large {}", (8 << 20) + 1));
            receiver.has(&format!("reads=20 bytes_read={}", 10 * ((8 << 20) + 1)));
        }

        fn ring_is_left_while_its_reader_sleeps_and_taken_up_again() {
            for report in traffic("WEFT_VERBS_RING=on WEFT_SPIN_MICROSECONDS=20000", "naps 10") {
                assert!((20..200).contains(&report.count("ring_writes")), "{report:?}");
            }
        }

        fn soft_roce_and_soft_iwarp_connect_a_ring_of_sixteen_by_rdma_cm() {
            [ROCE_CM, IWARP].into_iter().for_each(ring_has_two_connections_a_rank);
        }
    }
}
