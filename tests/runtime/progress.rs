//! What goes on while a rank is outside MPI.

use super::{TRAPS, source};
use crate::support::{Run, install, scratch};

fn run(jobs: &[(&str, [&str; 2])]) {
    let scratch = scratch();
    let flags = ["-O2", "-frounding-math", "-Wall", "-Wextra", "-Werror", "-pthread", TRAPS[0], TRAPS[1]];
    let program = install().compile(&scratch, &source("computing.c"), &flags);
    for (part, [transport, thread]) in jobs {
        let mut job = install().mpiexec(2, &program);
        job.arg(part).current_dir(scratch.path());
        job.env("WEFT_TRANSPORTS", transport).env("WEFT_PROGRESS_THREAD", thread).succeeds().says("passed");
    }
}

#[test]
fn on_one_host_no_rank_waits_for_a_peer_that_computes() {
    run(&[("peer", ["shm", "off"])]);
}

#[test]
fn the_progress_thread_ends_transfers_and_collectives_while_both_ranks_are_outside_mpi() {
    run(&[("world", ["shm", "on"]), ("world", ["tcp", "on"]), ("session", ["shm", "on"])]);
}
