use std::process::Stdio;
use std::time::Instant;

use rustix::process::{Pid, Signal, kill_process};

use super::*;

/// Runs some flows, and gives the report.
#[track_caller]
fn verify(scratch: &Scratch, flows: &[&str], status: i32) -> Value {
    let mut command = scratch.weft(&["verify", "--prefix", "root", "--json", "--junit", "junit.xml"]);
    command.args(flows.iter().flat_map(|flow| ["--flow", flow])).exits(status).json()
}

/// Asserts that `flow` fails for `reason`, and that every output says so.
#[track_caller]
fn assert_fails(scratch: &Scratch, flow: &str, reason: &str) {
    let found = result(&verify(scratch, &[flow], 1), flow);
    assert_eq!(found["status"], "failed");
    assert_holds(found["reason"].as_str().unwrap(), reason);
    assert_holds(&scratch.read(Path::new("root").join(found["log"].as_str().unwrap())), "--- output");
    assert_holds(&scratch.read("junit.xml"), r#"tests="1" failures="1""#);
    scratch.weft(&["notes", "--prefix", "root"]).succeeds();
    for path in files_in(&scratch.join("root/notes"), "") {
        let notes = scratch.read(path);
        assert_holds(&notes, "Not fit for release");
        for pass in [format!(" {flow} passed"), format!("| {flow} | passed"), format!("\"{flow}: passed")] {
            assert!(!flat(&notes).contains(&pass), "{notes}");
        }
    }
}

/// Puts a profiling layer, written in C, into every program that the `mpicc` of the variant in `home` links.
pub fn intercept(scratch: &Scratch, home: &str, code: &str) {
    let layer = scratch.write("layer.c", format!("#include <mpi.h>\n#include <unistd.h>\n{code}"));
    let bin = Path::new("root").join(home).join("bin");
    fs::create_dir(scratch.join(&bin).with_file_name("real")).unwrap();
    let real = scratch.join(&bin).with_file_name("real/mpicc");
    fs::rename(scratch.join(&bin).join("mpicc"), &real).unwrap();
    scratch.script(bin.join("mpicc"), &format!("exec {} \"$@\" {}", real.display(), layer.display()));
}

fn is_running(pid: &str) -> bool {
    Path::new("/proc").join(pid.trim()).exists()
}

#[test]
fn a_pass_lapses_when_the_library_is_deleted() {
    let scratch = built("");
    verify(&scratch, &["c"], 0);
    fs::remove_file(scratch.join("root").join(HOME).join("lib/libmpi.so.12")).unwrap();

    scratch.weft(&["notes", "--prefix", "root"]).succeeds();
    assert_holds(
        &scratch.read("root/notes/weft_release_notes.txt"),
        " c not run the variant or the flow has changed",
    );
    assert_holds(&scratch.read("root/notes/MPI_README.txt"), "0 passed");
    scratch.weft(&["package", "--prefix", "root", "--out", "packages"]).exits(1).says("libmpi.so.12");
    assert_fails(&scratch, "c", "never loaded this variant's MPI library");
}

#[test]
fn a_launcher_that_starts_worlds_of_one_fails() {
    let scratch = built("");
    let launcher = Path::new("root").join(HOME).join("bin/mpiexec");
    fs::remove_file(scratch.join(&launcher)).unwrap();
    scratch.script(&launcher, "ranks=$2; shift 2; for rank in $(seq $ranks); do \"$@\"; done; exit 0");
    assert_fails(&scratch, "c", "the world has size 1, but 4 ranks were asked for");
}

#[test]
fn a_launcher_that_starts_nothing_fails() {
    assert_fails(&built("[verify]\nlauncher = 'true $RANKS'"), "c", "it did not print");
}

#[test]
fn a_wrong_sum_on_one_rank_fails() {
    let scratch = built("");
    intercept(
        &scratch,
        HOME,
        "int MPI_Allreduce(const void *in, void *out, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
            int rank, status = PMPI_Allreduce(in, out, count, type, op, comm);
            PMPI_Comm_rank(comm, &rank);
            ((int *)out)[count - 1] += rank == 2;
            return status;
        }",
    );
    assert_fails(&scratch, "collectives", "MPI_Allreduce gave");
}

#[test]
fn a_hang_in_the_library_fails_at_the_time_limit() {
    let scratch = built("[verify]\ntimeout = 3");
    intercept(&scratch, HOME, "int MPI_Finalize(void) { for (;;) pause(); }");
    assert_fails(&scratch, "c", "ended at the time limit of 3 s");
}

#[test]
fn another_mpis_library_fails_the_flow() {
    let scratch = built(
        r#"[verify.flow.impostor]
        build = 'mpicc "$FLOW_SOURCES/hello.c" -o hello && cp "$MPI_PREFIX/lib/libmpi.so.12" "$CONFIG_DIR"'
        run = 'LD_LIBRARY_PATH=$CONFIG_DIR ./hello'"#,
    );
    assert_fails(&scratch, "impostor", "libmpi.so.12, which is not this variant's");
}

#[test]
fn data_on_another_transport_than_the_promised_one_fails() {
    let scratch = built("[verify]\nlauncher = 'WEFT_TRANSPORTS=shm mpiexec -n $RANKS'");
    assert_fails(&scratch, "transport-tcp", "TCP carried 0 bytes");
}

const STUBBORN: &str = r#"
[verify.flow.stubborn]
run = '''
(setsid sh -c 'trap "" TERM; echo $$ >draft; mv draft "$CONFIG_DIR/pid"; exec sleep 600' &)
exec sleep 600
'''
"#;

#[test]
fn a_hung_flow_is_ended_with_processes_that_left_its_session() {
    let scratch = built(&format!("{STUBBORN}timeout = 2"));
    assert_eq!(result(&verify(&scratch, &["stubborn"], 1), "stubborn")["status"], "failed");
    assert!(!is_running(&scratch.read("pid")));
}

#[test]
fn stopping_weft_ends_the_flow() {
    let scratch = built(STUBBORN);
    let mut command = scratch.weft(&["verify", "--prefix", "root", "--flow", "stubborn"]);
    let mut weft = command.stderr(Stdio::null()).spawn().unwrap();
    let start = Instant::now();
    while !scratch.join("pid").exists() && start.elapsed() < Duration::from_secs(60) {
        std::thread::sleep(Duration::from_millis(20));
    }
    kill_process(Pid::from_child(&weft), Signal::TERM).unwrap();
    assert_eq!(weft.wait().unwrap().code(), Some(1));
    assert!(!is_running(&scratch.read("pid")));
}

#[test]
fn a_site_chooses_its_flows_and_its_launcher() {
    let scratch = built(
        r#"[verify]
        launcher = '"$CONFIG_DIR/site launcher" $RANKS'
        suites = { namd = "nowhere" }
        [verify.flow.own]
        build = 'mpicc "$FLOW_SOURCES/hello.c" -o hello'
        run = 'launch ./hello'
        ranks = 3
        expect = ["allocation 7", "checked:   C, 3 ranks"]
        [verify.flow.licensed]
        needs = 'echo "no <licence> & no key"; false'
        run = 'false'"#,
    );
    scratch.script("site launcher", "echo allocation $SLURM_JOB_ID$STRAY; exec mpiexec -n \"$@\"");
    let mut command = scratch.weft(&["verify", "--prefix", "root", "--json", "--junit", "junit.xml"]);
    command.args(["--flow", "own", "--flow", "licensed", "--flow", "namd", "--flow", "fortran"]);
    let report = command.env("SLURM_JOB_ID", "7").env("STRAY", "leaked").succeeds().json();

    assert_eq!(result(&report, "own")["status"], "passed");
    assert!(!scratch.read(format!("root/verification/logs/{VARIANT}/own.log")).contains("leaked"));
    for (flow, reason) in
        [("licensed", "no <licence>"), ("namd", "the suite is not in"), ("fortran", "no Fortran")]
    {
        assert_eq!(result(&report, flow)["status"], "not_run");
        assert_holds(result(&report, flow)["reason"].as_str().unwrap(), reason);
    }
    let read = "import xml.etree.ElementTree as x; print(*[s.get('message') for s in x.parse('junit.xml').iter('skipped')])";
    scratch.command("python3").args(["-c", read]).succeeds().says("no <licence> & no key");
}

#[test]
fn wrong_settings_are_refused_with_their_line_and_a_fix() {
    for (settings, fix) in [
        ("[verify]\nlauncher = 'srun'", "-n $RANKS"),
        ("[verify]\nhost_launcher = 'srun -n $RANKS'", "-w $HOSTS"),
        ("[verify]\nranks = 0", "above zero"),
        ("[verify.suites]\nlinpak = '/x'", "did you mean `linpack`"),
        ("[verify.flow.cmake]\nrun = 'true'", "another name"),
        ("[verify.flow.'../x']\nrun = 'true'", "cannot be used as a name"),
        ("[verify.flow.x]\nrun = 'true'\nexpcet = []", "did you mean `expect`"),
        ("[[notes.known_issue]]\ntext = 'x'\nflow = 'colectives'", "did you mean `collectives`"),
        ("[[notes.change]]\ntext = 'x'\nstack = 'wefts'", "did you mean `weft`"),
        ("[package]\ntargets = ['debain12']", "did you mean `debian12`"),
        ("[package.stack.weft]\ndeb_depends = ['libucx0 1.13']", "libucx0 (>= 1.13)"),
        ("[package]\nmaintainer = \"a <a@b>\\nDepends: x\"", "one line"),
    ] {
        let scratch = scratch();
        release(&scratch, &config("1.0.0", settings), &[], 2).says("weft.toml:").says(fix);
        assert!(!scratch.join("dist").exists());
    }
}
