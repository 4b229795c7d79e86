//! Real Slurm, and four hosts made of namespaces, each with a real sshd. `make test-cluster` runs these.

use std::process::Command;

use super::{Job, assert_one_world, this_host};
use crate::support::{Ran, Run, cached, checkout, mpich};

pub const SSH: &[&str] = &["with-hosts"];
pub const SLURM: &[&str] = &["with-hosts", "with-slurm"];
const SCHEDULERS: [&str; 3] = ["with-slurm", "with-recent-slurm", "with-grid-engine"];
pub const PAIRS: [&str; 8] = ["node1", "node1", "node2", "node2", "node3", "node3", "node4", "node4"];

impl Job {
    /// Runs a script inside these scripts of the lab.
    #[track_caller]
    pub(super) fn run_in(&self, lab: &[&str], script: &str) -> Ran {
        let path = |name: &&str| checkout("tests/lab").join(name);
        let mut command = self.script(&Vec::from_iter(lab.iter().map(path)), script);
        let schedulers = Vec::from_iter(lab.iter().filter(|name| SCHEDULERS.contains(name)));
        if lab.contains(&"with-hosts") || !schedulers.is_empty() {
            // Each downloads its packages on first use, which it cannot do from inside the other.
            let cache =
                cached(&format!("lab-{}", schedulers.first().map_or("with-hosts", |name| name)), |folder| {
                    Command::new(path(&"with-hosts")).arg("true").env("XDG_CACHE_HOME", folder).succeeds();
                    for scheduler in &schedulers {
                        Command::new(path(scheduler)).arg("--fetch").env("XDG_CACHE_HOME", folder).succeeds();
                    }
                });
            command.env("XDG_CACHE_HOME", cache).env("MPICH", mpich());
        }
        let ran = command.succeeds();
        println!("{}", ran.stdout);
        ran
    }
}

#[track_caller]
pub fn run_in(lab: &[&str], script: &str) -> Ran {
    Job::new().run_in(lab, script)
}

#[test]
#[ignore = "needs root; make test-cluster runs it"]
fn slurm_gives_one_world_on_one_node() {
    for launcher in ["srun -n 2 --mpi=pmi2", "srun -n 2 --mpi=pmix", "salloc -n 2 mpiexec"] {
        assert_one_world(
            &run_in(&["with-slurm"], &format!("{launcher} \"$JOB\" hello")),
            &[&*this_host(); 2],
        );
    }
}

#[test]
#[ignore = "needs root; make test-cluster runs it"]
fn slurm_gives_one_world_across_nodes() {
    for mode in ["pmi2", "pmix"] {
        let ran = run_in(SLURM, &format!("srun -N 4 -n 6 -m cyclic --mpi={mode} \"$JOB\" hello"));
        assert_one_world(&ran, &["node1", "node2", "node3", "node4", "node1", "node2"]);
    }
    // With ssh out of use, only srun can have started the proxies.
    assert_one_world(&run_in(SLURM, r#"WEFT_SSH=false salloc -N 4 -n 8 mpiexec "$JOB" hello"#), &PAIRS);
    let batch = r#"WEFT_SSH=false sbatch -Q --wait -N 4 -n 8 -o out -e errors --wrap 'mpiexec "$JOB" hello'; cat out"#;
    assert_one_world(&run_in(SLURM, batch), &PAIRS);
}

#[test]
#[ignore = "needs root; make test-cluster runs it"]
fn srun_passes_on_an_abort_and_refuses_to_run_without_a_protocol() {
    let script = r#"
        for mode in pmi2 pmix; do
            srun -N 2 --mpi=$mode "$JOB" child
            srun -N 2 --mpi=$mode "$JOB" abort 7 || echo "$mode failed"
        done
        srun -N 2 --mpi=none "$JOB" hello || echo "none failed""#;
    let ran = run_in(SLURM, script);
    ran.says("pmi2 failed").says("pmix failed").says("none failed").says("use srun --mpi=pmi2");
    assert_eq!(ran.stdout.matches("rank 0 of 1").count(), 4, "{ran}");
}

#[test]
#[ignore = "needs root; make test-cluster runs it"]
fn a_dead_rank_ends_a_job_that_srun_started_directly() {
    for mode in ["pmi2", "pmix"] {
        let script =
            format!(r#"start 8 srun -N 4 -n 8 --mpi={mode} "$JOB" loop; kill -KILL $(pid_of 5); finish"#);
        let ran = run_in(SLURM, &script);
        assert!(!ran.says("nothing left").says("node3").stdout.contains("status 0"), "{ran}");
    }
}

#[test]
#[ignore = "needs root; make test-cluster runs it"]
fn ssh_gives_one_world() {
    for launcher in [
        "mpiexec -hosts 'node[1-4]' -ppn 2",
        "printf 'node%s slots=2\n' 1 2 3 4 >hosts; mpirun --hostfile hosts",
        "printf 'node%s\n' 1 1 2 2 3 3 4 4 >nodes; PBS_NODEFILE=nodes mpiexec",
        r#""$MPICH/bin/mpiexec" -hosts node1,node2,node3,node4 -ppn 2 -n 8"#,
    ] {
        assert_one_world(&run_in(SSH, &format!("{launcher} \"$JOB\" hello")), &PAIRS);
    }
}

#[test]
#[ignore = "needs root; make test-cluster runs it"]
fn spawned_worlds_take_free_slots_or_the_hosts_named() {
    let job = Job::of("family.c");
    for (lab, script, hosts) in [
        (SSH, r#"mpiexec -hosts node[1-3]:2 -n 3 "$JOB" place"#, "node2 node3 node3"),
        (SSH, r#""$JOB" place node4,node1:2"#, "node4 node1 node1"),
        (
            SSH,
            r#""$MPICH/bin/mpiexec" -hosts node1,node2 -n 2 "$JOB" place node3:2,node4"#,
            "node3 node3 node4",
        ),
        (SLURM, r#"WEFT_SSH=false salloc -N 4 -n 8 mpiexec -n 3 "$JOB" place"#, "node2 node3 node3"),
    ] {
        job.run_in(lab, script).says(&format!("spawned on {hosts}\n")).says("passed on");
    }
}

#[test]
#[ignore = "needs root; make test-cluster runs it"]
fn names_are_known_across_the_nodes_of_srun() {
    let script = r#"
        for mode in pmi2 pmix; do srun -N 3 --mpi=$mode "$JOB" names; done
        WEFT_TCP_FIRST_PORT=5000 WEFT_TCP_LAST_PORT=5000 srun -N 3 --mpi=pmix "$JOB" names"#;
    let ran = Job::of("family.c").run_in(SLURM, script);
    assert_eq!(ran.stdout.matches("passed on 3 ranks").count(), 3, "{ran}");
}

#[test]
#[ignore = "needs root; make test-cluster runs it"]
fn bytes_cross_ssh_and_srun_unchanged() {
    let script = r#"
        head -c 3000000 /dev/urandom >input
        mpiexec -hosts node1,node2 --stdin 1 cat <input | cmp - input
        salloc -N 4 mpiexec --stdin 2 cat <input | cmp - input"#;
    run_in(SLURM, script);
}

#[test]
#[ignore = "needs root; make test-cluster runs it"]
fn the_launcher_opens_no_port_and_shows_nothing_on_a_command_line() {
    let script = r#"
        export TOKEN=hush-$RANDOM
        start 2 mpiexec -hosts login,node1 "$JOB" loop
        grep -qa "TOKEN=$TOKEN" "/proc/$(pid_of 1)/environ"
        cat /proc/[0-9]*/cmdline >commands || true
        grep -qa -- --weft-proxy commands
        echo "on command lines: $(grep -ca "$TOKEN" commands)"
        { ss -Hltunp && ssh -n node1 ss -Hltunp; } | grep -oP '"\K[^"]+(?=",)' | sort -u | xargs echo listening:
        kill $launcher && finish"#;
    run_in(SSH, script).says("on command lines: 0\n").says("listening: job sshd\n");
}

/// Each fault strikes node3, which has ranks 4 and 5. `finish` fails if anything is left running.
fn faults_end_the_job(lab: &[&str], launcher: &str) {
    let agent = r#"$(parent_of "$(pid_of 4)")"#;
    for (fault, status, message) in [
        ("kill -KILL $(pid_of 5)".into(), 137, "on node3 was killed by signal 9"),
        (format!("kill -KILL {agent}"), 1, "lost ranks 4-5 on node3: its proxy was killed"),
        (format!("kill -TERM $(parent_of {agent})"), 1, "on node3, the proxy that ran ranks 4-5 was killed"),
        (format!("kill -KILL $(parent_of {agent})"), 1, "ranks 4-5"),
        (format!("kill -KILL $(parent_of {agent}) {agent}"), 1, "ranks 4-5"),
        ("ip link set node3 down".into(), 1, "lost ranks 4-5 on node3: no answer for 4 s"),
        ("kill -INT $(cat head)".into(), 130, "ended the job on signal 2"),
        ("kill -KILL $(cat head)".into(), 137, ""),
    ] {
        let script = format!(
            r#"export WEFT_HOST_TIMEOUT_SECONDS=4
            start 8 {launcher} sh -c 'echo $$ >head; exec mpiexec -hosts node[1-4]:2 "$JOB" loop'
            echo '{fault}'; {fault} || true
            finish; ip link set node3 up"#
        );
        let ran = run_in(lab, &script);
        ran.says(message);
        // salloc has a status of its own for a command that a signal ends.
        if launcher.is_empty() || !fault.contains("head") {
            ran.says(&format!("status {status}, nothing left"));
        }
    }
}

#[test]
#[ignore = "needs root; make test-cluster runs it"]
fn faults_end_a_job_started_by_ssh() {
    faults_end_the_job(SSH, "");
}

#[test]
#[ignore = "needs root; make test-cluster runs it"]
fn faults_end_a_job_started_by_srun() {
    faults_end_the_job(SLURM, "salloc -N 4 -n 8");
}

/// Input flows meanwhile, which `srun` copies to the stopped host too.
#[test]
#[ignore = "needs root; make test-cluster runs it"]
fn a_stopped_mpiexec_or_proxy_ends_no_job() {
    let script = r#"
        cat >rank <<'END'
echo $PMI_RANK $$
until [ -e go ]; do sleep 0.1; done
[ $PMI_RANK != 0 ] || wc -c >count
END
        export WEFT_HOST_TIMEOUT_SECONDS=3
        for launcher in '' 'salloc -N 2'; do
            rm -f go count
            start 2 $launcher bash -c 'echo $$ >head; exec mpiexec -hosts node1,node2 sh rank < <(head -c 20M /dev/zero)'
            kill -STOP $(cat head); sleep 6; kill -CONT $(cat head)
            agent=$(parent_of "$(pid_of 1)")
            kill -STOP $agent; touch go; sleep 10; kill -CONT $agent
            finish; cat count
        done"#;
    let ran = run_in(SLURM, script);
    assert_eq!(ran.stdout.matches("status 0,").count(), 2, "{ran}");
    assert_eq!(ran.stdout.matches("20971520").count(), 2, "{ran}");
}
