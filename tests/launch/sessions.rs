//! Ranks that start and leave MPI at different times. `sessions.c` has the checks.

use super::Job;
use super::cluster::SLURM;
use crate::support::{Ran, Run, WEFT, checkout, install, mpich};

/// The parts that need no more than a barrier that every process enters.
const ANY_LAUNCHER: &str = "never later staggered bystanders all-after around finalizing last-words";
/// The others need the launcher to find one rank.
const BY_RANK: &str = "subset relay some-after threads buffered freed-exchange";
const HOSTS: &str = "mpiexec -launcher fork -hosts a:2,b:2";

fn job() -> Job {
    let scratch = crate::support::scratch();
    let program = install().compile(&scratch, &checkout("tests/launch/sessions.c"), &["-pthread"]);
    Job { program, scratch }
}

#[track_caller]
fn run(script: &str) -> Ran {
    job().script(&[checkout("tests/lab/loopback-only")], script).succeeds()
}

/// A script that runs each part in a new folder, and fails unless all its ranks get through.
fn each(launcher: &str, parts: &str) -> String {
    format!(
        r#"for part in {parts}; do
            echo $part under {launcher:?}
            (cd "$(mktemp -dp .)" && {launcher} "$JOB" $part >out && test "$(grep -c 'is through' out)" = 4)
        done
        "#
    )
}

#[test]
fn a_session_needs_only_the_members_of_its_groups() {
    let parts = format!("{ANY_LAUNCHER} {BY_RANK}");
    // With this limit, the receiver of the last words owes credit to a rank that has gone.
    let script =
        format!("export WEFT_UNEXPECTED_LIMIT=256k\n{}", each("mpiexec -n 4", &parts) + &each(HOSTS, &parts));
    assert_eq!(run(&script).stderr, "");
}

#[test]
fn a_session_needs_only_its_members_under_pmix() {
    let source = checkout("tests/launch/pmix_launcher.c");
    let build = format!("gcc {source:?} -o pmixrun $(pkgconf --cflags --libs pmix)\n");
    run(&(build + &each("../pmixrun 4", &format!("{ANY_LAUNCHER} {BY_RANK}"))));
}

#[test]
fn a_session_opens_alone_under_hydra() {
    let hydra = format!("env HYDRA_IFACE=lo {}/bin/mpiexec -n 4", mpich().display());
    run(&each(&hydra, ANY_LAUNCHER));
}

#[test]
fn sessions_use_shared_memory_on_a_host_and_the_fabric_between_hosts() {
    let ran = run(&format!("WEFT_REPORT=transports {HOSTS} \"$JOB\" staggered"));
    for rank in 0..4 {
        ran.says(&format!("rank {rank}: transport shm: peers=1 "))
            .says(&format!("rank {rank}: transport tcp: "));
    }
    let contained = "WEFT_REPORT=transports mpiexec -n 4 unshare --map-root-user --net \"$JOB\" relay";
    assert_eq!(run(contained).stderr.matches("transport shm: ").count(), 4);
}

#[test]
fn libfabric_serves_a_part_of_the_job() {
    let prefix = &install().prefix;
    let ofi = prefix.with_file_name(prefix.file_name().unwrap().to_str().unwrap().replace("-tcp", "-ofi"));
    let script = format!(
        r#"export PATH={ofi:?}/bin:$PATH WEFT_TRANSPORTS=ofi WEFT_OFI_PROVIDER=tcp WEFT_REPORT=transports
        mpicc -pthread {:?} -o over-ofi
        mpiexec -n 4 ./over-ofi subset"#,
        checkout("tests/launch/sessions.c")
    );
    assert_eq!(run(&script).stderr.matches("transport ofi: ").count(), 3);
}

#[test]
fn a_member_that_has_exited_ends_the_job() {
    let script = format!(
        r#"for launcher in "mpiexec -n 4" "{HOSTS}"; do
            for part in absent deserter; do
                (
                    cd "$(mktemp -dp .)"
                    $launcher "$JOB" $part >/dev/null 2>errors || echo "status $?: $(grep -om1 'rank 2 has exited' errors)"
                ) &
            done
        done
        wait"#
    );
    assert_eq!(run(&script).stdout, "status 1: rank 2 has exited\n".repeat(4));
}

#[test]
fn settings_are_compared_among_members() {
    let script = r#"mpiexec -n 4 sh -c '[ $PMI_RANK != 3 ] || export WEFT_TRANSPORTS=tcp; exec "$JOB" subset' || echo failed"#;
    run(script).says("failed").says("give every rank the same value");
}

#[test]
fn each_program_of_a_script_meets_its_own_kind() {
    let script = format!(
        r#"{HOSTS} sh -c 'for part in all bystanders all-after staggered; do "$JOB" $part || exit; done'"#
    );
    assert_eq!(run(&script).stdout.matches("is through").count(), 16);
}

#[test]
fn a_job_of_sessions_is_drained_and_rebuilt_for_a_checkpoint() {
    let script = format!(
        r#"export WEFT_CHECKPOINT_DIR=$PWD/saved WEFT_CRIU=false
        start 4 {HOSTS} "$JOB" checkpoint
        '{WEFT}' checkpoint $launcher 2>&1 || touch checkpoint-go-0
        wait $launcher; grep -c 'is through' announced"#
    );
    assert!(run(&script).says("CRIU's dump failed").stdout.ends_with("\n4\n"));
}

#[test]
#[ignore = "needs root; make test-cluster runs it"]
fn sessions_open_alone_under_srun() {
    let all = format!("{ANY_LAUNCHER} {BY_RANK}");
    let script = each("srun -N 2 -n 4 --mpi=pmi2", ANY_LAUNCHER)
        + &each("srun -N 2 -n 4 --mpi=pmix", &all)
        + &each("salloc -Q -N 2 -n 4 mpiexec", &all);
    job().run_in(SLURM, &script);
}
