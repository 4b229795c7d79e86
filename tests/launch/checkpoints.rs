//! Checkpoints across hosts, as far as they go without CRIU: the ranks drain, release and rebuild.

use super::Job;
use super::cluster::{SLURM, SSH};
use crate::support::WEFT;

/// `start` has the job write to `out`, and sets `job` to its name.
fn goes_on(lab: &[&str], start: &str) {
    let script = format!(
        r#"result=$(mpiexec -n 4 "$JOB" 20)
        export WEFT_CHECKPOINT_DIR=$PWD/saved WEFT_CRIU=false
        touch out errors
        {start}
        eventually grep -q "step 1" out
        '{WEFT}' checkpoint $job 2>&1 || touch hurry
        eventually grep -qx "$result" out"#
    );
    Job::of("../../templates/flows/checkpoint.c").run_in(lab, &script).says("CRIU's dump failed");
}

#[test]
#[ignore = "needs root; make test-cluster runs it"]
fn a_job_over_ssh_is_drained_and_rebuilt() {
    goes_on(SSH, r#"mpiexec -hosts node1:2,node2:2 -n 4 "$JOB" 20 hold hurry >out 2>errors & job=$!"#);
}

#[test]
#[ignore = "needs root; make test-cluster runs it"]
fn a_batch_job_is_found_by_its_id() {
    let start = r#"job="--slurm $(sbatch --parsable -N 2 -n 4 -o out -e errors --wrap 'mpiexec "$JOB" 20 hold hurry')""#;
    goes_on(SLURM, start);
}
