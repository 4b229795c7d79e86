use crate::support::{Run, checkout, install, scratch};

#[test]
fn failed_calls_leave_what_programs_expect_on_both_abis() {
    let (install, scratch) = (install(), scratch());
    for wrapper in ["mpicc", "mpicc_abi"] {
        let mut compile = scratch.command(install.bin(wrapper));
        compile.arg(checkout("tests/runtime/corners.c")).args(["-o", "corners"]).succeeds();
        assert_eq!(install.mpiexec(4, scratch.join("corners")).succeeds().stdout, "passed\n");
    }
}

#[test]
fn whether_a_send_is_buffered_does_not_depend_on_the_way_that_is_quickest() {
    let scratch = scratch();
    install().mpiexec(2, super::build(&scratch, "buffering.c")).succeeds().says("passed");
}
