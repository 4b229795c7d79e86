use super::*;
use crate::support::mpich;

#[test]
fn notes_state_exactly_the_change_between_two_releases() {
    let scratch = scratch();
    let other = format!("[stack.mpich]\nprefix = {:?}\n", mpich());
    let entries = "[[notes.change]]\ntext = 'Old news.'\nversion = '1.0.0'\n";
    for (version, default) in [("1.0.0", "pmi2"), ("1.1.0", "pmix")] {
        scratch.write(
            "weft.toml",
            config(version, &format!("env.SLURM_MPI_TYPE = '{default}'\n{other}{entries}")),
        );
        scratch.weft(&["build", "--prefix", version]).succeeds();
    }
    scratch.weft(&["notes", "--prefix", "1.1.0", "--previous", "1.0.0", "--out", "notes"]).succeeds();

    let change = r#"The default of SLURM_MPI_TYPE changed from "pmi2" to "pmix"."#;
    let no_break = "The ABI comparison found no break for programs built with 1.0.0.";
    let features = |stack| section(&scratch.read(format!("notes/{stack}_release_notes.txt")), "New Features");
    assert_eq!(features("weft"), format!("Since 1.0.0: * {change} {no_break}"));
    assert_eq!(features("mpich"), format!("Nothing has changed since 1.0.0. {no_break}"));
    let readme = scratch.read("notes/MPI_README.txt");
    assert_eq!(section(&readme, "Changes"), format!("Since 1.0.0: * weft: {change} * Unchanged: mpich."));
    assert_holds(&readme, "Not verified");
    assert_holds(&readme, "No system was tested.");
}

#[test]
fn descriptions_stay_text_in_every_format() {
    let text = format!("{:?}", format!("{HOSTILE} {}", "long".repeat(40)));
    let scratch = built(&format!(
        "description = {text}\n[notes]\nmailing_list = {text}\n[[notes.change]]\ntext = {text}\n\
         [[notes.known_issue]]\ntext = {text}\n[verify.flow.own]\ndescription = {text}\nrun = 'true'"
    ));
    scratch.weft(&["notes", "--prefix", "root"]).succeeds();

    for path in files_in(&scratch.join("root/notes"), ".txt") {
        let notes = scratch.read(path);
        assert!(notes.lines().all(|line| line.chars().count() <= 80), "{notes}");
        assert_holds(&notes, &flat(HOSTILE));
    }
    // Real parsers: each must find the text whole, and no element made of it.
    let page = scratch.read("root/notes/release_notes.html");
    let markdown = scratch
        .command("cmark-gfm")
        .args(["--unsafe", "-e", "table", "root/notes/weft_release_notes.md"])
        .succeeds();
    for html in [page, markdown.stdout] {
        scratch.write("page.html", html.replace("<br>", "\n"));
        let read = "import html.parser, json
parser, tags, texts = html.parser.HTMLParser(), [], []
parser.handle_starttag, parser.handle_data = lambda tag, _: tags.append(tag), texts.append
parser.feed(open('page.html', encoding='utf-8').read())
print(json.dumps([tags, ''.join(texts)]))";
        let found = scratch.command("python3").args(["-c", read]).succeeds().json();
        assert!(!found[0].as_array().unwrap().contains(&"script".into()));
        assert!(found[1].as_str().unwrap().matches(HOSTILE).count() >= 5, "{html}");
    }
}

#[test]
fn parts_of_the_standard_that_the_header_lacks_are_known_issues() {
    let scratch = built("");
    scratch.write(Path::new("root").join(HOME).join("include/mpi.h"), "MPI_Win_create( MPI_T_init_thread(");
    scratch.weft(&["notes", "--prefix", "root"]).succeeds();
    let issues = section(&scratch.read("root/notes/weft_release_notes.txt"), "Known Issues");
    assert_holds(&issues, "lacks MPI-IO and dynamic processes.");
}

#[test]
fn emulated_rdma_is_called_emulated() {
    // A stand-in for the runtime's report, so that no RDMA device is needed.
    let scratch = built(
        "[package]\ntargets = ['debian13']\n[verify.flow.rdma]\nrun = '''
        echo weft: rank 0: transport verbs: peers=1 bytes=64 device=rxe0 emulated=yes
        echo measured: bytes=8 latency_us=90 bandwidth_mb_s=2'''",
    );
    scratch
        .weft(&["verify", "--prefix", "root", "--flow", "rdma"])
        .succeeds()
        .says("verbs on rxe0 (emulated)");
    scratch.weft(&["notes", "--prefix", "root"]).succeeds();
    for name in ["weft_release_notes.txt", "weft_release_notes.md", "release_notes.html"] {
        let notes = flat(&scratch.read(format!("root/notes/{name}")));
        assert!(
            notes.contains("rxe0")
                && notes.matches("rxe0").count() == notes.matches("rxe0 (emulated)").count()
        );
    }
    assert_holds(&scratch.read("root/notes/release_notes.html"), "rdma: on emulated RDMA");
    let platforms = section(&scratch.read("root/notes/MPI_README.txt"), "Supported Platforms");
    assert_holds(&platforms, "Debian 13 glibc 2.41 not tested");
    assert_holds(&platforms, "weft TCP not tested");
}

#[test]
fn a_transport_that_the_runtime_lacks_is_not_run_and_the_notes_say_so() {
    let scratch = built("");
    let mut manifest: Value = serde_json::from_str(&scratch.read("root/manifest.json")).unwrap();
    manifest["variants"][0]["transports"] = serde_json::json!(["shm"]);
    scratch.write("root/manifest.json", manifest.to_string());
    scratch
        .weft(&["verify", "--prefix", "root", "--flow", "transport-tcp"])
        .succeeds()
        .says("the runtime has no TCP");
    scratch.weft(&["notes", "--prefix", "root"]).succeeds();
    assert_holds(
        &section(&scratch.read("root/notes/weft_release_notes.txt"), "Known Issues"),
        "has only shared memory",
    );
}
