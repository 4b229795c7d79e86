//! Both ABIs' `mpi.h` under the warnings that strict projects turn into errors.

use super::project;
use crate::support::{Run, install, scratch};

const COMMON: &str = "-O2 -Wall -Wextra -Wpedantic -Wundef -Wshadow -Wconversion -Wcast-qual -Werror";
const C: &str = "-xc -std=c99 -Wstrict-prototypes";
const CXX: &str = "-xc++ -Wold-style-cast -Wzero-as-null-pointer-constant";

#[test]
fn every_constant_is_clean_under_strict_warnings_and_the_same_in_c_and_cxx() {
    let (scratch, install) = (scratch(), install());
    for (wrapper, header) in [("mpicc", "include/mpi.h"), ("mpicc_abi", "include/mpi_abi/mpi.h")] {
        let macros = scratch.command("gcc").args(["-E", "-dM"]).arg(install.prefix.join(header)).succeeds();
        let names = macros.stdout.lines().filter_map(|line| line.split(' ').nth(1));
        let names =
            names.filter(|name| name.starts_with("MPI") && *name != "MPI_INCLUDED" && !name.contains('('));
        scratch.write("names.h", names.map(|name| format!("SHOW({name})\n")).collect::<String>());

        let printed = [
            ("gcc", C, ""),
            ("clang", C, ""),
            ("g++", CXX, "-Wuseless-cast"),
            ("clang++", CXX, "-std=c++11"),
            ("g++", "-xc++ -Wold-style-cast", "-std=c++98 -Wno-long-long"),
        ]
        .map(|(compiler, language, more)| {
            let mut build = scratch.command(install.bin(wrapper));
            build.env("WEFT_CC", format!("{compiler} {COMMON} {language} {more}"));
            build.arg("-I.").arg(project("constants.c")).succeeds();
            scratch.command(scratch.join("a.out")).succeeds().says("MPI_IN_PLACE ").stdout.clone()
        });
        assert!(printed.iter().all(|values| *values == printed[0]), "{printed:#?}");
    }
}
