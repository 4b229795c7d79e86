//! The suite that every transport passes, on each device and each way of connecting.

use super::*;
use crate::transports::accesses::AS_A_RANK;

#[track_caller]
fn suite(ranks: usize, settings: &str, options: &str) -> Report {
    let ran = passes(job(ranks, &format!("{settings} exec suite {options}")));
    Report::of(ran.says("passed: "), 0)
}

/// Three ranks access the first one's memory.
#[track_caller]
pub fn accesses(fabric: &str, settings: &str) -> Ran {
    let (binary, arguments) = (std::env::current_exe().unwrap(), AS_A_RANK.join(" "));
    let line = format!("{settings} exec '{}' {arguments}", binary.display());
    passes(job_on(fabric, 3, &line))
}

guest_tests! {
    fn soft_roce_writes_reads_and_has_atomics() {
        accesses("verbs", ROCE).says("accessed with atomics");
    }

    fn soft_roce_passes_briefly() {
        suite(2, ROCE, BRIEFLY).has("device=rxe0 emulated=yes rdma_cm=no srq=yes gid=192.0.2.1 ring_writes=0");
    }

    fn rdma_cm_and_the_ring_pass_briefly() {
        let report = suite(3, &format!("{ROCE_CM} WEFT_VERBS_RING=on"), BRIEFLY);
        report.has("rdma_cm=yes connections=2");
        assert!(report.count("ring_writes") > 0, "{report:?}");
    }

    fn soft_iwarp_passes_briefly() {
        suite(2, IWARP, BRIEFLY).has("device=siw0 emulated=yes link=iwarp rdma_cm=yes");
    }
}

mod long {
    use super::*;

    guest_tests! {
        fn soft_roce_passes_without_rdma_cm() {
            suite(2, ROCE, "").has("rdma_cm=no");
        }

        fn soft_roce_passes_with_rdma_cm() {
            // With reads as long as the device allows.
            suite(2, &format!("{ROCE_CM} WEFT_VERBS_READ_SIZE=1g"), "").has("rdma_cm=yes");
        }

        fn soft_roce_has_atomics_with_rdma_cm() {
            accesses("verbs", ROCE_CM).says("accessed with atomics");
        }

        fn soft_iwarp_writes_and_reads() {
            accesses("verbs", IWARP).says("accessed without atomics");
        }

        fn soft_iwarp_passes() {
            suite(2, IWARP, "").has("link=iwarp");
        }

        fn soft_iwarp_passes_with_a_receive_queue_for_each_of_many_peers() {
            suite(5, &format!("{IWARP} WEFT_VERBS_SRQ=off"), BRIEFLY).has("srq=no connections=4");
        }

        fn ring_passes_when_forced_on() {
            let report = suite(2, &format!("{ROCE} WEFT_VERBS_RING=on"), "");
            assert!(report.count("ring_writes") > 1000, "{report:?}");
        }

        fn ring_passes_on_soft_iwarp() {
            assert!(suite(3, &format!("{IWARP} WEFT_VERBS_RING=on"), BRIEFLY).count("ring_writes") > 0);
        }

        fn libfabric_passes_with_its_verbs_provider() {
            let mut command = job_on("ofi", 2, "WEFT_OFI_PROVIDER=verbs WEFT_OFI_DEVICE=rxe0 exec suite");
            let ran = command.run_within(crate::rdma::LIMIT);
            assert!(ran.status.success(), "{ran}");
            Report::of(ran.says("passed: "), 0).has("device=rxe0 emulated=yes");
        }

        fn libfabric_writes_reads_and_has_atomics_with_its_verbs_provider() {
            accesses("ofi", "WEFT_OFI_PROVIDER=verbs WEFT_OFI_DEVICE=rxe0").says("accessed with atomics");
        }

        fn loss_of_one_packet_in_twenty_is_survived() {
            let cable = Cable::new();
            cable.carry_jumbo_frames();
            cable.lose(5);
            suite(2, &format!("{CABLE} {LOSSY}"), "-s 1").has("device=end0");
            assert!(cable.dropped() > 10_000);
        }

        fn loss_is_survived_by_plain_verbs_rdma_cm_the_ring_and_accesses() {
            let cable = Cable::new();
            cable.lose(5);
            shell("resend 1024 3");
            let settings = format!("{CABLE} {LOSSY} WEFT_VERBS_RDMA_CM=on WEFT_VERBS_RING=on");
            suite(2, &settings, BRIEFLY).has("rdma_cm=yes");
            accesses("verbs", &format!("{CABLE} {LOSSY}")).says("accessed with atomics");
            assert!(cable.dropped() > 200);
        }

        fn memory_that_is_not_cached_or_not_pinned_passes() {
            let options = "-m 1000000 -s 1 -n 200";
            suite(2, &format!("{ROCE} WEFT_REGISTRATION_CACHE=off"), options).has("cache=off cache_hits=0");
            let report = suite(2, &format!("{ROCE} WEFT_REGISTRATION_LIMIT=300k"), options);
            assert!((1..=300 << 10).contains(&report.count("most_pinned")), "{report:?}");
        }
    }
}
