//! Real MPI programs whose proxies start through a tree, and whose addresses are fetched on first use.

use std::collections::BTreeSet;

use super::cluster::{PAIRS, SLURM, SSH, run_in};
use super::{Job, assert_one_world};
use crate::support::{Ran, Run, WEFT, checkout, mpich};

/// Has `./login` stand for ssh. It runs the command on this machine.
const PLAYED: &str = r#"printf '#!/bin/sh\nexec sh -c "$2"\n' >login && chmod +x login && export WEFT_SSH=$PWD/login
"#;

#[track_caller]
fn run(job: &Job, script: &str) -> Ran {
    job.script(&[checkout("tests/lab/loopback-only")], &format!("{PLAYED}{script}")).succeeds()
}

#[test]
fn an_address_is_found_through_relays_while_its_owner_is_stopped() {
    let ran = run(&Job::of("lookups.c"), r#"WEFT_TREE_WIDTH=2 mpiexec -hosts 'h[1-8]' "$JOB""#);
    assert_eq!(ran.stdout, "got 42\n");
}

#[test]
fn sessions_spawning_and_inspection_work_through_relays() {
    let script = format!(
        r#"export WEFT_TREE_WIDTH=1
        mpicc -pthread {:?} -o sessions && mpicc {:?} -o family
        for part in staggered subset; do
            (cd "$(mktemp -dp .)" && mpiexec -hosts a,b,c,d ../sessions $part | grep -c 'is through')
        done
        mpiexec -hosts a,b,c:4 -n 3 ./family place
        start 3 mpiexec -hosts a,b,c "$JOB" loop
        '{WEFT}' inspect $launcher || true
        kill $launcher && finish"#,
        checkout("tests/launch/sessions.c"),
        checkout("tests/launch/family.c")
    );
    let ran = run(&Job::new(), &script);
    assert!(ran.stdout.starts_with("4\n4\n") && !ran.stdout.contains("did not answer"), "{ran}");
    ran.says("passed on 3 ranks").says("3 of 3 ranks seen, on 3 hosts").says("status 143");
}

#[test]
fn a_program_on_mpich_runs_through_relays() {
    let script = format!(
        r#"{:?} {:?} -o on-mpich
        WEFT_PROGRAM_MPI=own WEFT_TREE_WIDTH=1 mpiexec -hosts a:2,b,c ./on-mpich hello"#,
        mpich().join("bin/mpicc"),
        checkout("tests/launch/job.c")
    );
    let ran = run(&Job::new(), &script);
    let ranks = BTreeSet::from_iter(ran.stdout.lines().map(|line| line.split(" on ").next().unwrap()));
    let expected =
        [(0, 2), (1, 2), (2, 1), (3, 1)].map(|(rank, of)| format!("rank {rank} of 4, one of {of}"));
    assert_eq!(Vec::from_iter(ranks), expected, "{ran}");
}

/// Rank 0 says what the head has written, once its program is through. Where the head has a link to each host, only the
/// job's description is counted, since the lookups are then as many as the program makes.
#[test]
#[ignore = "make test-cluster runs it"]
fn the_heads_bytes_grow_no_faster_than_the_hosts() {
    let job = Job::new();
    for (width, program) in
        [(32, r#""$JOB" quiet"#), (200, "echo cmd=barrier_in >&$PMI_FD && read <&$PMI_FD")]
    {
        let bytes = [20, 200].map(|hosts| {
            let script = format!(
                r#"export WEFT_TREE_WIDTH={width} WEFT_HOST_TIMEOUT_SECONDS=600 WEFT_SPIN_MICROSECONDS=0
                rank='{program} && {{ [ $PMI_RANK != 0 ] || sed -n "s/^wchar: //p" /proc/$HEAD/io; }}'
                (HEAD=$BASHPID exec mpiexec -hosts 'h[1-{hosts}]' bash --norc -c "$rank")"#
            );
            run(&job, &script).stdout.trim().parse::<usize>().unwrap()
        });
        println!("width {width}: the head wrote {bytes:?} bytes for 20 and 200 hosts");
        assert!(bytes[1] <= 12 * bytes[0]);
    }
}

#[test]
#[ignore = "make test-cluster runs it"]
fn a_thousand_played_hosts_form_one_world_within_1024_descriptors() {
    let script = r#"ulimit -n 1024
        WEFT_HOST_TIMEOUT_SECONDS=600 WEFT_SPIN_MICROSECONDS=0 mpiexec -q -hosts 'h[1-1000]' "$JOB" count"#;
    let ran = run(&Job::new(), script);
    assert_eq!((&*ran.stdout, &*ran.stderr), ("1000 ranks\n", ""));
}

/// With a width of two, node1 logs in to node2, and node3 to node4.
#[test]
#[ignore = "needs root; make test-cluster runs it"]
fn hosts_log_in_to_each_other_or_else_the_head_does() {
    let hello = r#"WEFT_TREE_WIDTH=2 mpiexec -hosts 'node[1-4]' -ppn 2 "$JOB" hello"#;
    let logins = r#"for host in 2 4; do grep -oP 'Accepted.* from \K\S+' /run/lab/node$host.log | tail -1; done | xargs >&2"#;
    let only_from_head = r#"sed -i 's/^/from="10.77.0.254" /' /run/lab/.ssh/authorized_keys"#;
    // The packets of node3's ssh then vanish, as they do at a firewall.
    let silence = "ip -n node3 rule add ipproto tcp dport 22 lookup 7
        ip -n node3 neighbour add 10.77.0.99 lladdr 02:00:00:00:00:99 dev eth0
        ip -n node3 route add default via 10.77.0.99 table 7";
    for (setup, from, notice) in [
        ("", "10.77.0.1 10.77.0.3", ""),
        (only_from_head, "10.77.0.254 10.77.0.254", "Permission denied"),
        (silence, "10.77.0.1 10.77.0.254", "node3 cannot log in to node4 (no answer for 5 s)"),
    ] {
        let ran = run_in(SSH, &format!("{setup}\n{hello}\n{logins}"));
        assert_one_world(ran.says(from).says(notice), &PAIRS);
        assert_eq!(ran.stderr.lines().count(), 1 + usize::from(!notice.is_empty()), "{ran}");
    }
}

#[test]
#[ignore = "needs root; make test-cluster runs it"]
fn a_lost_inner_host_is_named_and_its_subtree_ends() {
    let relay = r#"$(parent_of "$(parent_of "$(parent_of "$(pid_of 4)")")")"#;
    for (fault, why) in [
        (&*format!("kill -KILL {relay}"), "its proxy was killed or the connection to it was closed"),
        ("ip link set node3 down", "no answer for 4 s; WEFT_HOST_TIMEOUT_SECONDS sets the limit"),
    ] {
        let script = format!(
            r#"export WEFT_HOST_TIMEOUT_SECONDS=4 WEFT_TREE_WIDTH=2
            start 8 mpiexec -hosts 'node[1-4]:2' "$JOB" loop; {fault}; finish"#
        );
        let message =
            format!("mpiexec: lost ranks 4-5 on node3: {why}; one more host was reached from there");
        run_in(SSH, &script).says(&message).says("status 1, nothing left");
    }
}

/// Returns the lines of `pmix_spy.c` and `lookups.c` for one rank, without the rank.
fn said_by(ran: &Ran, rank: u32) -> Vec<&str> {
    ran.stderr.lines().filter_map(|line| line.strip_prefix(&format!("{rank} "))).collect()
}

#[test]
#[ignore = "needs root; make test-cluster runs it"]
fn under_pmix_a_rank_is_looked_up_on_first_use_if_the_launcher_can() {
    let job = Job::of("lookups.c");
    let run = |variable| {
        let script = format!(
            r#"gcc -shared -fPIC {:?} -o spy.so $(pkgconf --cflags --libs pmix) -Wl,--no-as-needed -lpmix
            {variable} WEFT_PMIX_LIBRARY=$PWD/spy.so srun -N 4 -n 8 --mpi=pmix "$JOB""#,
            checkout("tests/launch/pmix_spy.c")
        );
        let ran = job.run_in(SLURM, &script);
        assert_eq!(ran.stdout, "got 42\n");
        ran
    };
    let ran = run("");
    assert!(!ran.stderr.contains("collects"), "{ran}");
    for rank in 0..8 {
        let at_start = said_by(&ran, rank).into_iter().take_while(|line| *line != "started");
        let read = at_start.filter_map(|line| line.strip_prefix("reads ")?.parse::<u32>().ok());
        // Besides its neighbour, it reads the first rank of the job, or of another host.
        let expected = [rank ^ 1, if rank < 2 { 2 } else { 0 }];
        assert_eq!(BTreeSet::from_iter(read), expected.into(), "{ran}");
    }
    assert!(said_by(&ran, 1).into_iter().take_while(|line| *line != "sent").any(|line| line == "reads 7"));

    let ran = run("NO_DIRECT_MODEX=1");
    assert!((0..8).all(|rank| said_by(&ran, rank)[..2] == ["fences", "collects"]), "{ran}");
}
