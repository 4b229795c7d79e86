//! NVIDIA's real compiler behind the wrappers.

use super::{assert_loads_from, assert_sums, project};
use crate::support::{Run, clean, cuda_toolkit, install, scratch};

#[test]
fn nvcc_as_the_cxx_compiler_takes_host_and_linker_flags_wherever_the_prefix_is() {
    let scratch = scratch();
    let prefix = scratch.join("my mpi, (é)");
    clean("cp").arg("-a").arg(&install().prefix).arg(&prefix).succeeds();
    let mpicxx = || {
        let mut command = scratch.command(prefix.join("bin/mpicxx"));
        command.env("WEFT_CXX", cuda_toolkit().join("bin/nvcc")).args(["-pipe", "-pthread", "-Wall"]);
        command
    };
    assert_eq!(mpicxx().arg("-dc").arg(project("sum.cu")).succeeds().stderr, "");
    assert_eq!(mpicxx().args(["sum.o", "-Wl,-z,now"]).succeeds().stderr, "");
    scratch.command("readelf").args(["-d", "a.out"]).succeeds().says("(RUNPATH)").says("BIND_NOW");
    assert_loads_from(&prefix, &scratch.join("a.out"));
    assert_sums(&prefix, &scratch.join("a.out"));
}
