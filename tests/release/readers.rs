//! The notes, as their readers meet them.

use super::*;

#[test]
fn notes_open_with_what_is_new_and_lines_that_run() {
    let scratch = scratch();
    let root = format!("name = 'acme'\ninstall_root = {:?}", scratch.join("root"));
    scratch.write("weft.toml", config("2025a", "").replace("name = 'acme'", &root));
    scratch.weft(&["build", "--prefix", "root"]).succeeds();
    scratch.weft(&["notes", "--prefix", "root"]).succeeds();

    let notes = scratch.read("root/notes/weft_release_notes.txt");
    assert_holds(&notes, "Contents 1. New Features 2. User Guide 3. Known Issues");
    assert_holds(&section(&notes, "New Features"), "Messages travel over shared memory and TCP.");
    assert_holds(&scratch.read("root/notes/MPI_README.txt"), "Contents 1. Changes 2. Setting Up");
    let page = scratch.read("root/notes/release_notes.html");
    let landmarks = ["offers:", "module load", "srun --mpi=pmi2 -n 8 ./hello", "<table class=\"grid\""];
    assert!(landmarks.map(|text| page.find(text).expect(text)).is_sorted());

    let markdown = scratch.read("root/notes/weft_release_notes.md");
    let commands = markdown.split("```").filter_map(|block| block.strip_prefix("sh\n"));
    let lines = String::from_iter(commands.filter(|block| !block.starts_with("srun")));
    let lines = lines.replace("node1", "localhost").replace("node2", "localhost");
    scratch
        .write("hello.c", fs::read(scratch.join("root").join(HOME).join("share/examples/hello.c")).unwrap());
    let script = format!(". /usr/share/lmod/lmod/init/bash\nset -e\n{lines}");
    assert_eq!(scratch.command("bash").args(["-c", &script]).succeeds().stdout.lines().count(), 4 + 8);

    let readme = fs::read_to_string(checkout("README.md")).unwrap();
    let limits = readme.split_once("## Limits\n").unwrap().1.split_once("\n## ").unwrap().0;
    let issues = section(&notes, "Known Issues");
    for limit in limits.split("\n- ").skip(1) {
        let opening = flat(&limit.replace('`', "")).split(['[', '(']).next().unwrap().trim().to_owned();
        assert_eq!(issues.contains(&opening), !limit.starts_with("CUDA"), "{opening}\n{issues}");
    }
    assert!(issues.contains("RDMA") && !issues.contains("]("), "{issues}");
}

#[test]
fn the_notes_of_a_failed_release_claim_no_system_and_no_package() {
    let scratch = scratch();
    let targets = format!("{QUICK}[package]\ntargets = 'debian13'\n");
    let assert_failed = |cause: &str| {
        let notes = files_in(&scratch.join("dist/notes"), "");
        assert_eq!(notes.len(), 5);
        for text in notes.iter().map(|path| flat(&scratch.read(path))) {
            assert_holds(&text, "acme 1.0.0 (FAILED, not released)");
            assert_holds(&text, &format!("Not fit for release: {cause}"));
            for claim in ["Debian 13", "Supported", PACKAGE, "/opt/acme"] {
                assert!(!text.contains(claim), "{claim} in {text}");
            }
        }
    };
    seed(&scratch, "dist/root");
    release(&scratch, &config("1.0.0", &format!("{targets}[verify.flow.own]\nrun = 'false'")), &[], 1);
    assert_failed("1 flow failed");

    // Every flow passes, and then the packages have nowhere to go.
    scratch.write("dist/packages", "");
    release(&scratch, &config("1.0.0", &targets), &[], 1);
    assert_failed("cannot");
}

#[test]
fn figures_from_a_busy_host_are_marked() {
    // The two ranks share one processor, so each keeps the other waiting.
    let flows = r#"[verify.flow.oversubscribed]
        build = 'mpicc -O2 "$FLOW_SOURCES/pingpong.c" -o pingpong'
        run = 'taskset -c "$(taskset -cp $$ | sed "s/.* //; s/[-,].*//")" mpiexec -n 2 ./pingpong'
        [verify.flow.spike]
        run = 'printf "measured: bytes=%s latency_us=%s bandwidth_mb_s=%s\n" 1 100 1  4 1 4  16 1 16'
        [verify.flow.smooth]
        run = 'printf "measured: bytes=%s latency_us=%s bandwidth_mb_s=%s\n" 1 2 1  4 1 4  16 1 16'"#;
    let scratch = built(flows);
    let verify =
        |flow| scratch.weft(&["verify", "--prefix", "root", "--json", "--flow", flow]).succeeds().json();
    let oversubscribed = result(&verify("oversubscribed"), "oversubscribed");
    assert_eq!(oversubscribed["measurements"][0]["disturbed"], true, "{oversubscribed}");
    let arguments = ["verify", "--prefix", "root", "--flow", "spike", "--flow", "smooth"];
    scratch.weft(&arguments).succeeds().says("disturbed, in: spike\n");

    scratch.weft(&["notes", "--prefix", "root"]).succeeds();
    let notes = scratch.read("root/notes/weft_release_notes.md");
    assert_holds(&notes, "| 100 us at 1 B (disturbed) | 16.0 MB/s at 16 B |");
    assert_holds(&notes, "| 2.00 us at 1 B | 16.0 MB/s at 16 B |");
    let page = scratch.read("root/notes/release_notes.html");
    let marks = |flow: &str| {
        let chart = page.split("<h4>").find(|chart| chart.starts_with(&format!("{flow}: "))).unwrap();
        (chart.matches("class=\"disturbed\"").count(), chart.contains("Do not rely on it"))
    };
    assert_eq!([marks("spike"), marks("smooth")], [(2, true), (0, false)]);
}

/// Stands for NPB 3.4.0 in what tripped the flow: a file named error.f, and a constant in an old form.
#[test]
fn the_npb_flow_takes_old_fortran_and_flags_and_shows_the_first_error() {
    let scratch = scratch();
    scratch.write("npb/config/make.def.template", "MPIFC = mpif90\nFFLAGS = -O3\n");
    let rules = "include config/make.def\nbt:\n\t$(MPIFC) $(FFLAGS) -cpp error.f -o bin/bt.$(CLASS).x\ncg ep ft is lu mg sp:\n";
    scratch.write("npb/Makefile", rules);
    let program = [
        "use mpi",
        "implicit none",
        "integer mask, status",
        "data mask/X'FF'/",
        "call mpi_init(status)",
        "if (mask == ANSWER) print *, 'Verification = SUCCESSFUL'",
        "call mpi_finalize(status)",
        "end",
    ];
    scratch.write("npb/error.f", program.map(|line| format!("      {line}\n")).concat());
    let verify = |flags: &str, status| {
        let suite = format!("[verify]\nsuites.npb = 'npb'\nenv.NPB_FFLAGS = '{flags}'");
        scratch.write("weft.toml", every_language(config("1.0.0", &suite)));
        scratch.weft(&["build", "--prefix", "root"]).succeeds();
        scratch.weft(&["verify", "--prefix", "root", "--flow", "npb"]).exits(status)
    };
    verify("-O0", 1).says("error.f:6:").says("Error: Symbol").says("has no IMPLICIT type");
    verify("-O0 -DANSWER=1", 1).says("bt.S.x got a wrong result");
    verify("-O0 -DANSWER=255", 0).says("1 passed");
}
