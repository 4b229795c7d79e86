//! `weft inspect`, `mpiexec --timeout` and debuggers, on jobs that hang.

use super::Job;
use super::cluster::{SLURM, SSH};
use crate::support::{Ran, WEFT, checkout, install};

const LOOPBACK: &[&str] = &["loopback-only"];

/// Each way of `hang.c`, what to do to its four ranks, and what must be concluded.
const CASES: [(&str, &str, &str); 9] = [
    (
        "barrier",
        "",
        "Deadlock: ranks 0-2 are in Barrier call 7 on MPI_COMM_WORLD; rank 3 has not entered it and waits for tag 42 \
         from rank 0.",
    ),
    (
        "tag",
        "",
        "Deadlock: ranks 0, 2-3 are in MPI_Finalize; rank 1 waits for tag 42 from rank 0, which sent tag 41 instead.",
    ),
    (
        "cycle",
        "",
        "Deadlock: ranks 0-3 wait to send tag 7 to ranks 0-3; the waits form a cycle, 0 -> 1 -> 2 -> 3 -> 0.",
    ),
    (
        "mismatch",
        "",
        "Deadlock: rank 0 is in Reduce call 1 on MPI_COMM_WORLD; ranks 1-3 called a different collective in its place \
         and are in Bcast call 1 on MPI_COMM_WORLD.",
    ),
    (
        "part",
        "",
        "Deadlock of ranks 2-3: rank 2 is in Allreduce call 1 on upper; rank 3 has not entered it and waits for any \
         tag from rank 2 on upper; ranks 0-1 are computing.",
    ),
    (
        "forms",
        "",
        "Deadlock: ranks 0-2 are in Iallreduce call 1 on MPI_COMM_WORLD; rank 3 has not entered it and waits for tag \
         3 from any rank.",
    ),
    (
        "slow",
        "",
        "Not shown to be stuck: ranks 0-2 are in Barrier call 7 on MPI_COMM_WORLD; rank 3 has not entered it and is \
         computing.",
    ),
    (
        "slow",
        "kill -STOP $(pid_of 3)",
        "Stopped: ranks 0-2 are in Barrier call 7 on MPI_COMM_WORLD; rank 3 has not entered it and is stopped by a \
         signal or a debugger.",
    ),
    ("healthy", "", "Running: ranks 0-3 are communicating."),
];

/// A busy machine may not have brought the ranks to their hang yet, so `concludes` asks until it gets its answer.
#[track_caller]
fn run_in(lab: &[&str], script: &str) -> Ran {
    let functions = format!(
        r#"weft() {{ '{WEFT}' "$@"; }}
        has_conclusion() {{ weft inspect "$1" >errors 2>&1 && [[ $(tail -n 1 errors) == "$2" ]]; }}
        concludes() {{ eventually has_conclusion "$@"; }}
        end() {{ kill -KILL $(cut -d ' ' -f 2 announced) 2>/dev/null || true; finish >/dev/null; }}
        trap 'kill ${{launcher:-}} 2>/dev/null || true' EXIT"#
    );
    Job::of("../../templates/flows/hang.c").run_in(lab, &format!("{functions}\n{script}"))
}

/// `jobs` are shell words for the numbers by which the job can be named. The cases take them in turn.
fn every_case(lab: &[&str], launcher: &str, jobs: &[&str]) {
    let case = |((way, action, conclusion), job): (&(&str, &str, &str), &&str)| {
        format!("start 4 {launcher} \"$JOB\" {way}\n{action}\nconcludes {job} '{conclusion}'\nend\n")
    };
    run_in(lab, &CASES.iter().zip(jobs.iter().cycle()).map(case).collect::<String>());
}

#[test]
fn each_hang_gets_its_conclusion_on_one_host() {
    every_case(LOOPBACK, "mpiexec -n 4", &["$launcher", "$(pid_of 1)"]);
}

#[test]
#[ignore = "needs root; make test-cluster runs it"]
fn each_hang_gets_its_conclusion_across_hosts() {
    every_case(SSH, "mpiexec -hosts node1,node2,node3,node4 -n 4", &["$launcher"]);
    let from_a_node = format!(
        r#"start 4 mpiexec -hosts node1,node2,node3,node4 "$JOB" barrier
        weft() {{ ssh -n node3 '{WEFT}' "$@"; }}
        concludes $(pid_of 2) '{}'; cat errors; end"#,
        CASES[0].2
    );
    run_in(SSH, &from_a_node).says("4 of 4 ranks seen, on 4 hosts");
}

#[test]
#[ignore = "needs root; make test-cluster runs it"]
fn each_hang_gets_its_conclusion_under_srun() {
    let id = "$(tr '\\0' '\\n' </proc/$(pid_of 0)/environ | sed -n 's/^SLURM_JOB_ID=//p')";
    every_case(SLURM, "srun -N 4 -n 4 --mpi=pmi2", &[id, "$launcher", "$(pid_of 1)"]);
}

#[test]
fn a_message_that_the_network_holds_is_no_deadlock() {
    let script = format!(
        r#"start 2 env WEFT_TRANSPORTS=tcp mpiexec -n 2 "$JOB"
        ip link set lo down; touch go
        both_wait() {{ '{WEFT}' inspect $launcher >report && grep -q '0-1 *waiting in MPI_Recv' report; }}
        eventually both_wait; cat report
        ip link set lo up; finish"#
    );
    let ran = Job::of("late.c").run_in(LOOPBACK, &script);
    ran.says("Not shown to be stuck").says("from rank 0, with a message on its way").says("status 0");
}

/// Yama is played: the ranks see its setting, and `weft` is refused their memory.
#[test]
fn ranks_of_another_launcher_are_seen_under_yama_without_opening_themselves() {
    let hydra = crate::support::mpich().join("bin/mpiexec");
    let script = format!(
        r#"mkdir -p kernel/yama; echo 1 >kernel/yama/ptrace_scope
        start 4 unshare --mount sh -c 'mount --bind kernel /proc/sys/kernel && exec "$@"' sh \
            strace -f -qq -o calls -e trace=prctl -e signal=none --seccomp-bpf '{hydra}' -n 4 "$JOB" barrier
        refused=$(for rank in 0 1 2 3; do echo -P /proc/$(pid_of $rank)/mem; done)
        weft() {{ strace -qq -o refusals $refused -e inject=openat:error=EACCES '{WEFT}' "$@"; }}
        concludes $(pid_of 0) '{}'; cat refusals
        kill -STOP $(pid_of 3)
        concludes $(pid_of 0) '{}'; end; cat calls"#,
        CASES[0].2,
        CASES[7].2.replace("has not entered it and ", ""),
        hydra = hydra.display(),
    );
    let ran = run_in(LOOPBACK, &script);
    assert!(!ran.says("(INJECTED)").says("PR_SET_PTRACER").stdout.contains("PR_SET_PTRACER_ANY"), "{ran}");
}

#[test]
fn many_ranks_fit_a_screen_and_their_job_is_listed() {
    let conclusion = "Deadlock: ranks 0-63 wait to send tag 7 to ranks 0-63; the waits form a cycle, 0 -> 1 -> 2 -> ... -> 63 -> 0.";
    let script = format!(
        r#"start 64 mpiexec -n 64 "$JOB" cycle; concludes $launcher '{conclusion}'; cp errors report
        weft inspect | grep -E "^$launcher +mpiexec +64 +hang$" >&2
        weft inspect $launcher --json >json; end; cat report; cat json >&2"#
    );
    let ran = run_in(LOOPBACK, &script);
    assert!(ran.stdout.lines().count() <= 24, "{ran}");
    ran.says("waiting in MPI_Ssend").says("holding unreceived tag 7").says(r#""verdict": "deadlock""#);
}

#[test]
fn the_time_limit_explains_the_job_that_it_ends() {
    let ran = run_in(LOOPBACK, r#"mpiexec --timeout 5 -n 4 "$JOB" barrier || echo "status $?""#);
    ran.says(CASES[0].2).says("status 124");
}

#[test]
fn a_number_that_is_no_job_is_refused() {
    let script = "weft inspect $$ || echo status $?; weft inspect 4194305 || echo again $?";
    run_in(LOOPBACK, script).says("is no running job's launcher").says("status 2").says("again 2");
}

#[test]
#[ignore = "needs root; make test-cluster runs it"]
fn another_user_learns_nothing() {
    let script = format!(
        r#"start 2 mpiexec -n 2 "$JOB" barrier; chmod 755 .; cp '{WEFT}' weft
        as_nobody() {{ setpriv --reuid 65534 --regid 65534 --clear-groups "$@"; }}
        as_nobody ./weft inspect $launcher || as_nobody ./weft inspect $(pid_of 0) || echo refused
        as_nobody ./weft inspect
        as_nobody python3 -c "import socket; it = socket.socket(socket.AF_UNIX)
it.connect('\0weft-job-$launcher'); print('the socket gave', it.recv(9))"
        end"#
    );
    let ran = run_in(LOOPBACK, &script);
    ran.says("belongs to another user").says("refused").says("no running job").says("the socket gave b''");
}

#[test]
fn gdb_reads_the_process_table_of_a_stripped_launcher() {
    let script = r#"
        strip -o mpiexec "$(command -v mpiexec)"
        gdb -q -batch -ex 'break MPIR_Breakpoint' -ex starti -ex 'set var *(int *)&MPIR_being_debugged = 1' \
            -ex continue -ex 'set $table = *(char ***)&MPIR_proctable' \
            -ex 'printf "state %d, %d ranks\n", *(int *)&MPIR_debug_state, *(int *)&MPIR_proctable_size' \
            -ex 'printf "%s runs %s\n", $table[3], $table[4]' \
            -ex 'eval "shell grep -az ^PMI_RANK= /proc/%d/environ", *(int *)&$table[5]' \
            -ex kill --args ./mpiexec -n 3 "$JOB" barrier"#;
    let ran = run_in(LOOPBACK, script);
    ran.says("state 1, 3 ranks")
        .says(&format!("{} runs /", super::this_host()))
        .says("/hang\n")
        .says("PMI_RANK=1");
}

/// padb reads them so.
#[test]
fn gdb_attaches_to_the_launcher_and_reads_the_variables_by_name() {
    let script = r#"
        start 2 mpiexec -n 2 "$JOB" barrier
        gdb -q -batch -p $launcher -ex 'print MPIR_proctable_size' -ex 'print MPIR_proctable[1]' >table
        grep "pid = $(pid_of 1)}" table >&2; end; cat table"#;
    run_in(LOOPBACK, script).says("$1 = 2\n").says("/hang\", pid = ");
}

#[test]
fn a_debugger_reads_the_queues_and_the_collective_state() {
    let script = format!(
        r#"gcc '{}' -o debugger -ldl; strip -o libmpi.so.12 '{}'
        start 4 mpiexec -n 4 env LD_PRELOAD="$PWD/libmpi.so.12" "$JOB" queues
        has_settled() {{ ./debugger $(pid_of 0) "$PWD/libmpi.so.12" >errors && grep -q 'active' errors && grep -q unexpected errors; }}
        eventually has_settled; cat errors; end"#,
        checkout("tests/launch/debugger.c").display(),
        install().prefix.join("lib/libmpi.so.12").display()
    );
    let expected = "\
        MPI_COMM_WORLD: rank 0 of 0 1 2 3\n\
        collective 0: 7 calls, active\n\
        send: rank 1 (world 1), tag 8, 4 bytes\n\
        receive: rank -1 (world -1), tag 9, 4 bytes\n\
        unexpected: rank 1 (world 1), tag 5, 4 bytes\n\
        MPI_COMM_SELF: rank 0 of 0\n\
        lower: rank 0 of 0 1\n\
        receive: rank 1 (world 1), any tag, 4 bytes\n";
    assert_eq!(run_in(LOOPBACK, &script).stdout, expected);
}
