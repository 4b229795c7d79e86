use super::{SHARED, variant};
use crate::support::{Run, checkout, scratch};

#[test]
fn a_live_gpu_context_is_named_and_the_job_goes_on_unsaved() {
    let (scratch, bin) = (scratch(), variant(&SHARED, "gcc-cuda13-tcp").join("bin"));
    scratch.command(bin.join("mpicc")).arg(checkout("tests/checkpoint/belongings.c")).succeeds();
    let mut job = scratch.command(bin.join("mpiexec"));
    job.args(["-n", "2", "./a.out"]).env("LD_LIBRARY_PATH", &*SHARED).env("WEFT_CRIU", "false");
    job.env("WEFT_CHECKPOINT_DIR", "saved").arg("gpu");
    job.succeeds().says("rank 1 has a live GPU context, which cannot be saved").says("saved 0");
}
