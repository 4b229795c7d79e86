//! What a rank had written when it ended the job.

use std::process::Command;

use super::source;
use crate::support::{Install, Run, install, scratch};

#[test]
fn c_and_cxx_keep_their_output_and_their_status_whatever_an_exit_handler_does() {
    let scratch = scratch();
    let program = install().compile(&scratch, &source("abort.cc"), &[]);
    for handler in ["returns", "finalizes", "aborts", "crashes", "exits", "vanishes", "hangs"] {
        let ran = install().mpiexec(2, &program).arg(handler).current_dir(scratch.path()).exits(4);
        assert_eq!(scratch.read(format!("{handler}.c.log")), "no mesh\n");
        if !matches!(handler, "vanishes" | "hangs") {
            assert_eq!(scratch.read(format!("{handler}.cc.log")), "no mesh\n", "{handler}");
            assert_eq!(ran.stdout, "no mesh\n", "{handler}");
        }
    }
}

#[test]
fn other_threads_cost_an_abort_neither_its_output_nor_its_status() {
    let scratch = scratch();
    let program = install().compile(&scratch, &source("abort_threads.c"), &["-pthread"]);
    // With no launcher, only the process's own status tells.
    assert_eq!(Command::new(program).exits(4).stdout, "no mesh\n");
}

#[test]
fn fortran_keeps_its_output() {
    fortran_keeps_its_output_with(install());
}

pub fn fortran_keeps_its_output_with(variant: &Install) {
    let scratch = scratch();
    let program = variant.compile(&scratch, &source("abort.f90"), &[]);
    let ran = variant.mpiexec(2, &program).current_dir(scratch.path()).run();
    assert!(!ran.says("MPI_ERR_RANK").status.success());
    assert_eq!((&*ran.stdout, &*scratch.read("fortran.log")), ("no mesh\n", "no mesh\n"));
}
