//! Real Slurm with dummy GPUs, and real Grid Engine, on four hosts made of namespaces. `make test-cluster` runs these.
//!
//! ssh is out of use throughout, so only the scheduler can have started the proxies.

use super::cluster::{PAIRS, SLURM, run_in};
use super::{Job, assert_one_world};

/// Slurm 22.05 and 24.11. A proxy's step gets the job's GPUs in another way from 23.11 on.
const BOTH_SLURMS: [&[&str]; 2] = [SLURM, &["with-hosts", "with-recent-slurm"]];
const GRID_ENGINE: &[&str] = &["with-hosts", "with-grid-engine"];

/// `gpus COMMAND...` prints the GPUs of each rank in order, once Slurm has all its nodes back.
const GPUS: &str = r#"
    export WEFT_SSH=false
    echo 'echo $PMI_RANK $(hostname):$CUDA_VISIBLE_DEVICES' >show
    is_empty() { [[ ! $(squeue -h) ]]; }
    gpus() { eventually is_empty; "$@" sh show | sort -n | cut -d ' ' -f 2 | xargs; }
"#;

/// `submit PARALLEL_ENVIRONMENT SLOTS` runs standard input as a job's script, and prints its output.
const SUBMIT: &str = r#"
    submit() {
        cat >script && rm -f out
        WEFT_SSH=false qsub -sync y -cwd -V -v PATH -o out -e errors -pe "$@" script >&2 || { cat errors >&2; exit 1; }
        cat out
    }
"#;

#[test]
#[ignore = "needs root; make test-cluster runs it"]
fn slurm_gives_each_rank_the_gpus_that_were_asked_for() {
    let jobs = [
        ("--ntasks-per-node=2 --gpus-per-task=1 mpiexec", "node1:0,1 node1:0,1 node2:0,1 node2:0,1"),
        (
            "--ntasks-per-node=2 --gpus-per-task=1 mpiexec --gpus-per-rank 1",
            "node1:0 node1:1 node2:0 node2:1",
        ),
        ("-n 3 --gpus-per-task=2 mpiexec --gpus-per-rank 2", "node1:0,1 node1:2,3 node2:0,1"),
        ("--gpus=2 --ntasks-per-gpu=2 mpiexec", "node1:0 node1:0 node2:0 node2:0"),
        ("-n 4 --gpus=8 mpiexec -n 1", "node1:0,1,2,3"),
        ("--gres=gpu:3 --gpu-bind=single:1 env SRUN_OUTPUT=log mpiexec -ppn 1", "node1:0,1,2 node2:0,1,2"),
        ("env SLURM_NTASKS_PER_GPU=1 mpiexec -ppn 1", "node1: node2:"),
    ];
    let script = jobs.map(|(job, _)| format!("gpus salloc -N 2 -w node[1-2] {job}\n")).concat();
    // Another job has the first GPU of one node, so the two nodes give this one different GPUs.
    let beside = "is_empty() { true; }
        salloc -N 1 -w node2 --gpus=1 --no-shell
        gpus salloc -N 2 -w node[1-2] --ntasks-per-node=1 --gpus-per-task=1 mpiexec";
    for lab in BOTH_SLURMS {
        let ran = run_in(lab, &format!("{GPUS}{script}eventually is_empty; {beside}"));
        let expected = Vec::from_iter(jobs.iter().map(|(_, gpus)| *gpus).chain(["node1:0 node2:1"]));
        assert_eq!(Vec::from_iter(ran.stdout.lines()), expected, "{ran}");
    }
}

#[test]
#[ignore = "needs root; make test-cluster runs it"]
fn a_heterogeneous_slurm_job_is_one_world() {
    let components = "-N 1 -n 1 -w node1 --gpus=3 : -N 2 -n 4 -w node[2-3] --gpus-per-task=1";
    for lab in BOTH_SLURMS {
        let batch = format!(
            r#"printf '#!/bin/sh\nmpiexec "$JOB" hello\n' >batch
            WEFT_SSH=false sbatch -Q --wait -o out -e errors {components} batch; cat out"#
        );
        assert_one_world(&run_in(lab, &batch), &["node1", "node2", "node2", "node3", "node3"]);
        run_in(lab, &format!("{GPUS} gpus salloc {components} mpiexec"))
            .says("node1:0,1,2 node2:0,1 node2:0,1 node3:0,1 node3:0,1\n");
    }
}

/// The lab's older Slurm signals every process of a step, and its newer one only the group of each task.
#[test]
#[ignore = "needs root; make test-cluster runs it"]
fn slurms_warning_reaches_each_rank_once() {
    let script = r#"
        cat >rank <<'END'
trap 'echo warned $PMI_RANK' USR1
trap exit USR2
echo up
while :; do sleep 9 & wait; done 2>/dev/null
END
        has_warned() { (($(grep -c warned out) >= 4)); }
        has_gone() { [[ ! $(squeue -h) ]]; }
        touch out errors
        job=$(WEFT_SSH=false sbatch --parsable -o out -N 2 -n 4 --time 10 --signal USR1@300 --wrap 'mpiexec bash rank')
        has_started() { (($(grep -cx up out) == 4)); }
        eventually has_started
        scontrol update "JobId=$job" TimeLimit=5
        eventually has_warned
        scancel --signal USR2 "$job"
        eventually has_gone
        grep warned out | sort | xargs echo each:"#;
    for lab in BOTH_SLURMS {
        run_in(lab, script).says("each: warned 0 warned 1 warned 2 warned 3\n");
    }
}

#[test]
#[ignore = "needs root; make test-cluster runs it"]
fn grid_engine_gives_one_world_under_its_shepherds() {
    let hello = format!(r#"{SUBMIT} submit mpi 8 <<<'mpiexec "$JOB" hello'"#);
    assert_one_world(&run_in(GRID_ENGINE, &hello), &PAIRS);

    let script = r#"
        cat >ancestors <<'END'
pid=$$
while [ "$pid" -gt 1 ]; do cat "/proc/$pid/comm"; pid=$(awk '$1 == "PPid:" { print $2 }' "/proc/$pid/status"); done |
    grep -x 'sge_shepherd\|sshd' | xargs echo "$(hostname)"
END
        head -c 3000000 /dev/urandom >input
        submit mpi 5 <<'END'
set -e
mpiexec sh ancestors | sort | xargs
mpiexec -hostfile "$PE_HOSTFILE" --stdin 4 cat <input | cmp - input
mpiexec ./absent || echo "failed with $?"
mpiexec true && echo "the slots are free again"
END
        submit loose 3 <<'END'
mpiexec true 2>&1
WEFT_SSH=ssh mpiexec -launcher ssh sh ancestors | sort | xargs
END"#;
    let shepherds = ["node1", "node1", "node2", "node2", "node3"].map(|host| format!("{host} sge_shepherd"));
    run_in(GRID_ENGINE, &format!("{SUBMIT}{script}"))
        .says(&shepherds.join(" "))
        .says("failed with 127\nthe slots are free again")
        .says("needs control_slaves TRUE")
        .says("node2 sshd");
}

#[test]
#[ignore = "needs root; make test-cluster runs it"]
fn a_world_spawned_under_grid_engine_takes_free_slots() {
    let script = format!(r#"{SUBMIT} submit mpi 6 <<<'mpiexec -n 3 "$JOB" place'"#);
    Job::of("family.c").run_in(GRID_ENGINE, &script).says("spawned on node2 node3 node3\n").says("passed on");
}
