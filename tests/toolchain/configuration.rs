use proptest::prelude::*;
use proptest::test_runner::TestRunner;
use weft::config::Config;

use super::*;
use crate::support::{checkout, scratch};

#[test]
fn a_mistake_is_pointed_at_with_its_fix_and_nothing_is_written() {
    // The line to point at is marked.
    let sum = format!("sha256 = '{}'", "0".repeat(64));
    for (config, fix) in [
        ("[distribution]\nnmae = 'x' #!", "did you mean `name`?"),
        ("[stak.weft] #!", "did you mean `stack`?"),
        ("[modules]\nlayout = 'flta' #!", "did you mean `flat`?"),
        ("[modules]\nld_library_path = 'no' #!", "takes true or false"),
        ("[distribution]\nversion = 'latest' #!", "start with a digit"),
        ("[distribution]\ninstall_root = 'opt' #!", "absolute"),
        ("[distribution]\nname = 'unclosed #!", "never closed"),
        ("format = 2 #!\n[future]", "a newer weft"),
        ("[compiler.a] #!\ncxx = 'g++'", "add a line cc"),
        ("[compiler.a]\ncc = 'gcc-99' #!", "this machine has"),
        ("[compiler.a]\ncc = 'gcc -O2' #!", "`cflags`"),
        ("[compiler.a]\ncc = 'g++-12' #!", "name it in `cxx`"),
        ("[distribution]\ninstall_root = '/opt/a,b' #!", "comma"),
        (
            "[stack.weft]\nfabrics = ['tcp']\nenv = { WEFT_TRANSPORTS = 'shm,verbs' } #!",
            "has no verbs transport",
        ),
        ("[compiler.a]\ncc = 'true' #!", "not a C compiler"),
        ("[compiler.a]\ncc = 'gcc'\nfc = 'gcc' #!", "not a Fortran compiler"),
        ("[compiler.a]\ncc = 'gcc'\nmodule = 'gcc/99' #!", "MODULEPATH"),
        ("[compiler.gcc12]\ncc = 'gcc'\n[stack.weft]\ncompilers = [\n'gcc12',\n'gcc21', #!\n]", "`gcc12`?"),
        ("[stack.weft]\nfabrics = ['vrebs'] #!", "did you mean `verbs`?"),
        ("[stack.weft]\nfabrics = ['native'] #!", "it serves: tcp"),
        ("[stack.weft]\nfabrics = [] #!", "list a value"),
        ("[stack.weft]\nfabrics = ['tcp', 'tcp'] #!", "listed twice"),
        ("[stack.weft]\ncuda = ['cuda13'] #!", "choose from: none"),
        ("[stack.weft]\nexclude = [{ compiler = 'icc' }] #!", "there is no [compiler.icc]"),
        ("[stack.weft]\nenv = { WEFT_TRANSPORT = 'tcp' } #!", "did you mean `WEFT_TRANSPORTS`?"),
        ("[stack.weft]\nenv = { WEFT_TRANSPORTS = 'ib' } #!", "comma-separated list"),
        ("[stack.weft]\nenv = { 'A B' = '1' } #!", "letters, digits"),
        ("[stack.weft]\nenv = { A = \"1\\n2\" } #!", "one line"),
        ("[stack.weft]\npatches = ['a'] #!", "with `source`"),
        ("[stack.weft]\njava = 17 #!", "the folder of a JDK"),
        ("[stack.weft]\njava = '/nowhere' #!", "it has no bin/javac"),
        ("[stack.openmpi]\nprefix = '/nowhere'\njava = true #!", "for the bundled runtime"),
        ("[stack.openmpi] #!", "add `prefix` or `source`"),
        ("[stack.openmpi]\nprefix = '/nowhere' #!", "has no bin/mpicc"),
        ("[stack.mpich] #!\nsource = 'mpich-4.0.tar.gz'", "sha256sum"),
        (&format!("[stack.mpich]\nsource = 'mpich-4.0.tar.gz' #!\n{sum}"), "configuration's folder"),
        (&format!("[stack.mpich]\nsource = 'mpich-4.0.zip' #!\n{sum}"), ".tar.gz"),
        // Names that would leave the prefix, or land on its own files.
        ("[stack.'../weft'] #!", "cannot be used as a name"),
        ("[compiler.'..'] #!\ncc = 'gcc'", "cannot be used as a name"),
        ("[cuda.'/etc'] #!\nroot = '/'", "cannot be used as a name"),
        ("[distribution]\nname = 'a/b' #!", "cannot be used as a name"),
        ("[compiler.a]\ncc = 'gcc'\nmodule = '../../x' #!", "cannot be used as a name"),
        (&format!("[stack.mpich]\nsource = 'a.tar'\nversion = '../1' #!\n{sum}"), "cannot be used as a name"),
        ("[stack.modulefiles] #!\nprefix = '/usr'", "is taken"),
    ] {
        let scratch = scratch();
        let line = config.lines().position(|line| line.ends_with("#!")).unwrap() + 1;
        build_command(&scratch, config).exits(2).says(&format!("weft.toml:{line}:")).says(fix);
        assert!(!scratch.join("root").exists(), "{config}");
    }
}

#[test]
fn a_file_as_windows_saves_it_in_a_folder_with_accents_gives_the_same_install() {
    let scratch = scratch();
    let stack = stand_in(&scratch, "1.0").replace("mpich-1.0", "mes données/mpich-1.0");
    std::fs::create_dir(scratch.join("mes données")).unwrap();
    std::fs::rename(scratch.join("mpich-1.0.tar.gz"), scratch.join("mes données/mpich-1.0.tar.gz")).unwrap();
    let config = format!("{C_ONLY}{WEFT_TCP}description = '''Two\nlines'''\n{stack}");
    scratch.write("clean.toml", &config);
    scratch.write("été 1.toml", format!("\u{feff}\r\n{}\r\n", config.replace('\n', "\r\n")));
    let [clean, saved] = [("clean.toml", "clean"), ("été 1.toml", "près d'ici")].map(|(config, prefix)| {
        scratch.weft(&["build", config, "--prefix", prefix]).succeeds();
        let mut files = snapshot(&scratch.join(prefix));
        // Lmod's cache holds the prefix, and the stand-in's environment its build folder.
        files.retain(|path, _| !path.starts_with("modulefiles/cache") && !path.ends_with("environment"));
        files.remove(Path::new("manifest.json"));
        files
    });
    assert_eq!(clean, saved);
}

#[test]
fn a_prefix_that_a_search_path_or_linker_option_would_split_is_refused() {
    for prefix in ["a:b", "a,b"] {
        scratch().weft(&["build", "--prefix", prefix]).exits(2).says("no colon, comma");
    }
}

#[test]
fn an_oversized_or_deeply_nested_file_is_refused() {
    let scratch = scratch();
    build_command(&scratch, &"# padding\n".repeat(500_000)).exits(2).says("4 MiB");
    build_command(&scratch, &format!("format = {}", "[".repeat(100_000))).exits(2);
}

#[test]
fn no_damage_to_a_configuration_causes_a_panic() {
    let text: Vec<char> =
        std::fs::read_to_string(checkout("build-configs/gpu-cluster.toml")).unwrap().chars().collect();
    let damage = (0..text.len(), 0..12usize, r#"[\]\[{}="'.,\n\ré0a#\\]{0,3}"#);
    let outcome = TestRunner::deterministic().run(&damage, |(start, length, insertion)| {
        let mut text = text.clone();
        text.splice(start..text.len().min(start + length), insertion.chars());
        if let Err(error) = Config::parse("weft.toml", &String::from_iter(text), "/".into()) {
            prop_assert_eq!(error.status(), 2);
            prop_assert!(error.render().contains("weft.toml"));
        }
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn the_ready_distributions_parse_and_the_workstation_plans() {
    for name in ["default", "workstation", "infiniband-cluster", "gpu-cluster"] {
        Config::load(Some(&checkout(&format!("build-configs/{name}.toml")))).unwrap();
    }
    scratch().weft(&["plan"]).arg(checkout("build-configs/workstation.toml")).succeeds().says("2 to build");
}

#[test]
fn init_writes_what_is_here_and_never_overwrites() {
    let scratch = scratch();
    stand_in_cuda(&scratch);
    scratch.weft(&["init"]).env("CUDA_HOME", scratch.join("cuda")).succeeds();
    let plan = scratch.weft(&["plan", "--json"]).succeeds().json();
    let cells = plan["cells"].as_array().unwrap();
    for compiler in ["gcc11", "gcc12", "clang19"] {
        assert!(column(cells, "compiler").contains(&compiler.into()), "{plan}");
    }
    assert!(column(cells, "cuda").contains(&"cuda13.2".into()), "{plan}");
    assert!(scratch.read("weft.toml").contains(r#"fc = "flang-new-19""#));

    scratch.write("weft.toml", "# mine");
    scratch.weft(&["init"]).exits(2).says("--force");
    assert_eq!(scratch.read("weft.toml"), "# mine");
}

#[test]
fn the_docs_explain_the_keys_of_the_schema() {
    let schema = scratch().weft(&["schema"]).succeeds().json();
    let tables = ["Distribution", "Modules", "Compiler", "Cuda", "Stack", "Exclusion"];
    let keys =
        tables.iter().flat_map(|table| schema["$defs"][table]["properties"].as_object().unwrap().keys());
    let pages = std::fs::read_dir(checkout("docs"))
        .unwrap()
        .map(|page| std::fs::read_to_string(page.unwrap().path()));
    let pages: String = pages.flatten().collect();
    for key in keys {
        assert!(pages.contains(&format!("`{key}`")), "no page documents `{key}`");
    }
}

#[test]
fn man_pages_and_completions_cover_the_commands() {
    let scratch = scratch();
    scratch.weft(&["man", "--out", "man/man1"]).succeeds();
    scratch.command("man").args(["-M", "man", "weft-build"]).succeeds().says("--prefix");
    scratch.command("man").args(["-M", "man", "mpi-selector"]).succeeds().says("--register");
    scratch.write("completion", scratch.weft(&["completions", "bash"]).succeeds().stdout);
    let complete =
        "source completion; COMP_WORDS=(weft rollb); COMP_CWORD=1; _weft weft rollb weft; echo $COMPREPLY";
    assert_eq!(scratch.command("bash").args(["-c", complete]).succeeds().stdout, "rollback\n");
}

#[test]
fn errors_are_coloured_only_when_wanted() {
    let scratch = scratch();
    let mut weft = build_command(&scratch, "wrong = 1");
    assert!(!weft.exits(2).stderr.contains('\x1b'));
    assert!(weft.env("CLICOLOR_FORCE", "1").exits(2).stderr.contains('\x1b'));
    assert!(!weft.env("NO_COLOR", "1").exits(2).stderr.contains('\x1b'));
}
