use rustix::process::{Pid, Signal, kill_process_group};

use crate::support::*;

/// Prints the rank's pid, a child's and a daemon's, and waits.
pub const FAMILY: &str = r#"sleep 600 & echo $$ $! $(setsid sleep 600 >&- 2>&- & echo $!); wait"#;

#[test]
fn the_first_failure_decides_and_is_named() {
    for (action, status, message) in [
        ("exit 3", 3, "exited with status 3"),
        ("kill -KILL $$", 137, "was killed by signal 9"),
        ("exit 0", 1, "exited without calling MPI_Finalize"),
        ("ask cmd=abort exitcode=7", 7, "aborted the job with code 7"),
        ("ask cmd=abort exitcode=256", 1, "aborted the job with code 256"),
        ("finalize; exit 0", 1, "exited while rank"),
        ("ask nonsense; sleep 600", 1, "misused PMI_FD"),
    ] {
        let ran =
            run(&mut job("-n 3", &format!("init; barrier; ((PMI_RANK == 1)) && {{ {action}; }}; barrier")));
        ran.fails(status, message);
        ran.fails(status, "rank 1 ");
    }
}

#[test]
fn a_rank_that_never_joins_does_not_hang_the_others() {
    run(&mut job("-n 2", "((PMI_RANK == 0)) || { init; barrier; }"))
        .fails(1, "without calling MPI_Init while rank 1");
}

#[test]
fn a_death_outranks_the_abort_that_it_causes() {
    let script = r#"init; trap '' TERM
        ((PMI_RANK == 0)) && { barrier; sleep 0.5; echo cmd=abort exitcode=1 >&$PMI_FD; exit 1; }
        echo cmd=barrier_in >&$PMI_FD; eval "exec $PMI_FD>&-"; sleep 1.5; exit 5"#;
    run(job("-n 2", script).env("WEFT_GRACE_SECONDS", "50")).fails(5, "rank 1 ");
}

#[test]
fn ranks_finish_their_work_when_another_fails_after_finalizing() {
    let mut command = job("-n 2", "init; finalize; ((PMI_RANK == 1)) && exit 4; sleep 0.5; echo results");
    let ran = run(command.env("WEFT_GRACE_SECONDS", "50"));
    assert_eq!((ran.status, &*ran.stdout), (4, "results\n"));
}

#[test]
fn signals_reach_every_rank() {
    let script =
        "trap 'echo 1' USR1; trap 'echo saved; exit' TERM; echo $$; while :; do sleep 0.05 & wait; done";
    let mut running = start(job("-n 2", script).env("WEFT_GRACE_SECONDS", "50"));
    let mut processes = running.pids(2);
    signal(running.pid(), Signal::USR1);
    assert_eq!(running.pids(2), [1, 1]);

    processes.push(running.pid());
    let stopped = || processes.iter().filter(|&&pid| state(pid).unwrap().0 == 'T').count();
    signal(running.pid(), Signal::TSTP);
    eventually("the job stops", || stopped() == 3);
    signal(running.pid(), Signal::CONT);
    eventually("the job goes on", || stopped() == 0);

    signal(running.pid(), Signal::TERM);
    let ran = running.finish();
    assert_eq!((ran.status, &*ran.stdout), (143, "saved\nsaved\n"));
}

#[test]
fn ranks_that_ignore_the_signal_are_killed() {
    let mut running = start(job("-n 2", &format!("trap '' INT; {FAMILY}")).env("WEFT_GRACE_SECONDS", "1"));
    let family = running.pids(2);
    signal(running.pid(), Signal::INT);
    running.finish().fails(130, "signal 2");
    assert!(all_gone(&family));
}

#[test]
fn nothing_outlives_a_job_that_succeeds() {
    let mut running = start(&mut job("-n 2", FAMILY.trim_end_matches("; wait")));
    let family = running.pids(2);
    assert_eq!(running.finish().status, 0);
    assert!(all_gone(&family));
}

#[test]
fn nothing_outlives_a_job_whichever_launcher_process_is_killed() {
    for victim in ["group", "guard", "agent"] {
        let mut running = start(job("-n 2", FAMILY).env("WEFT_GRACE_SECONDS", "1"));
        let mut family = running.pids(2);
        let agent = state(family[0]).unwrap().1;
        let guard = state(agent).unwrap().1;
        family.extend([agent, guard]);
        match victim {
            "group" => kill_process_group(Pid::from_raw(running.pid()).unwrap(), Signal::KILL).unwrap(),
            "guard" => signal(guard, Signal::KILL),
            _ => signal(agent, Signal::KILL),
        }
        let ran = running.finish();
        if victim != "group" {
            ran.fails(1, "ranks 0-1");
        }
        eventually(victim, || all_gone(&family));
    }
}

#[test]
fn ranks_die_even_when_the_whole_proxy_is_killed() {
    let mut running = start(&mut job("-n 2", "echo $$; exec sleep 600"));
    let ranks = running.pids(2);
    let agent = state(ranks[0]).unwrap().1;
    let guard = state(agent).unwrap().1;
    signal(agent, Signal::STOP);
    signal(guard, Signal::KILL);
    signal(agent, Signal::KILL);
    running.finish().fails(1, "proxy was killed");
    eventually("the ranks die", || all_gone(&ranks));
}
