use std::time::Duration;

use super::{Job, assert_one_world, this_host};
use crate::support::{Run, checkout, install, mpich};

#[test]
fn a_program_forms_one_world_or_names_the_mismatch() {
    let (job, host) = (Job::new(), this_host());
    let hello = || {
        let mut command = job.scratch.command(&job.program);
        command.arg("hello");
        command
    };
    assert_one_world(&hello().succeeds(), &[&host]);
    for launcher in [install().bin("mpiexec"), install().bin("mpirun"), mpich().join("bin/mpiexec")] {
        let mut command =
            job.script(&[checkout("tests/lab/loopback-only")], r#""$LAUNCHER" -n 4 "$JOB" hello"#);
        assert_one_world(
            &command.env("LAUNCHER", launcher).env("HYDRA_IFACE", "lo").succeeds(),
            &[&*host; 4],
        );
    }
    for variable in ["PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"] {
        let ran = hello().env(variable, "4").run();
        assert!(!ran.status.success() && ran.stdout.is_empty(), "{ran}");
        ran.says(&format!("{variable}=4")).says("Weft's mpiexec");
    }
}

#[test]
fn an_mpi_program_that_a_rank_starts_is_a_world_of_its_own() {
    let job = Job::new();
    let ran = install().mpiexec(2, &job.program).arg("child").succeeds();
    assert_eq!(ran.stdout, format!("rank 0 of 1, one of 1 on {}\n", this_host()).repeat(2));
}

#[test]
fn a_script_can_run_two_mpi_programs_in_turn() {
    let job = Job::new();
    let ran =
        install().mpiexec(2, "sh").args(["-c", r#""$0" hello && "$0" hello"#]).arg(&job.program).succeeds();
    assert_eq!(ran.stdout.matches(" of 2, ").count(), 4, "{ran}");
}

#[test]
fn a_failure_is_never_reported_as_success() {
    let job = Job::new();
    let launch = |arguments: &[&str], status| {
        install().mpiexec(2, &job.program).args(arguments).current_dir(job.scratch.path()).exits(status)
    };
    for _ in 0..200 {
        launch(&["exit"], 3);
    }
    for _ in 0..10 {
        launch(&["abort", "7"], 7).says("mpiexec: rank 1 ");
        launch(&["abort", "256"], 1).says("code 256");
        launch(&["crash"], 139).says("mpiexec: rank 1 ").says("Segmentation fault").says("last words");
    }
}

#[test]
fn no_file_or_process_outlives_a_job_however_it_ends() {
    let script = r#"
        mkdir temporary && export TMPDIR=$PWD/temporary && mount -t tmpfs private /dev/shm
        for action in loop stall-init; do
            start 3 mpiexec -n 3 "$JOB" $action && kill -INT $launcher && finish
            start 3 mpiexec -n 3 "$JOB" $action && kill -KILL $launcher && finish
            start 3 mpiexec -n 3 "$JOB" $action
            everyone="$launcher $(parent_of "${agents%%$'\n'*}") $agents $(cut -d ' ' -f 2 announced)"
            kill -STOP $everyone && { kill -KILL $everyone || true; } && finish
        done
        mpiexec -n 3 "$JOB" abort 7 || echo "status $?,"
        mpiexec -n 3 "$JOB" hello
        echo "files: [$(find /dev/shm temporary -mindepth 1)]""#;
    let ran = Job::new().script(&["unshare", "--map-root-user", "--mount"], script).succeeds();
    let statuses: Vec<_> =
        ran.stdout.lines().filter_map(|line| line.strip_prefix("status ")?.split(',').next()).collect();
    assert_eq!(statuses, ["130", "137", "137", "130", "137", "137", "7"], "{ran}");
    ran.says("rank 2 of 3").says("files: []");
}

/// The moments run from before a rank's `exec` is over to well into its work.
#[test]
#[ignore = "make test-soak"]
fn soak_of_a_thousand_launches_with_a_rank_killed_at_a_seeded_moment() {
    let script = r#"
        mount -t tmpfs none /dev/shm
        mkdir temporary
        export TMPDIR=$PWD/temporary
        RANDOM=10
        for launch in $(seq 1000); do
            printf -v moment 0.%04d $((RANDOM % 300))
            export MOMENT=$moment VICTIM=$((RANDOM % 4)) WEFT_TRANSPORTS=shm
            ((launch % 2)) || WEFT_TRANSPORTS=tcp
            status=0
            mpiexec --timeout 60 -n 4 sh -c '[ $PMI_RANK != $VICTIM ] || { sleep $MOMENT; kill -KILL $$; } &
                exec "$JOB" loop' >errors 2>&1 || status=$?
            processes=(/proc/[0-9]*)
            left=$(find /dev/shm temporary -mindepth 1)
            if ((status == 0 || status == 124 || ${#processes[@]} != 1)) || [[ $left ]]; then
                echo "launch $launch: status $status, ${processes[*]} $left" && cat errors && exit 1
            fi
        done
        echo "all $launch ended""#;
    let lab = checkout("tests/lab/loopback-only");
    let alone = [lab.to_str().unwrap(), "unshare", "--map-root-user", "--mount-proc", "--pid", "--fork"];
    Job::new().script(&alone, script).run_within(Duration::from_secs(1800)).says("all 1000 ended");
}
