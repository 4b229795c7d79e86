//! What MPICH's binaries bind beyond the standard, and how software recognises the family.

use crate::runtime::abi::mpich_wrapper;
use crate::support::{Run, install, scratch};

#[test]
fn an_absent_extension_loads_and_fails_by_name() {
    let scratch = scratch();
    let program = "#include <mpi.h>
        int main(int count, char **arguments) {
            MPI_Comm comm;
            MPI_Request request;
            MPI_Init(&count, &arguments);
            MPI_Comm_dup(MPI_COMM_WORLD, &comm);
            if (count == 1) MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
            int code = MPIX_Isend_enqueue(0, 0, MPI_INT, 0, 0, comm, &request), flag = 5;
            MPIX_Comm_agree(comm, &flag);
            return MPI_Finalize() || code != MPI_ERR_UNSUPPORTED_OPERATION || flag != 5;
        }";
    // MPICH's wheel has no C++ library.
    let stand_in = ["-shared", "-xc", "/dev/null", "-Wl,-soname,libmpicxx.so.12", "-o", "libmpicxx.so.12"];
    scratch.command("cc").args(stand_in).succeeds();
    let mut link = mpich_wrapper(&scratch, "mpicc");
    link.arg(scratch.write("stream.c", program))
        .args(["-Wl,-z,now,--no-as-needed", "./libmpicxx.so.12"])
        .succeeds();
    let job = || install().mpiexec(2, scratch.join("a.out"));
    job().succeeds();
    let failed = job().arg("fatal").exits(44);
    failed.says("MPIX_Isend_enqueue: Weft does not have this extension").says("WEFT_PROGRAM_MPI=own");
}

#[test]
fn the_header_and_the_version_name_mpich_and_weft() {
    let scratch = scratch();
    let program = r#"#include <mpi.h>
        #include <stdio.h>
        int main(void) {
            char version[MPI_MAX_LIBRARY_VERSION_STRING];
            int length;
            MPI_Get_library_version(version, &length);
        #ifdef MPICH
            printf("%d %s %d\n", MPICH_NAME, MPICH_VERSION, MPICH_NUMVERSION);
        #if MPICH_NUMVERSION == MPICH_CALC_VERSION(5, 0, 2, MPICH_RELEASE_TYPE_PATCH, 0)
            puts("calculated");
        #endif
        #endif
            puts(version);
        }"#;
    let source = scratch.write("version.c", program);
    let said =
        |flags: &[&str]| scratch.command(install().compile(&scratch, &source, flags)).succeeds().stdout;
    let version = "MPICH Version:      5.0.2Weft\nWeft ";
    assert!(said(&[]).starts_with(&format!("5 5.0.2 50002300\ncalculated\n{version}")));
    assert!(said(&["-DPETSC_PKG_MPICH_NUMVERSION=40302300"]).starts_with("4 5.0.2 40302300\nMPICH"));
    assert!(said(&["-DWEFT_MPICH_NUMVERSION=0"]).starts_with(version));
}
