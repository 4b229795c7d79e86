//! Splits by hardware, checked against what hwloc says of this host.

use super::build;
use crate::support::{Run, clean, install, scratch};

#[test]
fn communicators_split_by_the_units_that_hwloc_finds() {
    let scratch = scratch();
    let program = build(&scratch, "resources.c");
    let allowed = weft_topology::allowed_processors();
    let first_two = [allowed[0], allowed[1]].map(|number| format!("pu:{number}"));
    let describe = |name| {
        let units =
            clean("hwloc-calc").args(["--physical-input", "--number-of", name]).args(&first_two).run();
        let units = units.stdout.trim().parse::<u32>().ok().filter(|units| *units > 0)?;
        Some(format!("hwloc://{name}={}", u8::from(units == 1)))
    };
    let names = ["Package", "NUMANode", "L3Cache", "L2Cache", "L1Cache", "Core", "PU"];
    let resources = Vec::from_iter(names.into_iter().filter_map(describe));
    assert_eq!(resources.last().unwrap(), "hwloc://PU=0");
    install().mpiexec(4, &program).args(resources).env("WEFT_BIND", "none").succeeds().says("passed");

    let mut on_two_hosts = clean(install().bin("mpiexec"));
    on_two_hosts
        .args(["-launcher", "fork", "-hosts", "a,b", "-n", "4"])
        .arg(&program)
        .succeeds()
        .says("passed");
}
