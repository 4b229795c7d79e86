//! The kinds of memory that the registration cache keeps, and libfabric's bound on pinned buffers.

use super::*;

/// Returns each rank's registrations.
fn registrations(kind: &str, bytes: usize) -> [u64; 2] {
    let ran = job(2, &format!("{ROCE} exec mappings {kind} {bytes}")).succeeds();
    [0, 1].map(|rank| Report::of(&ran, rank).count("registrations"))
}

guest_tests! {
    fn part_of_a_huge_page_is_registered_once_for_each_mapping() {
        shell("echo 8 >/proc/sys/vm/nr_hugepages");
        assert_eq!(registrations("huge", 32 << 10), [2, 2]);
        shell("echo 0 >/proc/sys/vm/nr_hugepages");
    }

    fn short_messages_from_memory_that_cannot_be_kept_are_copied() {
        assert_eq!(registrations("shared", 32 << 10), [0, 0]);
    }
}

mod long {
    use super::*;

    guest_tests! {
        fn memory_that_cannot_be_kept_is_registered_for_each_long_message() {
            assert_eq!(registrations("shared", 256 << 10), [100, 100]);
        }

        fn libfabric_shares_its_receives_beyond_the_connection_limit() {
            let settings = "WEFT_OFI_PROVIDER=verbs WEFT_OFI_DEVICE=rxe0 WEFT_CONNECTION_LIMIT=2";
            let line = format!("{settings} exec suite -m 65536 -s 1 -n 100");
            thread::scope(|scope| {
                let running = scope.spawn(|| job_on("ofi", 3, &line).succeeds());
                let mut most_queues = 0;
                while !running.is_finished() {
                    most_queues = most_queues.max(shell("rdma resource show srq").stdout.lines().count());
                    thread::sleep(Duration::from_millis(200));
                }
                running.join().unwrap().says("passed: ");
                assert!(most_queues >= 3, "{most_queues} shared receive queues");
            });
        }
    }
}
