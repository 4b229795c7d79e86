//! More peers than a rank may hold connections.

use super::*;

const TWO: &str = "WEFT_CONNECTION_LIMIT=2";

/// Runs a job in which no rank may hold more than `limit` connections, and checks that some were closed.
#[track_caller]
fn within(limit: u64, ranks: usize, line: &str) -> Ran {
    let ran = passes(job(ranks, line));
    let reports = Report::of_all(&ran, ranks);
    assert!(reports.iter().all(|report| report.count("connections") <= limit), "{ran}");
    assert!(reports[0].count("closed") > 0 && reports[0].count("failovers") == 0, "{ran}");
    ran
}

fn suite_on_two_connections(settings: &str, options: &str) {
    within(2, 5, &format!("{settings} {TWO} exec suite {options}")).says("passed: ");
}

fn siege(settings: &str) {
    shell("rm -f finished-*");
    within(2, 6, &format!("{settings} {TWO} exec traffic siege 20"));
}

guest_tests! {
    fn ranks_with_two_connections_each_reach_all_the_others() {
        within(2, 6, &format!("{ROCE} {TWO} exec traffic alltoall 3000"));
    }
}

mod long {
    use super::*;

    guest_tests! {
        fn ceiling_of_64_buffers_lets_24_ranks_finish_an_alltoall() {
            let ran = within(6, 24, &format!("{ROCE} WEFT_VERBS_RECEIVE_BUFFERS=64 exec traffic alltoall 100"));
            assert!(Report::of_all(&ran, 24).iter().all(|report| report.count("receive_buffers") <= 64), "{ran}");
        }

        fn ceiling_of_two_passes_the_suite() {
            suite_on_two_connections(ROCE, "-m 1000000 -s 1 -n 400");
        }

        fn ceiling_of_two_passes_the_suite_with_rdma_cm_rings_iwarp_and_no_shared_queue() {
            suite_on_two_connections(&format!("{ROCE_CM} WEFT_VERBS_RING=on"), BRIEFLY);
            suite_on_two_connections(&format!("{IWARP} WEFT_VERBS_SRQ=off"), BRIEFLY);
        }

        fn ceiling_of_two_passes_the_suite_with_one_packet_in_twenty_lost() {
            let cable = Cable::new();
            cable.carry_jumbo_frames();
            cable.lose(5);
            suite_on_two_connections(&format!("{CABLE} {LOSSY}"), BRIEFLY);
            siege(&format!("{CABLE} {LOSSY}"));
            assert!(cable.dropped() > 200);
        }

        fn ceiling_of_a_rank_that_computes_lets_each_atomic_through_once() {
            [ROCE, ROCE_CM].into_iter().for_each(siege);
        }

        fn ceiling_of_two_serves_every_kind_of_window() {
            within(2, 4, &format!("{ROCE} {TWO} exec windows 1")).says("passed");
        }
    }
}
