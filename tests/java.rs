//! The Java bindings. One test, since each build and each JVM costs seconds; tests/java holds the cases.

use std::fs;
use std::path::Path;

use crate::support::{Run, Scratch, Tool, checkout, scratch};

const HOME: &str = concat!("weft/", env!("CARGO_PKG_VERSION"), "/gcc-nocuda-tcp");
const SUITES: [&str; 9] = [
    "Environment",
    "PointToPoint",
    "Datatypes",
    "Collectives",
    "Communicators",
    "Bounds",
    "Files",
    "Windows",
    "Spawning",
];

#[test]
fn a_variant_with_java_works_wherever_its_package_is_unpacked() {
    let scratch = scratch();
    let config = checkout("tests/java/weft.toml");
    scratch.weft(&["build", "--prefix", "root"]).arg(&config).succeeds();
    scratch.weft(&["build", "--prefix", "root"]).arg(&config).succeeds().says("0 built, 1 up to date");
    scratch.weft(&["verify", "--prefix", "root", "--flow", "java"]).succeeds().says("1 passed");
    scratch.weft(&["package", "--prefix", "root", "--out", "out", "--format", "tar"]).succeeds();
    fs::remove_dir_all(scratch.join("root")).unwrap();
    scratch.command("sh").args(["-c", "tar xf out/*.tar.gz && mv weft 'new place'"]).succeeds();

    let root = scratch.join("new place");
    every_case_passes_under_the_jni_checker(&scratch, &root.join(HOME));
    the_modules_set_the_paths(&scratch, &root);
}

fn every_case_passes_under_the_jni_checker(scratch: &Scratch, home: &Path) {
    let source = |name: &str| checkout(&format!("tests/java/{name}.java"));
    let mut mpijavac = scratch.command(home.join("bin/mpijavac"));
    mpijavac.args(["-J-XX:TieredStopAtLevel=1", "-d", "classes"]).arg(source("Check"));
    mpijavac.args(SUITES.map(source)).succeeds();

    let mut mpiexec = scratch.command(home.join("bin/mpiexec"));
    mpiexec.args(["-n", "3", "java", "-Xcheck:jni", "-XX:TieredStopAtLevel=1", "-cp", "classes", "Check"]);
    let ran = mpiexec.args(SUITES).succeeds();
    // The checker warns on standard output, and goes on.
    assert!(ran.stderr.is_empty() && ran.stdout.lines().all(|line| line.starts_with("passed ")), "{ran}");
    let cases = |name| fs::read_to_string(source(name)).unwrap().matches("\n    public static void ").count();
    assert_eq!(ran.stdout.lines().count(), SUITES.map(cases).iter().sum::<usize>(), "{ran}");
}

/// With neither wrapper nor launcher, and with the program in the current folder.
fn the_modules_set_the_paths(scratch: &Scratch, root: &Path) {
    fs::copy(checkout("templates/flows/Hello.java"), scratch.join("Hello.java")).unwrap();
    for (tool, compile) in Tool::BOTH.into_iter().zip(["javac Hello.java", "test -x \"$MPIJAVAC\""]) {
        let script = format!(
            "module load gcc; module load weft; {compile}; java Hello 1; module unload weft; echo \"[$CLASSPATH]\""
        );
        tool.shell("bash", scratch, root, &script).succeeds().says("checked: Java, 1 ranks\n[]");
    }
}
