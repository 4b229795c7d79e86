use super::*;

#[test]
fn every_flow_passes_on_a_sound_variant() {
    let scratch = scratch();
    scratch.write("weft.toml", every_language(config("1.0.0", "")));
    assert_released_whole(&scratch);
}

#[test]
#[ignore = "verifies every compiler and fabric: make test-release"]
fn the_embedded_default_is_released_with_no_configuration() {
    assert_released_whole(&scratch());
}

fn assert_released_whole(scratch: &Scratch) {
    let ran = isolated(scratch, &["release", "--json"]);
    assert!(ran.status.success(), "{ran}");
    let report = ran.json();
    let mut verification = report["verification"].clone();
    let is_wanted = |it: &Value| {
        it["variant"].as_str().is_some_and(|name| name.contains("-gcc") && name.ends_with("-tcp"))
    };
    verification["variants"].as_array_mut().unwrap().retain(is_wanted);
    // `make test-checkpoint` has that flow pass in the guest.
    let lacks_criu = !isolated(scratch, &["checkpoint", "--check"]).status.success();
    for flow in verification["variants"][0]["flows"].as_array().unwrap() {
        if flow["flow"] == "checkpoint" && lacks_criu {
            assert_eq!(flow["status"], "not_run", "{flow}");
            assert_holds(&flow.to_string(), "This host cannot checkpoint jobs");
        } else {
            assert_eq!(flow["status"], "passed", "{flow}");
        }
    }
    for transport in ["shm", "tcp"] {
        let flow = result(&verification, &format!("transport-{transport}"));
        assert_eq!(flow["carriers"][0]["transport"], transport);
        assert_eq!(flow["measurements"].as_array().unwrap().len(), 12);
    }
    assert_eq!(result(&verification, "c")["loader"], "Lmod");

    let notes = scratch.read("dist/notes/weft_release_notes.txt");
    for title in
        ["Overview", "User Guide", "Software Dependencies", "New Features", "Known Issues", "Mailing List"]
    {
        assert!(!section(&notes, title).is_empty());
    }
    assert_holds(&section(&notes, "Main Verification Flows"), "transport-tcp passed 2 ranks over tcp");
    assert_holds(&section(&notes, "Software Dependencies"), "weft TCP tested");
    let page = scratch.read("dist/notes/release_notes.html");
    assert!(page.contains("<polyline") && !page.contains("src=") && !page.contains("href=\"http"));
    scratch
        .command("sha256sum")
        .args(["--check", "SHA256SUMS"])
        .current_dir(scratch.join("dist/packages"))
        .succeeds();
}

#[test]
fn the_closing_lines_run_an_example() {
    let scratch = scratch();
    let quick = format!("{QUICK}[package]\nformats = 'tar'");
    let said = release(&scratch, &config("1.0.0", &quick), &["--out", "my release"], 0).stdout;
    let lines = said.split_once("To try it:\n").unwrap().1.split_once("\n\n").unwrap().0;
    let script = format!(". /usr/share/lmod/lmod/init/bash\n{lines}");
    scratch.command("bash").args(["-c", &script]).succeeds().says("checked: C, 4 ranks");
}

#[test]
fn a_failed_flow_stops_the_release_until_it_is_a_known_issue() {
    let scratch = scratch();
    seed(&scratch, "dist/root");
    let quick = format!("{QUICK}[package]\nformats = 'deb'\n");
    release(&scratch, &config("1.0.0", &quick), &[], 0);
    scratch.write("dist/packages/mine.txt", "kept");

    let failing = config("1.0.1", &format!("{quick}[verify.flow.solver]\nrun = 'echo diverged; false'\n"));
    release(&scratch, &failing, &[], 1).says("solver.log").says("1 flow failed");
    assert_eq!(files_in(&scratch.join("dist/packages"), ""), [scratch.join("dist/packages/mine.txt")]);
    assert_holds(&scratch.read("dist/notes/MPI_README.txt"), "Not fit for release");
    scratch
        .command("sha256sum")
        .args(["--check", "SHA256SUMS"])
        .current_dir(scratch.join("dist/superseded"))
        .succeeds();

    let issue = "[[notes.known_issue]]\nflow = 'solver'\ntext = 'The solver diverges.'\n";
    release(&scratch, &format!("{failing}{issue}fabric = 'verbs'"), &[], 1);
    release(&scratch, &format!("{failing}{issue}"), &[], 0);
    let notes = scratch.read("dist/notes/weft_release_notes.txt");
    assert_holds(
        &section(&notes, "Known Issues"),
        &format!("The solver diverges. solver fails on {VARIANT}"),
    );
    assert_holds(&notes, "solver failed (known issue)");
    assert!(!notes.contains("Not fit") && !scratch.join("dist/superseded").exists());
    assert_eq!(files_in(&scratch.join("dist/packages"), ".deb").len(), 4);
    assert_eq!(scratch.read("dist/packages/mine.txt"), "kept");
}

#[test]
fn a_break_needs_a_version_that_announces_it() {
    let scratch = scratch();
    seed(&scratch, "old/root");
    release(&scratch, &config("1.0.0", &format!("{QUICK}[package]\nformats = 'tar'")), &["--out", "old"], 0);
    let header = Path::new("old/root").join(HOME).join("include/mpi.h");
    scratch.write(&header, scratch.read(&header) + "#undef MPI_ANY_TAG\n#define MPI_ANY_TAG (-7)\n");

    release(&scratch, &config("0.9.0", QUICK), &["--previous", "old"], 2).says("comes before 1.0.0");
    release(&scratch, &config("1.1.0", QUICK), &["--previous", "old"], 1).says("MPI_ANY_TAG").says("2.0.0");
    assert!(!scratch.join("dist/packages").exists());
    release(&scratch, &config("2.0.0", QUICK), &["--previous", "old"], 0);
    scratch.weft(&["package", "--prefix", "dist/root", "--out", "again"]).succeeds();
    assert_eq!(scratch.read("again/SHA256SUMS"), scratch.read("dist/packages/SHA256SUMS"));
    let features = section(&scratch.read("dist/notes/weft_release_notes.txt"), "New Features");
    assert_holds(&features, "must be rebuilt");
    assert_holds(&features, "changed constant MPI_ANY_TAG: -7 -> -1");
    release(&scratch, &config("2.0.0", QUICK), &["--previous", "dist"], 2).says("its own previous release");
}
