use std::fs;

use crate::support::*;

#[test]
fn several_programs_form_one_world() {
    let script = r#"init; ask cmd=get_appnum; echo "$PMI_RANK/$PMI_SIZE ${answer##*=} $A$B"; finalize"#;
    let mut command = job("-genv A a -n 2 -env B b", script);
    let second = job(": -np 1", script);
    assert_eq!(run(command.args(second.get_args())).lines(), ["0/3 0 ab", "1/3 0 ab", "2/3 1 a"]);
}

#[test]
fn many_more_ranks_than_cores_exchange_values() {
    let script = r#"init; ask cmd=put key=$PMI_RANK value=v$PMI_RANK; barrier
        next=$(((PMI_RANK + 1) % PMI_SIZE)); ask cmd=get key=$next; [[ $answer == *=v$next ]] && echo ok; finalize"#;
    let mut command = clean("sh");
    command.args(["-c", r#"ulimit -Sn 64; exec "$@""#, "sh", MPIEXEC]).args(job("-n 70", script).get_args());
    assert_eq!(run(&mut command).lines(), ["ok"; 70]);
}

#[test]
fn variables_are_passed_on_as_asked() {
    let show = |options| {
        let mut command = job(options, r#"echo "$A,$B,$PMIX_RANK""#);
        run(command.envs([("A", "1"), ("B", "2 $x"), ("PMIX_RANK", "of an outer job")])).lines().concat()
    };
    assert_eq!(show(""), "1,2 $x,");
    assert_eq!(show("-genvnone -x B"), ",2 $x,");
    assert_eq!(show("-envlist A -genv B=3"), "1,3,");
}

#[test]
fn the_launchers_own_libraries_come_first_wherever_it_is_moved() {
    let scratch = tempfile::tempdir().unwrap();
    let prefix = scratch.path().canonicalize().unwrap().join("a préfix");
    for folder in ["bin", "lib"] {
        fs::create_dir_all(prefix.join(folder)).unwrap();
    }
    fs::write(prefix.join("lib/libmpi.so.12"), "").unwrap();
    assert_eq!(run(clean("cp").arg(MPIEXEC).arg(prefix.join("bin"))).status, 0);
    let link = scratch.path().join("mpirun");
    std::os::unix::fs::symlink(prefix.join("bin/mpiexec"), &link).unwrap();
    for (before, after) in [("", ""), ("/other", ":/other")] {
        let ran = run(clean(&link).args(["printenv", "LD_LIBRARY_PATH"]).env("LD_LIBRARY_PATH", before));
        assert_eq!(ran.lines(), [format!("{}/lib{after}", prefix.display())]);
    }

    let java = scratch.path().join("java");
    write_script(&java, "#!/bin/sh\necho \"$CLASSPATH $*\"");
    let given = |words: &str| run(clean(&link).arg(&java).args(words.split(' '))).lines().concat();
    assert_eq!(given("-cp a Main"), " -cp a Main");
    let jar = prefix.join("lib/mpi.jar");
    fs::write(&jar, "").unwrap();
    for (words, extended) in [
        ("-ea -p m -cp a Main -cp b", "-ea -p m -cp a:JAR Main -cp b"),
        ("--class-path=a Main", "--class-path=a:JAR Main"),
        ("-jar a.jar -cp b", "-jar a.jar -cp b"),
    ] {
        assert_eq!(given(words), format!(".:JAR {extended}").replace("JAR", jar.to_str().unwrap()));
    }
}

#[test]
fn a_program_is_found_in_its_working_folder_or_named_as_missing() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path().canonicalize().unwrap();
    write_script(&folder.join("where"), "#!/bin/sh\npwd");
    fs::write(folder.join("data"), "").unwrap();
    let launch = |program| run(clean(MPIEXEC).args(["-n", "3", "-wdir"]).arg(&folder).arg(program));
    assert_eq!(launch("where").lines(), [folder.to_str().unwrap(); 3]);
    launch("./data").fails(126, "chmod +x");
    let missing = launch("./absent");
    missing.fails(127, "cannot find the program ./absent");
    assert_eq!(missing.stderr.lines().count(), 1);
    run(&mut job("-wdir /absent", "")).fails(1, "cannot start in /absent");
}

#[test]
fn programs_come_from_a_file_as_people_save_it() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "\u{feff}# two programs\r\n-n 2 echo 'a  b'\r\n\r\necho c\r\n").unwrap();
    assert_eq!(run(clean(MPIEXEC).arg("-configfile").arg(file.path())).lines(), ["a  b", "a  b", "c"]);
}

#[test]
fn bad_usage_starts_nothing() {
    run(&mut job("--frobnicate", "exit 9")).fails(2, "unknown option --frobnicate");
    run(&mut job("-n 2 --stdin 2", "exit 9")).fails(2, "no rank 2");
    run(job("", "exit 9").env("WEFT_GRACE_SECONDS", "long")).fails(2, "WEFT_GRACE_SECONDS");
}

#[test]
fn ranks_that_fit_get_processors_of_their_own_unless_their_threads_need_more() {
    let show = "grep Cpus_allowed_list /proc/self/status";
    let everything = run(clean("sh").args(["-c", show])).lines().concat();
    let processors = rustix::thread::sched_getaffinity(None).unwrap().count() as usize;
    let distinct = |options: String| {
        let ran = run(&mut job(&options, show));
        ran.lines().into_iter().map(String::from).collect::<std::collections::BTreeSet<_>>()
    };
    assert_eq!(distinct(format!("-n {processors}")).len(), processors);
    for options in
        ["-n 1".into(), format!("-n {}", processors + 1), format!("-n {processors} -x OMP_NUM_THREADS=2")]
    {
        assert_eq!(distinct(options), [everything.clone()].into());
    }
    assert_eq!(distinct("-n 2 --bind-to none".into()), [everything].into());
}

#[test]
fn a_rank_runs_on_the_processor_that_is_named_for_it() {
    let allowed = rustix::thread::sched_getaffinity(None).unwrap();
    let last = (0..1024).rfind(|&number| allowed.is_set(number)).unwrap();
    let ran =
        run(job("", "grep Cpus_allowed_list /proc/self/status")
            .env("I_MPI_PIN_PROCESSOR_LIST", last.to_string()));
    assert_eq!(ran.lines(), [format!("Cpus_allowed_list:\t{last}")]);
}

#[test]
fn gpus_are_handed_out_and_a_shortage_is_said() {
    let with = |options, visible| {
        run(job(options, "echo $PMI_RANK:$CUDA_VISIBLE_DEVICES").env("CUDA_VISIBLE_DEVICES", visible))
    };
    assert_eq!(with("-n 2 --gpus-per-rank 2", "7,5,GPU-a,MIG-b").lines(), ["0:7,5", "1:GPU-a,MIG-b"]);
    assert_eq!(with("-n 2 -genvnone -gpus-per-proc 1", "2,3").lines(), ["0:2", "1:3"]);
    assert_eq!(with("-gpus-per-proc 0", "2,3").lines(), ["0:"]);
    let shared = with("-n 3 --gpus-per-rank 1", "4,6");
    shared.fails(0, "ranks share GPUs, since 2 are too few");
    assert!(shared.stdout.contains("2:4"));
    with("--gpus-per-rank 2", "4").fails(1, "asks for 2, and the job may use 1 GPUs");
}

#[test]
fn a_rank_has_its_place_under_every_launchers_names_and_an_inner_job_has_its_own() {
    let show = "for of in OMPI MV2 MVP; do
        echo $(printenv ${of}_COMM_WORLD_{RANK,SIZE,LOCAL_RANK,LOCAL_SIZE} PMI_HOSTNAME); done";
    let ran = run(&mut job("-launcher fork -hosts a,b:2", show));
    assert_eq!(ran.lines(), ["0 3 0 1 a", "1 3 0 2 b", "2 3 1 2 b"].map(|line| [line; 3]).concat());
    let mut outer = clean(MPIEXEC);
    outer.args(["-n", "2", MPIEXEC]).args(job("-launcher fork -hosts c", show).get_args());
    assert_eq!(run(&mut outer).lines(), ["0 1 0 1 c"; 6]);
}

#[test]
fn what_has_no_meaning_here_draws_one_notice() {
    let variables = [("I_MPI_FABRICS", "shm"), ("I_MPI_ROOT", "/opt"), ("OMPI_MCA_btl", "self")];
    let ran = run(job("-n 2 --mca pml ob1 -enable-x --prefix /opt", "").envs(variables));
    let ignored = "-enable-x, --prefix /opt, --mca pml, I_MPI_FABRICS, OMPI_MCA_btl";
    assert_eq!(
        (ran.status, ran.stderr),
        (0, format!("mpiexec: ignoring {ignored}, meant for another MPI\n"))
    );
    assert_eq!(
        run(job("-q -enable-x -iface lo", "echo $WEFT_TCP_INTERFACES").envs(variables)).lines(),
        ["lo"]
    );
    run(job("", "sleep 600").env("I_MPI_JOB_TIMEOUT", "0.1")).fails(124, "time limit");
}

#[test]
fn what_was_meant_for_one_program_is_not_given_to_all_in_silence() {
    run(&mut job("--bind-to none true : --bind-to none -usize SYSTEM", "")).lines();
    run(&mut job("--bind-to socket true : --bind-to none", ""))
        .fails(0, "the last --bind-to holds for every");
    let lists = "-env I_MPI_PIN_PROCESSOR_LIST 1022 true : -env I_MPI_PIN_PROCESSOR_LIST 1023";
    run(&mut job(lists, "")).fails(0, "ignoring -env I_MPI_PIN_PROCESSOR_LIST,");
}

#[test]
fn the_displays_come_first_and_may_be_all() {
    let ran = run(&mut job(
        "-launcher fork -hosts a:2,b -bind-to none --display allocation,map -print-rank-map --do-not-launch",
        "echo ran",
    ));
    let map = ["0 (bash) on a", "1 (bash) on a", "2 (bash) on b"]
        .map(|it| format!("rank {it}: not bound\n"))
        .concat();
    assert_eq!(ran.stdout, format!("a slots=2\nb slots=1\n(a:0,1)\n(b:2)\n{map}"));
    assert_eq!(run(&mut job("-launcher fork -hosts a -print-rank-map", "echo ran")).stdout, "(a:0)\nran\n");
}

#[test]
fn memory_comes_from_the_nodes_that_are_named() {
    let policy = |options| run(&mut job(options, "head -n 1 /proc/self/numa_maps | cut -d ' ' -f 2"));
    assert_eq!(policy("-membind interleave:0").lines(), ["interleave:0"]);
    assert_eq!(policy("-membind firsttouch").lines(), ["local"]);
    policy("-membind bind:0,1023").fails(2, "may not use NUMA node 1023");
}
