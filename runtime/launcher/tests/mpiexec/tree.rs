//! Relays between the head and the proxies. With a width of two, seven hosts start as below.
//!
//! ```text
//! head ─┬─ a ── b ─┬─ c
//!       │          └─ d
//!       └─ e ─┬─ f
//!             └─ g
//! ```

use std::fs;
use std::process::Command;

use rustix::process::Signal;
use tempfile::TempDir;

use crate::ending::FAMILY;
use crate::support::*;

const SEVEN: &str = "-hosts a,b,c,d,e,f,g";
const WAY: &str = "echo $WAY";

/// A stand-in for ssh. `WAY` gets the hosts that led to a proxy, and `rules` are cases of a shell that may stop a login.
struct Cluster(TempDir);

impl Cluster {
    fn new(rules: &str) -> Cluster {
        let scratch = tempfile::tempdir().unwrap();
        let login = format!("#!/bin/sh\ncase $WAY$1 in {rules} esac\nexec env -i WAY=$WAY$1 sh -c \"$2\"");
        write_script(&scratch.path().join("login"), &login);
        Cluster(scratch)
    }

    fn job(&self, options: &str, script: &str) -> Command {
        let mut command = job(options, script);
        command.env("WEFT_SSH", self.0.path().join("login")).current_dir(&self.0);
        command.envs([
            ("WEFT_TREE_WIDTH", "2"),
            ("WEFT_GRACE_SECONDS", "1"),
            ("WEFT_HOST_TIMEOUT_SECONDS", "60"),
        ]);
        command
    }

    /// Starts a family on each of the seven hosts, and returns the pids of each. The first is the rank's.
    fn families(&self, host_timeout: &str) -> (Running, Vec<Vec<i32>>) {
        let mut command = self.job(SEVEN, &format!("printf '%s ' $PMI_RANK; {FAMILY}"));
        let mut running = start(command.env("WEFT_HOST_TIMEOUT_SECONDS", host_timeout));
        let mut lines = Vec::from_iter((0..7).map(|_| running.pids(1)));
        lines.sort();
        (running, lines.into_iter().map(|line| line[1..].into()).collect())
    }
}

/// Returns the agent, the guard or the relay of a rank, for 1, 2 or 3.
fn ancestor(rank: i32, generations: usize) -> i32 {
    (0..generations).fold(rank, |pid, _| state(pid).unwrap().1)
}

#[test]
fn hosts_log_in_to_each_other_unless_the_width_is_zero() {
    let cluster = Cluster::new("abc) echo welcome; echo warned >&2 ;;");
    let ran = run(&mut cluster.job(SEVEN, WAY));
    let mut said = Vec::from_iter(ran.stdout.lines().chain(ran.stderr.lines()));
    said.sort_unstable();
    assert_eq!(said, ["a", "ab", "abc", "abd", "e", "ef", "eg", "warned", "welcome"]);
    assert_eq!(run(cluster.job(SEVEN, WAY).env("WEFT_TREE_WIDTH", "0")).lines().concat(), "abcdefg");
}

#[test]
fn the_head_starts_what_a_relay_cannot_and_says_so_once() {
    let script = "init; barrier; echo $WAY$(cat); finalize";
    let cluster = Cluster::new("??*) echo denied >&2; exit 255 ;;");
    fs::write(cluster.0.path().join("input"), "+").unwrap();
    let with_input = |options: &str| {
        let input = fs::File::open(cluster.0.path().join("input")).unwrap();
        run(cluster.job(&format!("{SEVEN} {options}"), script).stdin(input))
    };
    let ran = with_input("--stdin 3");
    ran.fails(0, " (denied), so this host starts such proxies itself");
    assert_eq!((ran.stderr.lines().count(), ran.stdout.lines().count()), (1, 7), "{ran:?}");
    assert!(ran.stdout.contains("d+\n"));
    assert_eq!(with_input("-q --stdin all").lines().concat(), "a+b+c+d+e+f+g+");
}

#[test]
fn a_login_that_hangs_is_left_to_the_head() {
    let cluster = Cluster::new("abd) exec sleep 600 ;;");
    let ran = run(cluster.job(SEVEN, WAY).env("WEFT_HOST_TIMEOUT_SECONDS", "3"));
    ran.fails(0, "(no answer for 3 s)");
    assert!(ran.stdout.lines().any(|way| way == "d") && ran.stdout.lines().count() == 7, "{ran:?}");
}

#[test]
fn a_host_that_is_down_is_named_and_no_relay_is_blamed() {
    for (rules, message) in [
        ("*d) echo no route >&2; exit 255 ;;", "no route\nmpiexec: lost rank 3 on d: no proxy started; "),
        ("*e) exit 255 ;; *c) exec sleep 600 ;;", "mpiexec: lost rank 4 on e: no proxy started; "),
    ] {
        let ran = run(&mut Cluster::new(rules).job(SEVEN, "sleep 600"));
        assert!(ran.status == 1 && ran.stderr.starts_with(message), "{ran:?}");
    }
}

#[test]
fn streams_and_statuses_cross_relays_unchanged() {
    let cluster = Cluster::new("");
    let text: String = (0..100_000).map(|number| format!("{number}\0\n")).collect();
    let file = cluster.0.path().join("input");
    fs::write(&file, &text).unwrap();
    let ran = run(cluster.job(&format!("{SEVEN} --stdin 3"), "cat").stdin(fs::File::open(file).unwrap()));
    assert!(ran.stdout == text && ran.status == 0 && ran.stderr.is_empty());
    run(&mut cluster.job(&format!("{SEVEN} -l"), "((PMI_RANK != 2)) || { echo why >&2; exit 5; }; sleep 600"))
        .fails(5, "[2] why\nmpiexec: rank 2 (bash) on c exited with status 5");
}

#[test]
fn a_reader_that_stalls_holds_back_a_rank_behind_relays() {
    let cluster = Cluster::new("");
    let mut running = start(&mut cluster.job(SEVEN, "((PMI_RANK != 3)) || { echo $$; exec timeout 3 yes; }"));
    let rank = running.pids(1);
    eventually("the rank ends", || all_gone(&rank));
    let written = running.finish().stdout.len();
    assert!((256 << 10..1 << 20).contains(&written), "{written}");
}

#[test]
fn signals_reach_every_rank_behind_relays() {
    let script =
        "trap 'echo 1' USR1; trap 'echo saved; exit' TERM; echo $$; while :; do sleep 9 & wait; done";
    let cluster = Cluster::new("");
    let mut running = start(cluster.job(SEVEN, script).env("WEFT_GRACE_SECONDS", "50"));
    let mut processes = running.pids(7);
    signal(running.pid(), Signal::USR1);
    assert_eq!(running.pids(7), [1; 7]);

    processes.push(running.pid());
    for (sent, expected) in [(Signal::TSTP, 8), (Signal::CONT, 0)] {
        signal(running.pid(), sent);
        let stopped = || processes.iter().filter(|&&pid| state(pid).unwrap().0 == 'T').count();
        eventually("the whole job stops, or goes on", || stopped() == expected);
    }
    signal(running.pid(), Signal::TERM);
    assert_eq!(running.finish().stdout, "saved\n".repeat(7));
}

#[test]
fn a_value_is_that_of_the_last_barrier_and_outlasts_its_owner() {
    let script = r#"init
        for round in old new; do
            ask cmd=put key=of$PMI_RANK value=$round; barrier
            ask cmd=get key=of6; seen=$seen${answer##*=}
        done
        ask cmd=publish_name service=s$PMI_RANK port=p
        if ((PMI_RANK == 5)); then echo $$ >pid.new; mv pid.new pid; finalize; exit; fi
        until [ -e pid ] && ! kill -0 $(<pid) 2>/dev/null; do sleep 0.01; done
        for key in of5 absent; do ask cmd=get key=$key; seen="$seen ${answer##*=}"; done
        ask cmd=lookup_name service=s5
        echo $seen $(grep -o port=p <<<$answer); finalize"#;
    assert_eq!(run(&mut Cluster::new("").job(SEVEN, script)).lines(), ["oldnew new key_not_found port=p"; 6]);
}

#[test]
fn a_lost_inner_host_is_named_and_its_subtree_ends() {
    for (generations, message) in [
        (1, "lost rank 1 on b: its proxy was killed\n"),
        (3, "lost rank 1 on b: its proxy was killed or the connection to it was closed; 2 more hosts were"),
    ] {
        let cluster = Cluster::new("");
        let (running, families) = cluster.families("60");
        signal(ancestor(families[1][0], generations), Signal::KILL);
        running.finish().fails(1, message);
        eventually("every rank ends", || all_gone(&families.concat()));
    }
}

#[test]
fn nothing_outlives_the_head() {
    for ending in [Signal::INT, Signal::KILL] {
        let cluster = Cluster::new("");
        let (running, families) = cluster.families("60");
        let relays = [0, 1, 4].map(|rank| ancestor(families[rank][0], 3));
        signal(running.pid(), ending);
        assert_eq!(running.finish().status, 128 + ending.as_raw());
        eventually("all end", || all_gone(&families.concat()) && all_gone(&relays));
    }
}

#[test]
fn a_stopped_head_or_relay_ends_no_job() {
    let cluster = Cluster::new("");
    let mut command = cluster.job("-hosts a,b,c", "echo $PMI_RANK $$; until [ -e go ]; do sleep 0.1; done");
    let mut running = start(command.envs([("WEFT_TREE_WIDTH", "1"), ("WEFT_HOST_TIMEOUT_SECONDS", "3")]));
    let mut ranks = Vec::from_iter((0..3).map(|_| running.pids(1)));
    ranks.sort();
    for held in [running.pid(), ancestor(ranks[0][1], 3)] {
        signal(held, Signal::STOP);
        std::thread::sleep(std::time::Duration::from_secs(4));
        signal(held, Signal::CONT);
    }
    fs::write(cluster.0.path().join("go"), "").unwrap();
    let ran = running.finish();
    assert_eq!((ran.status, &*ran.stderr), (0, ""));
}

/// Every rank reads every rank's value, and then one says what the head has written.
#[test]
fn a_value_leaves_the_head_once_for_each_link() {
    const VALUE: usize = 1000;
    let script = format!(
        r#"init; ask cmd=put key=of$PMI_RANK value=$(printf %0{VALUE}d); barrier
        for ((rank = 0; rank < PMI_SIZE; rank++)); do ask cmd=get key=of$rank; ((${{#answer}} > {VALUE})) || exit 9; done
        barrier; ((PMI_RANK)) || sed -n 's/^wchar: //p' /proc/$HEAD/io; finalize"#
    );
    let cluster = Cluster::new("");
    let inner = cluster.job("-hosts h[1-20]", &script);
    let mut command = clean("sh");
    command.args(["-c", r#"HEAD=$$ exec "$0" "$@""#, MPIEXEC]).args(inner.get_args());
    let ran = run(command.envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?)))));
    let written: usize = ran.lines()[0].parse().unwrap();
    // Each of two links needs all twenty values. Sent to each host, they would take ten times as much.
    assert!((2 * 19 * VALUE..3 * 20 * VALUE).contains(&written), "{written}");
}

/// Starts so many hosts within a hard limit on descriptors, in each way that has a tree of its own.
fn start_within(hosts: usize, descriptors: usize, width: usize) {
    let script = "init; ask cmd=put key=of$PMI_RANK value=$PMI_HOSTNAME; barrier
        ask cmd=get key=of$(((PMI_RANK + PMI_SIZE / 2) % PMI_SIZE)); echo ${answer##*=}; finalize";
    let mut names = Vec::from_iter((1..=hosts).map(|host| format!("h{host}")));
    names.sort_unstable();
    for (launcher, rules) in [("ssh", ""), ("ssh", "h*h*) exit 255 ;;"), ("lsf", ""), ("fork", "")] {
        let cluster = Cluster::new(rules);
        let login = cluster.0.path().join("login");
        let options = format!(
            "-q --timeout 600 -launcher {launcher} -launcher-exec {} -hosts h[1-{hosts}]",
            login.display()
        );
        let mut command = clean("prlimit");
        command.args([&format!("--nofile={descriptors}"), MPIEXEC]).args(job(&options, script).get_args());
        command.env("WEFT_TREE_WIDTH", width.to_string()).env("WEFT_HOST_TIMEOUT_SECONDS", "600");
        // So many processes may take longer than `finish` waits.
        let mut running = start(&mut command);
        let stdout = running.read_until(0);
        assert_eq!(Ran { stdout, ..running.finish() }.lines(), names, "{launcher} {rules}");
    }
}

#[test]
fn no_launcher_needs_a_descriptor_for_each_host() {
    start_within(40, 40, 6);
}

#[test]
#[ignore = "make test-cluster runs it"]
fn a_thousand_played_hosts_start_within_1024_descriptors() {
    start_within(1000, 1024, 32);
}
