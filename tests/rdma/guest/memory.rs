//! Pinned pages, and the limits of the host.

use super::*;

/// Root is exempt from the locked-memory limit, and may use userfaultfd in any way.
const AS_A_USER: &str = "setpriv --bounding-set=-all";

guest_tests! {
    fn remapped_and_forked_memory_carries_its_new_data() {
        // Shared memory of this length would otherwise be copied.
        let line = format!("{ROCE} WEFT_ZERO_COPY_UNCACHED_FROM=16k exec {AS_A_USER} memory 131072");
        let ran = job(2, &line).succeeds();
        for report in [0, 1].map(|rank| Report::of(&ran, rank)) {
            assert!(report.count("cache_hits") > 0 && report.count("registrations") > 10, "{report:?}");
        }
    }

    fn a_low_locked_memory_limit_is_named_with_its_fix_only_where_it_matters() {
        let line = format!("ulimit -l 64; {ROCE} exec {AS_A_USER} traffic");
        let refused = job(1, &format!("{line} ping-pong 0")).exits(1);
        refused.says("locked memory is limited to 64 KiB, so set `ulimit -l unlimited`");
        assert_eq!(refused.stderr.matches("locked memory").count(), 1, "{refused}");

        let mut on_one_host = job(2, &format!("{line} large 300000"));
        let quiet = on_one_host.env_remove("WEFT_TRANSPORTS").env_remove("WEFT_REPORT").succeeds();
        assert_eq!(quiet.stderr, "");
    }

    fn without_rdma_libraries_a_job_runs_unless_it_demands_verbs() {
        // An empty file in a private view of the mounts.
        let hide = "for file in /usr/lib/*/libibverbs.so.1; do mount --bind /dev/null $file; done";
        let line = format!("exec unshare --mount sh -c '{hide}; exec traffic ping-pong 3'");
        job(2, &line).exits(1).says("the verbs transport cannot start").says("libibverbs.so.1").says("install rdma-core");
        job(2, &line).env_remove("WEFT_TRANSPORTS").succeeds().says("transport shm");
    }
}

mod long {
    use super::*;

    guest_tests! {
        fn memory_of_eight_megabytes_is_remapped_on_both_devices() {
            for device in [ROCE, IWARP] {
                job(2, &format!("{device} exec memory {}", 8 << 20)).succeeds();
            }
        }

        fn memory_that_cannot_be_watched_turns_the_cache_off_with_one_message() {
            let forbid = "strace -f -qq -o /dev/null -e trace=userfaultfd -e inject=userfaultfd:error=EPERM";
            let ran = job(2, &format!("{ROCE} exec {forbid} memory 262144")).succeeds();
            assert_eq!(ran.stderr.matches("the registration cache is off").count(), 1, "{ran}");
            Report::of(&ran, 0).has("cache=off cache_hits=0");
        }

        fn memory_beyond_the_locked_limit_is_copied() {
            let ran = job(2, &format!("ulimit -l 8192; {ROCE} exec {AS_A_USER} traffic large 5000000")).succeeds();
            Report::of(ran.says("raise `ulimit -l`"), 1).has("reads=0");
        }
    }
}
