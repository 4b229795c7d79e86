//! Played parallel file systems, and a site's hints.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use super::{build, source};
use crate::support::{Ran, Run, Scratch, install, scratch};

const LUSTRE: &str = "0bd00bd0";
const BEEGFS: &str = "19830326";

fn prepared(program: &str) -> Scratch {
    let scratch = scratch();
    build(&scratch, program);
    let mut cc = scratch.command("cc");
    cc.args(["-O2", "-shared", "-fPIC", "-o", "libplayed.so"])
        .arg(source("played_file_systems.c"))
        .succeeds();
    scratch
}

/// Runs `line` on three hosts, with `ranks` on each.
fn job(scratch: &Scratch, magic: &str, ranks: u32, line: &str) -> Command {
    let mut command = scratch.command(install().bin("mpiexec"));
    command.args(["-launcher", "fork", "-hosts", &format!("a:{ranks},b:{ranks},c:{ranks}")]);
    command.args(line.split(' ')).env("WEFT_TCP_INTERFACES", "lo");
    command.env("LD_PRELOAD", scratch.join("libplayed.so")).env("PLAYED_MAGIC", magic);
    command
}

#[track_caller]
fn assert_in_use(ran: &Ran, hints: &str) {
    for hint in hints.split(' ') {
        assert!(ran.stdout.lines().any(|line| line == hint), "no {hint}: {ran}");
    }
}

/// Checks a file's data, and returns each target's writers, as host and rank.
fn writers(scratch: &Scratch, name: &str) -> BTreeMap<u32, BTreeSet<String>> {
    let data = std::fs::read(scratch.join(name)).unwrap();
    assert!(data.as_chunks().0.iter().copied().map(u32::from_ne_bytes).eq(0..3 << 18));
    let mut writers = BTreeMap::<_, BTreeSet<_>>::new();
    for line in scratch.read(format!("{name}-writes")).lines() {
        let words = Vec::from_iter(line.split(' '));
        writers.entry(words[0].parse().unwrap()).or_default().insert(words[1..3].concat());
    }
    writers
}

#[test]
fn a_new_file_on_played_lustre_gets_its_hints_and_each_target_one_writer() {
    let scratch = prepared("files_hints.c");
    let run = |line: &str| job(&scratch, LUSTRE, 2, &format!("./files_hints {line}")).succeeds();
    let listed = |name| {
        Vec::from_iter(
            writers(&scratch, name)
                .into_iter()
                .map(|(target, all)| format!("{target}:{}", Vec::from_iter(all).join("+"))),
        )
    };

    let ran = run("played.a striping_factor 3 striping_unit 100000 romio_lustre_start_iodevice 6");
    assert_in_use(&ran, "striping_factor=3 striping_unit=131072 romio_lustre_start_iodevice=6 cb_nodes=3");
    assert_eq!(listed("played.a"), ["0:c4", "6:a0", "7:b2"]);
    // 24 stripes, of which the two calls share one, in parts that the ranks' ends leave.
    assert!(scratch.read("played.a-writes").lines().count() <= 24 + 2 * 6);

    let ran = run("played.a striping_factor 8 striping_unit 65536");
    assert_in_use(&ran, "striping_factor=3 striping_unit=131072");
    assert_eq!(listed("played.a"), ["0:c4", "6:a0", "7:b2"]);

    let ran = run("played.all striping_factor -1 striping_unit 64k cb_buffer_size 65536");
    assert_in_use(&ran, "striping_factor=8 cb_nodes=6");
    assert_eq!(listed("played.all"), ["0:a1", "1:b3", "2:c5", "3:a0", "4:b2", "5:a0", "6:b2", "7:c4"]);

    assert_in_use(
        &run("played.more striping_factor 2 striping_unit 64k start_iodevice 0 cb_nodes 5"),
        "cb_nodes=4",
    );
    assert_eq!(listed("played.more"), ["0:a0+c4", "1:a1+b2"]);

    assert_in_use(&run("played.plain"), "striping_factor=1 striping_unit=1048576 start_iodevice=5");
    assert_eq!(listed("played.plain"), ["5:a0"]);

    let ran = run("played.wrong striping_factor 2 start_iodevice 99");
    assert_in_use(
        ran.says("Lustre refused the striping hints for played.wrong"),
        "striping_factor=2 start_iodevice=5",
    );
}

#[test]
fn files_are_right_on_played_beegfs_and_its_like_without_synchronous_writes() {
    let scratch = prepared("files.c");
    job(&scratch, BEEGFS, 1, "./files data").env("FILE_NAME", "played.data").succeeds().says("passed");

    build(&scratch, "files_hints.c");
    let run = |magic| job(&scratch, magic, 1, "./files_hints played.x");
    for (magic, coherent) in [("18031977", true), ("aad7aaea", false), ("20030528", false)] {
        assert_in_use(&run(magic).succeeds(), &format!("weft_coherent={coherent}"));
    }
    // Any FUSE is written synchronously, which the stand-in refuses, unless the site vouches for this folder.
    const FUSE: &str = "65735546";
    let ran = run(FUSE).env("WEFT_IO_HINTS", "/usr:weft_coherent=true").run();
    assert!(!ran.says("Invalid argument").status.success());
    let hint = format!("{}:weft_coherent=true", scratch.path().display());
    assert_in_use(&run(FUSE).env("WEFT_IO_HINTS", hint).succeeds(), "weft_coherent=true");
}

#[test]
fn a_sites_hints_yield_to_the_programs_and_their_faults_are_named() {
    let scratch = prepared("files_hints.c");
    scratch.write(
        "hints",
        "\u{feff}# Saved on Windows\r\n\r\n  striping_factor\t4   # of 8\r\nstriping_unit = \"256K\"\r\n\
         romio_ds_write disable\r\nstriping_factr 2\r\ncb_nodes many\r\ncb_buffer_size 1000000\r\n\
         striping_factor 7\r\nromio_cb_read disable\r\nromio_cb_write enable",
    );
    let mut command = job(&scratch, LUSTRE, 1, "./files_hints played.a romio_cb_read enable");
    command
        .env("ROMIO_HINTS", "hints")
        .env("WEFT_IO_HINTS", "cb_buffer_size=2m, file_perm=9,romio_cb_read=automatic");
    let ran = command.succeeds();
    assert_in_use(&ran, "striping_factor=4 striping_unit=262144 cb_buffer_size=2097152");
    assert_in_use(&ran, "romio_cb_read=enable romio_cb_write=enable");
    assert_eq!(
        Vec::from_iter(ran.stderr.lines().filter_map(|line| line.strip_prefix("weft: rank 0: "))),
        [
            r#"WEFT_IO_HINTS: file_perm is "9", but must be an octal mode, so the hint is ignored"#,
            r#"hints:6: "striping_factr" is not the key of any hint, so the hint is ignored"#,
            r#"hints:7: cb_nodes is "many", but must be a number from 1, so the hint is ignored"#,
        ]
    );

    scratch.write("wide", b"\xff\xfec\0b\0");
    for (name, fault) in [("missing", "No such file"), ("wide", "it is not a short text in UTF-8")] {
        let ran = job(&scratch, LUSTRE, 1, "./files_hints played.a").env("ROMIO_HINTS", name).succeeds();
        ran.says(&format!("cannot read the hints in {name}: {fault}"));
    }
}
