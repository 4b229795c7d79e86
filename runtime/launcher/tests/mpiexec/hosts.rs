//! Several hosts, behind a stand-in for ssh that runs the command here.

use std::fs;
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;

use crate::ending::FAMILY;
use crate::support::*;

const WHERE: &str = "echo $PMI_RANK$HOST";

struct Cluster(TempDir);

impl Cluster {
    fn new() -> Cluster {
        let scratch = tempfile::tempdir().unwrap();
        let login = r#"#!/bin/sh
            case $1 in
                down) echo "no route" >&2; exit 255 ;;
                mute) exec sleep 600 ;;
                chatty) printf 'welcome\nno newline' ;;
                small) taskset -pc "$(taskset -pc $$ | sed 's/.*: //; s/[,-].*//')" $$ >/dev/null ;;
                relayed) echo $$ >link; cat | setsid sh -c "$2" | cat; exit ;;
            esac
            cd / && exec env -i HOST="$1" sh -c "$2""#;
        write_script(&scratch.path().join("login"), login);
        Cluster(scratch)
    }

    fn job(&self, options: &str, script: &str) -> Command {
        let mut command = job(options, script);
        command
            .env("WEFT_SSH", self.0.path().join("login"))
            .env("WEFT_GRACE_SECONDS", "1")
            .current_dir(&self.0);
        command
    }
}

#[test]
fn ranks_go_where_the_options_and_allocations_say() {
    let cluster = Cluster::new();
    fs::write(cluster.0.path().join("hosts"), "a slots=2\nb\nb\n").unwrap();
    let place = |options, variables: &[(&str, &str)]| {
        run(cluster.job(options, WHERE).envs(variables.iter().copied())).lines().join(" ")
    };
    assert_eq!(place("-hostfile hosts", &[]), "0a 1a 2b 3b");
    assert_eq!(place("-f hosts -ppn 1 -n 3", &[]), "0a 1b 2a");
    assert_eq!(place("-H localhost,b:2", &[]), "0 1b 2b");
    assert_eq!(place("--map-by node", &[("PBS_NODEFILE", "hosts")]), "0a 1b 2a 3b");
    let slurm = [("SLURM_JOB_ID", "1"), ("SLURM_JOB_NODELIST", "n[1-2]"), ("SLURM_TASKS_PER_NODE", "1,2")];
    assert_eq!(place("-launcher ssh", &slurm), "0n1 1n2 2n2");
}

/// The host called `small` is a login that may use one processor.
#[test]
fn each_host_is_asked_for_its_own_processors_before_any_rank_starts() {
    let cluster = Cluster::new();
    let processors = rustix::thread::sched_getaffinity(None).unwrap().count() as usize;
    let ran = run(&mut cluster.job("-hosts small,a --map-by ppr:1:hwthread", "echo $HOST"));
    assert_eq!(ran.lines(), [vec!["a"; processors], vec!["small"]].concat());

    fs::write(cluster.0.path().join("ranks"), "rank 0=a slot=0\nrank 1=small slot=1\n").unwrap();
    run(&mut cluster.job("--rankfile ranks", "touch ran")).fails(2, "ranks:2: on small, there is no core 1");
    assert!(!cluster.0.path().join("ran").exists());
    run(&mut cluster.job("-hosts a,down --cpu-list 0", "")).fails(1, "on down: no proxy started");
}

#[test]
fn what_every_host_has_to_say_is_said_once() {
    let ran = run(&mut Cluster::new().job("-hosts a,b,c -ppn 2 -bind-to user:0,0", ""));
    ran.fails(0, "does not give each rank its own processors");
    assert_eq!(ran.stderr.lines().count(), 1);
}

#[test]
fn ranks_start_in_the_folder_as_the_shell_names_it() {
    let cluster = Cluster::new();
    let (folder, link) = (cluster.0.path().canonicalize().unwrap(), cluster.0.path().join("link"));
    std::os::unix::fs::symlink(&folder, &link).unwrap();
    let start =
        |named: &std::path::Path| run(cluster.job("-hosts a -wdir absent", "").env("PWD", named)).stderr;
    assert!(start(&link).contains(&format!("cannot start in {}/absent", link.display())));
    assert!(start("/".as_ref()).contains(&format!("cannot start in {}/absent", folder.display())));
}

#[test]
fn several_ranks_read_the_same_input_though_others_leave() {
    let cluster = Cluster::new();
    let file = cluster.0.path().join("input");
    fs::write(&file, "0123456789\n".repeat(50_000)).unwrap();
    let count = |options, script| {
        run(cluster.job(options, script).stdin(fs::File::open(&file).unwrap())).lines().join(" ")
    };
    assert_eq!(
        count("-hosts localhost,a:2,b:2 --stdin all", "((PMI_RANK < 2)) || wc -l"),
        "50000 50000 50000"
    );
    assert_eq!(
        count("-hosts localhost:2,a:2 -s 0,2-3", "echo $PMI_RANK:$(wc -l)"),
        "0:50000 1:0 2:50000 3:50000"
    );
}

#[test]
fn values_folder_and_variables_cross_hosts() {
    let cluster = Cluster::new();
    let script = r#"init; ask cmd=put key=$PMI_RANK value=$HOST; barrier; ask cmd=get key=$((3 - PMI_RANK))
        echo "$PMI_RANK ${answer##*=} $MPI_LOCALRANKID $TEXT$DISPLAY ${PWD##*/}"; finalize"#;
    let ran = run(cluster.job("-hosts a:2,b:2", script).envs([("TEXT", "'$é"), ("DISPLAY", ":0")]));
    let folder = cluster.0.path().file_name().unwrap().display();
    assert_eq!(
        ran.lines(),
        ["0 b 0", "1 b 1", "2 a 0", "3 a 1"].map(|start| format!("{start} '$é {folder}"))
    );
}

#[test]
fn a_large_input_goes_to_another_host_and_back() {
    let cluster = Cluster::new();
    let text: String = (0..200_000).map(|number| format!("{number}\0\n")).collect();
    let file = cluster.0.path().join("input");
    fs::write(&file, &text).unwrap();
    let ran = run(cluster.job("-hosts a,chatty --stdin 1", "cat").stdin(fs::File::open(file).unwrap()));
    assert_eq!((ran.status, &*ran.stderr), (0, "welcome\nno newline\n"));
    assert!(ran.stdout == text);
}

#[test]
fn a_host_that_does_not_start_is_named() {
    let cluster = Cluster::new();
    run(&mut cluster.job("-hosts a,down:2,mute", "sleep 600"))
        .fails(1, "lost ranks 1-2 on down: no proxy started");
    let mut silent = cluster.job("-hosts mute", "");
    run(silent.env("WEFT_HOST_TIMEOUT_SECONDS", "1")).fails(1, "lost rank 0 on mute: no answer for 3 s");
    run(&mut cluster.job("-hosts a -launcher-exec /absent", "")).fails(1, "cannot run /absent");
}

#[test]
fn a_killed_proxy_ends_the_job_on_every_host() {
    let cluster = Cluster::new();
    let mut running = start(&mut cluster.job("-hosts a,b", &format!("printf '%s ' $PMI_RANK; {FAMILY}")));
    let mut lines = [running.pids(1), running.pids(1)];
    lines.sort();
    signal(state(lines[1][1]).unwrap().1, Signal::KILL);
    running.finish().fails(1, "lost rank 1 on b: its proxy was killed");
    assert!(lines.iter().all(|line| all_gone(&line[1..])));
}

/// The stand-in passes the bytes on through processes of its own group, so stopping that group cuts the link.
#[test]
fn both_ends_notice_a_cut_link() {
    let cluster = Cluster::new();
    let mut running = start(cluster.job("-hosts relayed", FAMILY).env("WEFT_HOST_TIMEOUT_SECONDS", "2"));
    let family = running.pids(1);
    let link: i32 = fs::read_to_string(cluster.0.path().join("link")).unwrap().trim().parse().unwrap();
    signal(running.pid(), Signal::STOP);
    kill_process_group(Pid::from_raw(link).unwrap(), Signal::STOP).unwrap();
    eventually("the proxy gives up", || all_gone(&family));
    signal(running.pid(), Signal::CONT);
    running.finish().fails(1, "lost rank 0 on relayed: no answer for 2 s");
}

/// Stops the main thread as a debugger does, or the process by a signal, for twice the limit on silence.
fn hold(pids: &[i32], by_ptrace: bool) {
    for &pid in pids {
        if by_ptrace {
            // SAFETY: these requests take only numbers.
            unsafe {
                assert_eq!(libc::ptrace(libc::PTRACE_SEIZE, pid, 0usize, 0usize), 0);
                assert_eq!(libc::ptrace(libc::PTRACE_INTERRUPT, pid, 0usize, 0usize), 0);
            }
        } else {
            signal(pid, Signal::STOP);
        }
    }
    std::thread::sleep(std::time::Duration::from_secs(4));
    for &pid in pids {
        if by_ptrace {
            // SAFETY: as above.
            assert_eq!(unsafe { libc::ptrace(libc::PTRACE_DETACH, pid, 0usize, 0usize) }, 0);
        } else {
            signal(pid, Signal::CONT);
        }
    }
}

#[test]
fn a_stopped_mpiexec_or_proxy_does_not_end_the_job_or_harm_its_streams() {
    let text: String = (0..200_000).map(|number| format!("{number}\n")).collect();
    let outlasts = |stops_head: bool, by_ptrace: bool| {
        let cluster = Cluster::new();
        let file = cluster.0.path().join("input");
        fs::write(&file, &text).unwrap();
        let mut command = cluster.job("-hosts a", "echo $PPID; cat");
        command.env("WEFT_HOST_TIMEOUT_SECONDS", "2").stdin(fs::File::open(file).unwrap());
        let mut running = start(&mut command);
        let agent = running.pids(1)[0];
        let held = if stops_head { vec![running.pid()] } else { vec![agent, state(agent).unwrap().1] };
        hold(&held, by_ptrace);
        let ran = running.finish();
        assert_eq!((ran.status, &*ran.stderr), (0, ""));
        assert!(ran.stdout == text);
    };
    std::thread::scope(|scope| {
        for (stops_head, by_ptrace) in [(true, false), (true, true), (false, false), (false, true)] {
            scope.spawn(move || outlasts(stops_head, by_ptrace));
        }
    });
}

#[test]
fn a_stopped_proxy_does_not_keep_a_job_from_ending() {
    for host in ["localhost", "relayed"] {
        let cluster = Cluster::new();
        let mut command = cluster.job(
            &format!("-hosts {host},b"),
            &format!("trap 'exit 3' USR1; printf '%s ' $PMI_RANK; {FAMILY}"),
        );
        let mut running = start(command.env("WEFT_HOST_TIMEOUT_SECONDS", "2"));
        let mut lines = [running.pids(1), running.pids(1)];
        lines.sort();
        signal(state(lines[0][1]).unwrap().1, Signal::STOP);
        signal(lines[1][1], Signal::USR1);
        running.finish().fails(3, "rank 1 ");
        eventually("its ranks end", || all_gone(&lines[0][1..]));
    }
}
