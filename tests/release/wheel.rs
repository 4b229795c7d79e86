//! The runtime as a wheel. tests/site runs mpi4py on it.

use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::TestRunner;
use weft::package_format::wheel::pep440;

use super::*;
use crate::support::mpich;

/// Any environment that has pip would do.
fn python(scratch: &Scratch) -> std::process::Command {
    scratch.command(mpich().join("bin/python"))
}

#[test]
fn pip_installs_a_wheel_whose_wrappers_use_the_compiler_on_the_path() {
    let scratch = scratch();
    scratch
        .write("weft.toml", config("2025a", "[package]\nformats = ['wheel']").replace("'gcc'", "'gcc-12'"));
    scratch.weft(&["build", "--prefix", "root"]).succeeds();
    scratch.weft(&["package", "--prefix", "root", "--out", "out"]).succeeds();
    let wheel = format!("out/acme_weft-2025.post1-py3-none-manylinux_2_28_{}.whl", std::env::consts::ARCH);
    assert_eq!(files_in(&scratch.join("out"), ".whl"), [scratch.join(&wheel)]);
    fs::remove_dir_all(scratch.join("root")).unwrap();
    python(&scratch).args(["-m", "pip", "install", "--no-index", "--prefix", "an env", &wheel]).succeeds();

    let notices = "cat 'an env'/lib/*/site-packages/acme_weft-*.dist-info/licenses/NOTICES.txt";
    scratch
        .command("sh")
        .args(["-c", notices])
        .succeeds()
        .says("rustix")
        .says("Permission is hereby granted");

    let bin = scratch.join("an env/bin");
    scratch.script("mine/gcc", "echo my own compiler; exec /usr/bin/gcc \"$@\"");
    let mut mpicc = scratch.command(bin.join("mpicc"));
    mpicc.env("PATH", format!("{}:/usr/bin", scratch.join("mine").display()));
    mpicc.arg(checkout("templates/flows/hello.c")).succeeds().says("my own compiler");
    scratch.command(bin.join("mpirun")).args(["-n", "4", "./a.out"]).succeeds().says("C, 4 ranks");
}

#[test]
fn every_version_has_a_normal_form_that_pip_orders_as_packages_are() {
    let rising = [
        "1.3-nightly",
        "1.3.dev2",
        "1.3a1",
        "1.3-beta",
        "1.3-rc.2",
        "1.3rc10",
        "1.3",
        "1.3-2",
        "1.3-10",
        "1.3p9",
        "1.3p10",
        "1.3.1+Build_07",
        "24.10-1.1.4.0",
        "2025",
        "2025a",
        "2025a-2",
        "2025b",
        "2025.06",
        "2025.10",
    ];
    let mut runner = TestRunner::deterministic();
    let any = "[0-9]{1,3}([-._+~]?([0-9]{1,3}|[a-cA-C]|rc|dev|alpha|x)){0,5}";
    let others = Vec::from_iter((0..500).map(|_| any.new_tree(&mut runner).unwrap().current()));
    let convert = |text: &str| pep440(&text.parse().unwrap());
    let check = "import sys\nfrom pip._vendor.packaging.version import Version\n\
        rising, others = (words.split() for words in sys.argv[1:])\n\
        print([text for text in rising + others if str(Version(text)) != text],\n\
              [(a, b) for a, b in zip(rising, rising[1:]) if Version(a) >= Version(b)])";
    let others = Vec::from_iter(others.iter().map(|text| convert(text))).join(" ");
    let ran = python(&scratch()).args(["-c", check, &rising.map(convert).join(" "), &others]).succeeds();
    assert_eq!(ran.stdout, "[] []\n");
}
