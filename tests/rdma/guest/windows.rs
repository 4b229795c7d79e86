//! One-sided communication through the device.

use super::*;

/// With `has_atomics` the device does everything, and no thread serves the windows.
#[track_caller]
fn windows(fabric: &str, ranks: usize, settings: &str, has_atomics: bool) {
    let ran = passes(job_on(fabric, ranks, &format!("{settings} exec windows 3")));
    ran.says("passed").says(if has_atomics { "0 windows had a helper" } else { "3 windows had a helper" });
    let report = Report::of(&ran, 1);
    assert!(report.count("window_writes") > 0 && report.count("window_reads") > 0, "{report:?}");
    assert_eq!(report.count("window_atomics") > 0, has_atomics, "{report:?}");
}

guest_tests! {
    fn soft_roce_serves_every_kind_of_window() {
        windows("verbs", 2, ROCE, true);
    }

    fn the_jacobi_example_gives_the_same_bits_with_notified_puts() {
        let ran = passes(job(3, &format!("{ROCE} exec jacobi 48 20")));
        assert_eq!(ran.says("the same bits").stdout, shell("jacobi 48 20").stdout);
        assert_eq!(Report::of(&ran, 1).count("window_writes"), 2 * 20);
    }
}

mod long {
    use super::*;

    guest_tests! {
        fn windows_work_with_rdma_cm_and_threads() {
            windows("verbs", 3, &format!("{ROCE_CM} WITH_THREADS=1"), true);
        }

        fn windows_work_on_soft_iwarp_which_has_no_atomics() {
            windows("verbs", 3, IWARP, false);
        }

        fn windows_work_on_the_verbs_provider_of_libfabric() {
            windows("ofi", 2, "WEFT_OFI_PROVIDER=verbs WEFT_OFI_DEVICE=rxe0", true);
        }
    }
}
