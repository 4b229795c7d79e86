use std::fs::{self, File};
use std::io::Write;
use std::process::Stdio;

use crate::support::*;

#[test]
fn lines_written_in_pieces_arrive_whole() {
    let script = r#"init; printf a$PMI_RANK; barrier; printf b; barrier; printf 'c\nend'; finalize"#;
    assert_eq!(run(&mut job("-n 2", script)).lines(), ["a0bc", "a1bc", "end", "end"]);
    assert_eq!(run(&mut job("-n 2 -l", script)).lines(), ["[0] a0bc", "[0] end", "[1] a1bc", "[1] end"]);
}

#[test]
fn a_flood_of_output_loses_nothing() {
    let ran = run(&mut job("-n 3", r#"yes "$PMI_RANK$(printf %0999d 0)" | head -n 3000"#));
    let expected: Vec<_> = (0..9000).map(|line| format!("{}{:0999}", line / 3000, 0)).collect();
    assert!(ran.lines() == expected);
}

#[test]
fn standard_error_stays_apart() {
    let ran = run(&mut job("", "printf out; printf error >&2"));
    assert_eq!((&*ran.stdout, &*ran.stderr), ("out", "error"));
}

#[test]
fn only_the_input_rank_reads_and_its_prompt_appears() {
    for (options, rank) in [("-n 3", 0), ("-n 3 --stdin 2", 2)] {
        let script = format!(
            r#"((PMI_RANK == {rank})) && printf 'name?'; read -r name && echo "$PMI_RANK $name"; true"#
        );
        let mut running = start(job(options, &script).stdin(Stdio::piped()));
        assert_eq!(running.read_until(b'?'), "name?");
        running.child.stdin.take().unwrap().write_all(b"weft\n").unwrap();
        assert_eq!(running.finish().lines(), [format!("{rank} weft")]);
    }
}

#[test]
fn output_that_cannot_be_written_ends_the_job() {
    let mut running = start(&mut job("-n 2", "yes"));
    running.close_output();
    let ran = running.finish();
    assert_eq!((ran.status, &*ran.stderr), (141, ""));
    run(job("", "printf last").stdout(File::create("/dev/full").unwrap()))
        .fails(1, "cannot write the job's output");
}

#[test]
fn a_reader_that_stalls_does_not_delay_the_time_limit() {
    let mut running = start(&mut job("--timeout 2", "echo $$; exec yes"));
    let rank = running.pids(1);
    eventually("the rank is ended", || all_gone(&rank));
    let ran = running.finish();
    ran.fails(124, "time limit of 2 s");
    assert!(ran.stdout.len() < 4 << 20, "the rank was not held back");
}

#[test]
fn a_helper_may_finish_writing_after_its_rank() {
    assert_eq!(run(&mut job("", "exec > >(sort); echo b; echo a")).stdout, "a\nb\n");
}

#[test]
fn output_goes_to_files_in_each_launchers_layout() {
    let scratch = tempfile::tempdir().unwrap();
    let read = |name: &str| fs::read_to_string(scratch.path().join(name)).unwrap();
    let with = |options| run(job(options, "echo o$PMI_RANK; echo e$PMI_RANK >&2").current_dir(&scratch));
    fs::write(scratch.path().join("b.1"), "from an earlier job\n").unwrap();

    let hydra = with(
        "-launcher fork -hosts a,b -outfile-pattern %h.%r -errfile-pattern logs/all -prepend-pattern %p%%",
    );
    assert!(hydra.lines().is_empty());
    assert_eq!([read("a.0"), read("b.1")], ["0%o0\n", "1%o1\n"]);
    assert!(["0%e0\n1%e1\n", "1%e1\n0%e0\n"].contains(&&*read("logs/all")));

    assert_eq!(with("--output-filename 100%").stdout, "o0\n");
    assert_eq!([read("100%.1.0.out"), read("100%.1.0.err")], ["o0\n", "e0\n"]);
    assert!(with("-n 10 --output dir=d:nocopy,merge-stderr-to-stdout,tag").lines().is_empty());
    assert_eq!(read("d/1/rank.09/stdout"), "[9] o9\n[9] e9\n");

    with("-outfile-pattern a.0/%r").fails(1, "cannot start the job: a.0/0: ");
    with("-errfile-pattern /dev/full").fails(1, "cannot write the job's output: /dev/full: ");
}

#[test]
fn no_text_is_lost_to_a_file_that_has_two_names_or_is_a_pipe() {
    let scratch = tempfile::tempdir().unwrap();
    let in_shell = |line: &str| {
        let ran = run(clean("sh").args(["-c", line, MPIEXEC, "echo o; echo e >&2"]).current_dir(&scratch));
        ran.lines().join(" ")
    };
    assert_eq!(in_shell(r#""$0" -n 2 -outfile f%r -errfile ./f%r sh -c "$1"; cat f1"#), "e o");
    assert_eq!(in_shell(r#"{ echo a; "$0" -errfile /dev/stdout sh -c "$1"; } >log; cat log"#), "a e o");
    assert_eq!(in_shell(r#"mkfifo p; cat p & "$0" -outfile /dev/null -errfile p sh -c "$1"; wait"#), "e");
}

#[test]
fn the_library_is_told_how_to_buffer() {
    assert_eq!(run(&mut job("--stream-buffering 0", "echo $WEFT_STDOUT_BUFFERING")).lines(), ["none"]);
}

#[test]
fn lines_get_their_time_and_ranks_their_exit_codes() {
    let today = || run(clean("date").arg("+[%F ")).stdout.trim_end_matches('\n').to_owned();
    let (before, ran, after) = (today(), run(&mut job("--timestamp-output -l", "echo a")), today());
    assert!([before, after].iter().any(|day| ran.stdout.starts_with(day)), "{ran:?}");
    assert_eq!(&ran.stdout["[2001-02-03 04:05:06".len()..], "] [0] a\n");
    let script = "init; barrier; finalize; exit $PMI_RANK";
    let ran =
        run(job("-launcher fork -hosts a:2,b -print-all-exitcodes", script).env("WEFT_GRACE_SECONDS", "60"));
    assert!(ran.stderr.contains("Exit codes: [a] 0,1 [b] 2\n"), "{ran:?}");
}
