use super::{build, source};
use crate::support::{Run, clean, install, scratch};

#[test]
fn every_chapter_gives_checked_results_on_both_abis() {
    let scratch = scratch();
    for (wrapper, abi) in [("mpicc", "MPICH ABI"), ("mpicc_abi", "standard ABI")] {
        scratch.command(install().bin(wrapper)).arg(source("tour.c")).succeeds();
        for ranks in [1, 2, 3, 7] {
            install()
                .mpiexec(ranks, scratch.join("a.out"))
                .succeeds()
                .says(&format!("passed on {ranks} ranks"))
                .says(abi);
        }
    }
}

#[test]
fn a_program_with_no_launcher_is_a_world_of_one() {
    let scratch = scratch();
    clean(build(&scratch, "tour.c")).succeeds().says("passed on 1 ranks");
}

#[test]
fn wrong_arguments_give_their_classes_on_both_abis() {
    let scratch = scratch();
    for wrapper in ["mpicc", "mpicc_abi"] {
        scratch.command(install().bin(wrapper)).arg(source("errors.c")).succeeds();
        install().mpiexec(2, scratch.join("a.out")).succeeds().says("passed");
    }
}

#[test]
fn the_default_handler_names_the_call_the_argument_and_the_rank() {
    let scratch = scratch();
    let ran = install().mpiexec(2, build(&scratch, "errors.c")).arg("fatal").run();
    assert!(!ran.status.success(), "{ran}");
    ran.says(
        "rank 1: MPI_Send: dest is 7; it must be a rank of the communicator, from 0 to 1 (MPI_ERR_RANK)",
    );
}

#[test]
fn a_call_before_init_says_so() {
    let scratch = scratch();
    let early =
        scratch.write("early.c", "#include <mpi.h>\nint main(void) { return MPI_Barrier(MPI_COMM_WORLD); }");
    clean(install().compile(&scratch, &early, &[])).exits(1).says("MPI_Barrier was called before MPI_Init");
}

#[test]
fn half_precision_and_bfloat16_are_reduced() {
    let scratch = scratch();
    install().mpiexec(2, build(&scratch, "halves.c")).succeeds().says("passed");
}

#[test]
fn tools_set_every_setting_read_counters_and_hear_events_on_both_abis() {
    let scratch = scratch();
    for wrapper in ["mpicc", "mpicc_abi"] {
        scratch.command(install().bin(wrapper)).arg(source("tools.c")).succeeds();
        let ran = install().mpiexec(2, scratch.join("a.out")).arg("shm_messages").succeeds();
        ran.says("passed").says("transport shm: peers=1");
        for setting in weft_settings::ALL {
            ran.says(&format!("variable {}\n", setting.name));
        }
    }
}

#[test]
fn waiting_threads_sleep_through_other_threads_messages_and_wake_for_their_own() {
    let scratch = scratch();
    let program = build(&scratch, "waiting.c");
    for transport in ["shm", "tcp"] {
        install().mpiexec(2, &program).env("WEFT_TRANSPORTS", transport).succeeds().says("passed");
    }
}

#[test]
fn a_sender_may_borrow_credit_beyond_its_even_share() {
    let scratch = scratch();
    // The messages of a round cost 45 KiB, and an even share is 32.
    let mut job = install().mpiexec(12, build(&scratch, "credit.c"));
    job.env("WEFT_UNEXPECTED_LIMIT", "384k").succeeds().says("passed");
}
