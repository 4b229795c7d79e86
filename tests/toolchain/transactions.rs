use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Stdio;
use std::time::Instant;

use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::TestRunner;

use super::no_exchange::is_killed_without_exchange;
use super::*;
use crate::support::{WEFT, scratch};

/// An install with a program built against it, and a configuration that changes, adds and removes.
struct Upgrade {
    scratch: Scratch,
    root: PathBuf,
    before: BTreeMap<PathBuf, String>,
}

impl Upgrade {
    fn new() -> Upgrade {
        let scratch = scratch();
        let root = build(&scratch, &format!("{C_ONLY}{WEFT_TCP}{}", stand_in(&scratch, "1.0")));
        scratch
            .write("weft.toml", format!("{C_ONLY}{WEFT_TCP}rpath = 'rpath'\n{}", stand_in(&scratch, "2.0")));
        let home = root.join(format!("weft/{VERSION}/gcc12-nocuda-tcp"));
        scratch.command(home.join("bin/mpicc")).arg(home.join("share/examples/hello.c")).succeeds();
        Upgrade { before: snapshot(&root), scratch, root }
    }

    fn build(&self) -> Command {
        let mut weft = self.scratch.weft(&["build", "--prune", "--prefix", "root"]);
        weft.env("TMPDIR", self.scratch.path());
        weft
    }

    /// Every variant that the prefix lists is whole and has its module, and the program runs.
    fn assert_works(&self) {
        let manifest = weft::manifest::Manifest::read(&self.root).unwrap().unwrap();
        assert_eq!(manifest.variants.len(), 2);
        for variant in &manifest.variants {
            let files = variant.built.files.keys().map(|file| variant.path.join(file));
            for file in files.chain(manifest.generated.iter().cloned()) {
                assert!(self.root.join(&file).exists(), "{} is missing", file.display());
            }
        }
        self.assert_runs();
    }

    fn home(&self) -> PathBuf {
        self.root.join(format!("weft/{VERSION}/gcc12-nocuda-tcp"))
    }

    fn assert_runs(&self) {
        let mpiexec = self.home().join("bin/mpiexec");
        self.scratch.command(mpiexec).args(["-n", "2", "./a.out"]).succeeds().says("rank 1 of 2");
    }

    /// The next build finishes the job, and one rollback undoes all of it.
    fn assert_finishes_and_rolls_back(&self) {
        self.build().succeeds();
        assert_eq!(column(&listed(&self.scratch), "version"), ["2.0", VERSION]);
        self.assert_works();
        self.scratch.weft(&["rollback", "--prefix", "root"]).succeeds();
        assert_eq!(snapshot(&self.root), self.before);
    }

    /// Runs `weft`, and kills it as it enters its `nth` system call of a kind. Says whether it got that far.
    fn is_killed_at(&self, call: &str, nth: usize, arguments: &[&str]) -> bool {
        let mut strace = self.scratch.command("strace");
        strace.args([
            "-o",
            "/dev/null",
            "-e",
            &format!("trace={call}"),
            "-e",
            &format!("inject={call}:signal=KILL:when={nth}"),
        ]);
        let ran = strace.arg(WEFT).args(arguments).env("TMPDIR", self.scratch.path()).run();
        assert!(ran.status.success() || ran.status.signal() == Some(9), "{ran}");
        !ran.status.success()
    }
}

fn kill_at_seeded_times(times: usize) {
    let upgrade = Upgrade::new();
    let start = Instant::now();
    upgrade.build().succeeds();
    let whole = start.elapsed();
    upgrade.scratch.weft(&["rollback", "--prefix", "root"]).succeeds();
    let (mut runner, mut cut_short) = (TestRunner::deterministic(), 0);
    for _ in 0..times {
        // Its compilers are left running, as they would be.
        let mut child = upgrade.build().stdout(Stdio::null()).process_group(0).spawn().unwrap();
        std::thread::sleep(whole.mul_f64((0.0..1f64).new_tree(&mut runner).unwrap().current()));
        child.kill().unwrap();
        cut_short += usize::from(!child.wait().unwrap().success());
        upgrade.assert_works();
        upgrade.assert_finishes_and_rolls_back();
    }
    assert!(cut_short > 0);
}

/// The commit takes a millisecond, which a timed kill would miss.
fn kill_between_renames(step: usize) {
    let upgrade = Upgrade::new();
    for call in ["rename", "renameat2"] {
        let mut nth = 1;
        while upgrade.is_killed_at(call, nth, &["build", "--prune", "-j1", "--prefix", "root"]) {
            upgrade.assert_works();
            upgrade.assert_finishes_and_rolls_back();
            nth += step;
        }
        assert!(nth > 1, "no {call} was seen");
        upgrade.assert_finishes_and_rolls_back();
    }
}

#[test]
fn a_build_killed_while_it_commits_leaves_a_working_install() {
    kill_between_renames(7);
}

#[test]
#[ignore = "slow: make test-crashes"]
fn a_build_killed_fifty_times_and_at_every_rename_leaves_a_working_install() {
    kill_at_seeded_times(50);
    kill_between_renames(1);
}

#[test]
fn a_killed_rollback_is_finished_by_running_it_again() {
    let upgrade = Upgrade::new();
    upgrade.build().succeeds();
    assert!(upgrade.is_killed_at("renameat2", 2, &["rollback", "--prefix", "root"]));
    upgrade.assert_works();
    upgrade.scratch.weft(&["rollback", "--prefix", "root"]).succeeds();
    assert_eq!(snapshot(&upgrade.root), upgrade.before);
}

#[test]
fn a_program_runs_wherever_a_file_system_that_cannot_exchange_is_left() {
    let upgrade = Upgrade::new();
    assert!(!is_killed_without_exchange(&upgrade.scratch, "rename", 60_000, &["build", "--prune"]));
    upgrade.assert_works();
    // Each command goes on from where the last was killed, through every stage of the variant's replacement.
    let mut nth = 50;
    while is_killed_without_exchange(&upgrade.scratch, "rename", nth, &["rollback"]) {
        upgrade.assert_runs();
        let mpicc = upgrade.home().join("bin/mpicc");
        let shown = upgrade.scratch.command(mpicc).arg("-showme:libdirs").succeeds().stdout;
        assert_eq!(Path::new(shown.trim_end()), upgrade.home().join("lib"));
        nth += 50;
    }
    assert!(nth > 100);
    assert_eq!(snapshot(&upgrade.root), upgrade.before);
}

#[test]
fn two_builds_at_once_take_turns() {
    let upgrade = Upgrade::new();
    let mut changes = std::thread::scope(|scope| {
        let builds = [(); 2].map(|()| scope.spawn(|| upgrade.build().arg("--json").succeeds().json()));
        builds.map(|build| build.join().unwrap()["changed"] == true)
    });
    changes.sort();
    assert_eq!(changes, [false, true]);
    upgrade.assert_finishes_and_rolls_back();
}

#[test]
fn a_full_disk_leaves_the_previous_install() {
    let scratch = scratch();
    scratch.write("old.toml", format!("{C_ONLY}{WEFT_TCP}"));
    scratch.write("new.toml", format!("{C_ONLY}{WEFT_TCP}rpath = 'rpath'\ndescription = 'new'"));
    // With no room at all, with room to start a link, and with room to stage but not to finish one.
    let script = r#"mkdir disk; mount -t tmpfs -o size=256m none disk
        "$0" build old.toml --prefix disk/root; cp -a disk/root before
        for room in 0 1M 6M; do
            cat /dev/zero > disk/filler || truncate -s -$room disk/filler
            if "$0" build new.toml --prefix disk/root 2> error; then exit 1; fi
            grep 'No space left' error; diff -r -x .weft before disk/root
        done
        rm disk/filler; "$0" build new.toml --prefix disk/root"#;
    let mut unshare = scratch.command("unshare");
    unshare.arg("--mount").args((!rustix::process::geteuid().is_root()).then_some("--map-root-user"));
    unshare.args(["sh", "-ec", script, WEFT]).succeeds().says("1 built");
}

#[test]
fn rollback_restores_files_modules_default_and_cache_and_can_itself_be_undone() {
    let scratch = scratch();
    scratch.weft(&["rollback", "--prefix", "root"]).exits(2);
    assert!(!scratch.join("root").exists());
    let root = build(&scratch, &format!("{C_ONLY}{}", stand_in(&scratch, "1.0")));
    assert!(root.join("modulefiles/cache/spiderT.lua").exists());
    scratch.write("weft.toml", format!("{GCC11}{C_ONLY}{}", stand_in(&scratch, "2.0")));
    for change in
        [&["build"][..], &["select", "--system", "mpich-2.0-gcc11-nocuda-tcp"], &["remove", "mpich/1.0"]]
    {
        let weft = |arguments| {
            scratch.weft(arguments).args(["--prefix", "root"]).succeeds();
            snapshot(&root)
        };
        let (before, after) = (snapshot(&root), weft(change));
        assert_ne!(before, after);
        assert_eq!(weft(&["build"]), after, "a build with nothing to do is no change");
        assert_eq!(weft(&["rollback"]), before);
        assert_eq!(weft(&["rollback"]), after);
    }
}
