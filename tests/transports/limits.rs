//! A rank that reaches a limit of its process names it.

use super::Program;
use crate::support::Run;

const OPEN_FILES: &str = "(ulimit -n) is 64";
const FILE_SIZE: &str = "(ulimit -f) is 1024 KiB";

#[test]
fn windows_and_files_return_an_error_and_name_the_limit() {
    let program = Program::new("limits");
    for (what, rank, limit) in [
        ("window-size", "0", FILE_SIZE),
        ("window-files", "0", OPEN_FILES),
        ("window-files", "1", OPEN_FILES),
        ("window-callers", "0", OPEN_FILES),
    ] {
        let ran = program.launch("-n 2", "").args([what, rank]).succeeds();
        assert_eq!(ran.stdout.matches("MPI_ERR_NO_MEM").count(), 2, "{ran}");
        assert_eq!(ran.stderr.matches(limit).count(), 2, "{ran}");
    }
    for (what, limit) in
        [("write", FILE_SIZE), ("resize", FILE_SIZE), ("reserve", FILE_SIZE), ("open", OPEN_FILES)]
    {
        program.launch("-n 1", "").args([what, "0"]).succeeds().says("MPI_ERR_IO").says(limit);
    }
}

#[test]
fn a_transport_ends_the_job_and_names_the_limit() {
    let program = Program::new("limits");
    for rank in ["0", "1"] {
        program.launch("-n 2", "tcp").args(["call", rank]).exits(1).says(OPEN_FILES);
    }
    let limited = |transports, option| {
        let mut command = program.isolated();
        command.env("WEFT_TRANSPORTS", transports).arg(&program.mpiexec);
        command.args(["-n", "2", "prlimit", option, "./limits", "call", "2"]);
        command
    };
    limited("shm", "--fsize=1048576").exits(1).says(FILE_SIZE);
    // Root has no limit on threads, but a stack may be larger than the address space that is left.
    let mut command = limited("tcp", "--as=1000000000");
    command.env("RUST_MIN_STACK", "2000000000").exits(1).says("ulimit -u").says("ulimit -v, now 976562");
}
