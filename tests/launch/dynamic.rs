//! Spawning, ports and names. `family.c` has the checks.

use super::Job;
use crate::support::{Ran, Run, checkout, mpich};

#[track_caller]
fn run(script: &str) -> Ran {
    let job = Job::of("family.c");
    let mut command = job.script(&[checkout("tests/lab/loopback-only")], script);
    command.env("HYDRA", mpich().join("bin/mpiexec")).env("HYDRA_IFACE", "lo");
    command.env("SOURCE", checkout("tests/launch/family.c")).succeeds()
}

#[track_caller]
fn assert_count(ran: &Ran, words: &str, count: usize) {
    assert_eq!(ran.stdout.matches(words).count(), count, "{ran}");
}

#[test]
fn three_worlds_work_as_one_under_any_launcher_or_none() {
    let script = r#"
        "$JOB" elder
        "$HYDRA" -n 2 "$JOB" elder
        mpicc_abi "$SOURCE" -o standard && mpiexec -n 2 ./standard elder"#;
    run(script).says("passed on 1 ranks").says("standard ABI");
}

#[test]
fn what_cannot_be_started_or_reached_is_an_error_on_every_rank() {
    let script = r#"
        mpiexec -n 2 "$JOB" mistakes
        mkdir alone && cp -L "$(dirname "$(command -v mpiexec)")/../lib/libmpi.so.12" alone
        LD_LIBRARY_PATH=alone "$JOB" leave leaver || echo failed"#;
    run(script).says("passed on 2 ranks").says("there is no ../bin/mpiexec").says("failed");
}

#[test]
fn separate_jobs_connect_and_share_a_fate_until_they_disconnect() {
    let script = r#"
        for death in none connected disconnected; do
            mkdir $death
            (
                export WEFT_NAME_FOLDER=$death
                mpiexec -n 2 "$JOB" call $death &
                mpiexec -n 2 "$JOB" serve $death && server=0 || server=$?
                wait $! && client=0 || client=$?
                echo "$death: $server $client [$(ls $death)]"
            ) &
        done
        wait"#;
    let ran = run(script);
    ran.says("none: 0 0 []").says("disconnected: 0 137 []").says("connected: 1 137 []");
    ran.says("lost the TCP connection to rank ").says("of another job");
}

#[test]
fn a_published_name_is_known_to_the_whole_job_under_every_launcher() {
    let script = r#"
        gcc "$(dirname "$SOURCE")/pmix_launcher.c" -o pmixrun $(pkgconf --cflags --libs pmix)
        mpiexec -n 3 "$JOB" names
        "$HYDRA" -n 3 "$JOB" names
        ./pmixrun 3 "$JOB" names
        ./pmixrun 3 "$JOB" bequeath"#;
    assert_count(&run(script), "passed on 3 ranks", 4);
}

#[test]
fn a_spawned_world_is_waited_for_and_its_failure_is_the_jobs() {
    let script = r#"
        mpiexec -n 2 "$JOB" lose || echo "lost $(($? != 0))"
        "$JOB" leave straggler || echo "alone $?"
        mpiexec -n 2 "$JOB" leave straggler || echo "launched $?""#;
    let ran = run(script);
    ran.says("lost 1").says("aborted the job with code 7").says("alone 3").says("launched 3");
    assert_count(&ran, "the straggler ends", 2);
}

#[test]
fn a_spawned_world_that_its_root_deserts_does_not_end_in_silence() {
    run(r#""$JOB" desert 2>&1 | cat"#).says("ended the spawned processes");
}

#[test]
fn a_session_can_follow_finalize() {
    let script = r#"
        mpiexec -n 2 "$JOB" leave leaver again
        WEFT_TRANSPORTS=tcp "$HYDRA" -n 2 "$JOB" leave leaver again"#;
    assert_count(&run(script), "the session passed", 2);
}

#[test]
fn finalize_does_not_end_a_barrier_of_the_program() {
    run(r#"mpiexec -n 2 "$JOB" unmatched"#).says("passed on 2 ranks");
}
