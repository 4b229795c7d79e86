//! What a restart does to files and standard input. A script stands in for CRIU, so no process is really saved.

use std::fs::{self, File};
use std::io::Write;
use std::process::{Command, Stdio};

use rustix::process::Signal;
use tempfile::TempDir;
use weft_checkpoint::{Folder, Record};

use crate::support::*;

/// A shell function by which each rank takes part in one checkpoint.
const SAVE: &str = r#"
say() { printf %s "$*" >&"$PMI_CHECKPOINT_FD"; }
save() {
    init; barrier; finalize
    ((PMI_RANK)) || say 'asks '
    while :; do
        case $(($(head -c 1 <&"$PMI_CHECKPOINT_FD" | od -An -tu1))) in
            0) say counted 0 0 true ;;
            1) say released $$ ;;
            *) return ;;
        esac
    done
}
"#;
const TWO_HOSTS: &str = "-launcher fork -hosts a,b";
const WRITES: &str =
    "exec 120>>log 121<>results; write() { ((PMI_RANK)) || echo $1 | tee -a /dev/fd/121 >&120; }
    write before; save; write after";

struct Work(TempDir);

impl Work {
    fn new() -> Work {
        Work(tempfile::tempdir().unwrap())
    }

    fn prepare(&self, mut command: Command) -> Command {
        let criu = concat!("'", env!("CARGO_MANIFEST_DIR"), "/tests/mpiexec/criu'");
        command.current_dir(&self.0).env("WORK", self.0.path());
        command.envs([("WEFT_CHECKPOINT_DIR", "saved"), ("WEFT_CRIU", criu), ("WEFT_GRACE_SECONDS", "0")]);
        command
    }

    fn job(&self, options: &str, script: &str) -> Command {
        self.prepare(job(options, &format!("{SAVE}{script}")))
    }

    /// The scripts are in a folder of their own, where they are no files of the job.
    fn restart(&self, options: &str, restoring: &str, resumed: &str) -> Command {
        let scripts = self.0.path().join("saved");
        fs::write(scripts.join("restoring"), format!("cd ..; {restoring}\ncd saved")).unwrap();
        fs::write(scripts.join("resumed"), format!("cd ..; {resumed}")).unwrap();
        let mut command = self.prepare(clean(MPIEXEC));
        command.args(options.split_whitespace()).args(["--restart", "saved"]).env("WORK", scripts);
        command
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap_or_default()
    }

    #[track_caller]
    fn is_whole(&self) {
        assert_eq!([self.read("log"), self.read("results")], ["before\nafter\n"; 2]);
    }
}

fn numbers(range: std::ops::Range<u32>) -> String {
    range.map(|number| format!("{number}\n")).collect()
}

#[test]
fn appended_records_are_not_repeated_and_what_stays_is_named_first() {
    let work = Work::new();
    let script = format!("echo a >header; exec 122<>header; {WRITES}; echo b >&122; echo more >>closed");
    run(&mut work.job("", &script)).lines();
    let ran = run(&mut work.restart("", "", "echo resumed >&2; echo after | tee -a log >>results"));
    work.is_whole();
    let (before, _) = ran.stderr.split_once("resumed\n").unwrap();
    for (what, file) in
        [("is moved to", "/log"), ("overwritten", "/header"), ("not have them open", "/closed")]
    {
        assert!(before.lines().any(|line| line.contains(what) && line.contains(file)), "{ran:?}");
    }
    assert!(!before.contains("/results"), "{ran:?}");
    assert_eq!(
        run(clean("sh").args(["-c", "cat saved/cut-off-*-log"]).current_dir(&work.0)).stdout,
        "after\n"
    );
}

#[test]
fn a_failure_on_one_host_leaves_the_files_of_every_host_whole() {
    let work = Work::new();
    run(&mut work.job(TWO_HOSTS, &format!("exec 122>own$PMI_RANK; {WRITES}; echo own >&122"))).lines();
    for host in 0..2 {
        let fails =
            format!("cat log results own? >seen$$ && mv seen$$ seen; [[ $3 != */host-{host} ]] || exit 1");
        run(&mut work.restart(TWO_HOSTS, &fails, "")).fails(1, "CRIU's restore failed");
        assert_eq!(work.read("seen"), "before\nbefore\n");
        work.is_whole();
        assert_eq!([work.read("own0"), work.read("own1")], ["own\n"; 2]);
    }
    fs::remove_file(work.0.path().join("own1")).unwrap();
    run(&mut work.restart(TWO_HOSTS, "", "")).fails(1, "own1, which the job was writing, cannot be found");
    work.is_whole();
}

#[test]
fn hosts_behind_relays_are_saved_and_restarted() {
    let work = Work::new();
    write_script(&work.0.path().join("login"), "#!/bin/sh\nexec sh -c \"$2\"");
    let hosts = "-hosts a,b,c -launcher-exec ./login";
    let script = format!("exec 122>own$PMI_RANK; {WRITES}; echo own >&122");
    run(work.job(hosts, &script).env("WEFT_TREE_WIDTH", "1")).lines();
    let resumed = "echo >>count; until (($(wc -l <count) == 3)); do sleep 0.01; done";
    assert_eq!(run(work.restart(hosts, "", resumed).env("WEFT_TREE_WIDTH", "1")).status, 0);
    let files = ["log", "own0", "own1", "own2", "count"].map(|name| work.read(name));
    assert_eq!(files, ["before\n", "", "", "", "\n\n\n"]);
}

#[test]
fn a_restart_that_is_killed_leaves_the_files_whole() {
    let work = Work::new();
    run(&mut work.job("", WRITES)).lines();
    // Each number is how many generations below mpiexec the victim is.
    for (generation, by) in
        [(0, Signal::INT), (0, Signal::KILL), (1, Signal::KILL), (2, Signal::KILL), (3, Signal::KILL)]
    {
        let running = start(&mut work.restart("", "touch paused; sleep 600", ""));
        eventually("CRIU runs", || fs::remove_file(work.0.path().join("paused")).is_ok());
        assert_eq!(work.read("log"), "before\n");
        let child = |pid: i32| {
            let children = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap();
            children.split(' ').next().unwrap().parse().unwrap()
        };
        let victim = (0..generation).fold(running.pid(), |pid, _| child(pid));
        signal(victim, by);
        // Without namespaces it is the worker, whose step lasts as long as CRIU.
        if generation == 3 && !rustix::process::geteuid().is_root() {
            signal(running.pid(), Signal::TERM);
        }
        assert_ne!(running.finish().status, 0);
        work.is_whole();
    }
}

#[test]
fn unread_input_is_saved_from_a_pipe_and_a_file() {
    for (source, options) in [
        ("seq 0 99999 |", ""),
        ("seq 0 9 |", ""),
        ("seq 0 99999 >input; <input", "-hosts a -launcher-exec ./login"),
    ] {
        let work = Work::new();
        write_script(&work.0.path().join("login"), "#!/bin/sh\nexec sh -c \"$2\"");
        let job = work.job(options, "read -r; read -r; save");
        let mut shell = work.prepare(clean("bash"));
        run(shell.args(["-c", &format!("{source} \"$@\""), "-", MPIEXEC]).args(job.get_args())).lines();
        let ran = run(&mut work.restart("", "", "cat"));
        let count = if source.contains("99999") { 100_000 } else { 10 };
        assert!(ran.stdout == numbers(2..count) && !ran.stderr.contains("input"), "{source}: {}", ran.stderr);
    }
}

#[test]
fn a_file_too_long_to_save_is_opened_again_at_its_place() {
    let work = Work::new();
    let path = work.0.path().join("input");
    let mut file = File::options().create(true).append(true).open(&path).unwrap();
    file.set_len(2 << 20).and_then(|()| file.write_all(b"end")).unwrap();
    write_script(&work.0.path().join("login"), "#!/bin/sh\nexec sh -c \"$2\"");
    let mut job = work.job("-hosts a -launcher-exec ./login", "head -c 5 >/dev/null; save");
    run(job.stdin(File::open(&path).unwrap())).lines();
    let ran = run(&mut work.restart("", "", "cmp - input 0 5 && echo same"));
    assert_eq!(ran.stdout, "same\n", "{ran:?}");
    fs::remove_file(path).unwrap();
    run(&mut work.restart("", "", "")).fails(1, "cannot go on reading");
}

#[test]
fn a_pipe_that_had_not_ended_is_named_with_its_place() {
    let work = Work::new();
    let mut running = start(work.job("", "read -r; save").stdin(Stdio::piped()));
    running.child.stdin.as_mut().unwrap().write_all(b"0\n1\n2\n").unwrap();
    running.finish().lines();
    let mut running = start(work.restart("", "", "cat").stdin(Stdio::piped()));
    running.child.stdin.take().unwrap().write_all(b"3\n").unwrap();
    let ran = running.finish();
    assert!(ran.stdout == numbers(1..4) && ran.stderr.contains("has its first 6 bytes"), "{ran:?}");
}

#[test]
fn a_checkpoint_of_format_1_is_restarted_and_says_what_it_lacks() {
    let work = Work::new();
    run(&mut work.job("", WRITES)).lines();
    // A record of format 1 reads as this, with no input, no inventory and no appended files.
    let folder = work.0.path().join("saved");
    let mut record = Record { input: None, ..Folder(&folder).read().unwrap() };
    record.hosts[0].images.retain(|image| image.name.ends_with(".img"));
    record.hosts[0].open_files.retain(|file| file.path.to_string_lossy().ends_with("results"));
    Folder(&folder).commit(&record).unwrap();
    let ran = run(&mut work.restart("", "", "cat results"));
    assert!(ran.stdout == "before\n" && ran.stderr.contains("has format 1"), "{ran:?}");
    assert_eq!(work.read("log"), "before\nafter\n");
}
