use super::*;
use crate::support::{WEFT, install, scratch};

/// The variants that a build reports with `result`.
fn reported(report: &Value, result: &str) -> Vec<String> {
    column(
        report["variants"].as_array().unwrap().iter().filter(|variant| variant["result"] == result),
        "name",
    )
}

#[test]
fn a_variant_has_the_promised_name_place_and_files() {
    let install = install();
    assert_eq!(install.listed["name"], format!("weft-{VERSION}-gcc12-nocuda-tcp"));
    assert_eq!(
        install.prefix,
        install.root.canonicalize().unwrap().join(format!("weft/{VERSION}/gcc12-nocuda-tcp"))
    );
    assert_eq!(install.listed["modules"], serde_json::json!([gcc_module(12), format!("weft/{VERSION}-tcp")]));
    assert_eq!(install.listed["cuda"], "none");
    let programs = "mpicc mpicxx mpic++ mpifort mpif90 mpif77 mpicc_abi mpicxx_abi mpiexec mpirun";
    for program in programs.split(' ') {
        crate::support::clean(install.bin(program)).arg("--version").succeeds();
    }
    for file in ["lib/libmpi.so.12", "lib/libmpifort.so.12", "lib/libmpi_abi.so.1", "lib/pkgconfig/mpi-c.pc"]
    {
        assert!(install.prefix.join(file).is_file(), "{file}");
    }
}

#[test]
fn only_the_cells_whose_inputs_changed_are_built_again() {
    let scratch = scratch();
    let stacks = format!("{WEFT_TCP}{}", stand_in(&scratch, "1.0"));
    let config = |other: &str| format!("{C_ONLY}[compiler.other]\ncc = '{other}'\n{stacks}");
    let run = |config: &str| build_command(&scratch, config).arg("--json").succeeds().json();
    assert_eq!(reported(&run(&config("gcc-11")), "built").len(), 4);

    let before = snapshot(&scratch.join("root"));
    let report = run(&config("gcc-11"));
    assert_eq!((reported(&report, "up-to-date").len(), &report["changed"]), (4, &false.into()));
    assert_eq!(snapshot(&scratch.join("root")), before);

    scratch.write("weft.toml", config("clang"));
    scratch
        .weft(&["plan", "--prefix", "root"])
        .succeeds()
        .says("its compiler changed")
        .says("2 to build, 2 up to date");
    let own = ["mpich-1.0-other-nocuda-tcp".into(), format!("weft-{VERSION}-other-nocuda-tcp")];
    assert_eq!(reported(&run(&config("clang")), "built"), own);

    let report = run(&format!("{}env = {{ SITE = 'yes' }}", config("clang")));
    assert_eq!((reported(&report, "built").len(), &report["changed"]), (0, &true.into()));

    std::fs::remove_file(scratch.join(format!("root/weft/{VERSION}/other-nocuda-tcp/lib/libmpi.so.12")))
        .unwrap();
    assert_eq!(reported(&run(&config("clang")), "built"), own[1..]);
}

#[test]
fn the_plan_says_why_a_cell_is_out_and_changes_nothing() {
    let scratch = scratch();
    let exclude =
        "exclude = [{ compiler = 'gcc11', cuda = 'cuda13' }, { fabric = 'ofi', reason = 'no adapters' }]";
    let (cuda, stack) = (stand_in_cuda(&scratch), stand_in(&scratch, "1.0"));
    scratch.write("weft.toml", format!("{GCC11}{GCC12}{cuda}{stack}fabrics = ['tcp', 'ofi']\n{exclude}"));
    let grid = r#"mpich 1.0  nocuda/tcp  nocuda/ofi    cuda13/tcp    cuda13/ofi
  gcc11    build       excluded [1]  excluded [2]  excluded [2]
  gcc12    build       excluded [1]  build         excluded [1]
  [1] no adapters
  [2] excluded by { compiler = "gcc11", cuda = "cuda13" }

8 cells: 3 to build, 0 up to date, 5 excluded
"#;
    assert_eq!(scratch.weft(&["plan", "--prefix", "root"]).succeeds().stdout, grid);
    assert!(!scratch.join("root").exists());
}

#[test]
fn cuda_is_never_an_empty_label() {
    let scratch = scratch();
    let config = format!("{C_ONLY}{}{WEFT_TCP}", stand_in_cuda(&scratch));
    build_command(&scratch, &config).exits(1).says("cuda/bin/nvcc is missing");
    let missing = format!("{C_ONLY}[cuda.cuda13]\nroot = 'hidden'\n{}", stand_in(&scratch, "1.0"));
    build_command(&scratch, &missing).exits(2).says("no CUDA toolkit is in");
    build(&scratch, &format!("{config}cuda = ['none']"));
    assert_eq!(column(&listed(&scratch), "cuda"), ["none"]);
}

#[test]
fn a_thousand_cells_ask_each_compiler_once() {
    let scratch = scratch();
    scratch.script("cc", &format!("echo >> {}; exec gcc \"$@\"", scratch.join("calls").display()));
    let compilers: String = (0..1000).map(|number| format!("[compiler.c{number}]\ncc = './cc'\n")).collect();
    scratch.write("weft.toml", compilers + WEFT_TCP);
    scratch.weft(&["plan"]).succeeds().says("1000 cells: 1000 to build");
    assert_eq!(scratch.read("calls"), "\n");
}

#[test]
fn a_failed_cell_shows_its_log_and_the_others_finish() {
    let scratch = scratch();
    let config =
        format!("{GCC11}{GCC12}{}options = ['--fail-with=/usr/bin/gcc-11']", stand_in(&scratch, "1.0"));
    let log = scratch.join("root/.weft/logs/mpich-1.0-gcc11-nocuda-tcp.log");
    let ran = build_command(&scratch, &config).exits(1);
    ran.says("no room for this compiler").says(log.to_str().unwrap());
    assert!(!ran.stderr.contains(" 50\n") && std::fs::read_to_string(log).unwrap().contains("\n50\n"));
    assert_eq!(column(&listed(&scratch), "compiler"), ["gcc12"]);
}

#[test]
fn the_builders_environment_does_not_reach_a_build() {
    let scratch = scratch();
    scratch.write("weft.toml", format!("{C_ONLY}{WEFT_TCP}{}", stand_in(&scratch, "1.0")));
    scratch.script("tools/ld", "exit 1");
    let path = format!("{}:/usr/bin:/bin", scratch.join("tools").display());
    let mut weft = scratch.command("sh");
    weft.args(["-c", r#"umask 077; exec "$0" build --prefix root"#, WEFT]).env("PATH", path);
    weft.envs(["CFLAGS", "CPATH", "LD_RUN_PATH", "LD_LIBRARY_PATH"].map(|name| (name, "/builders-own")))
        .succeeds();
    scratch.command("grep").args(["-r", "builders-own", "root"]).exits(1);
    assert_eq!(scratch.command("find").args(["root", "!", "-perm", "-o=r"]).succeeds().stdout, "");
}

#[test]
fn files_that_weft_did_not_write_are_never_replaced() {
    let scratch = scratch();
    let config = format!("{C_ONLY}{}", stand_in(&scratch, "1.0"));
    let modulefile = format!("root/modulefiles/tcl/Core/{}", gcc_module(12));
    for name in ["root/mpich/1.0/gcc12-nocuda-tcp/data", &modulefile] {
        let file = scratch.write(name, "mine");
        build_command(&scratch, &config).exits(1).says("is in the way");
        assert_eq!(scratch.read(name), "mine");
        std::fs::remove_file(file).unwrap();
    }
    scratch.write("root/modulefiles/tcl/Core/editor/1.0", "mine");
    build(&scratch, &config);
    scratch.weft(&["remove", "mpich/1.0", "--prefix", "root"]).succeeds();
    assert_eq!(scratch.read("root/modulefiles/tcl/Core/editor/1.0"), "mine");
}

#[test]
fn the_first_manifest_format_still_opens_and_a_later_one_is_refused() {
    let scratch = scratch();
    let manifest = include_str!("manifest-format-1.json");
    scratch.write("root/manifest.json", manifest);
    let variants = listed(&scratch);
    assert_eq!(column(&variants, "family"), ["mpich", "openmpi", "weft"]);
    assert_eq!(variants[0]["modules"], serde_json::json!(["gcc/12.2.0", "cuda13/13.2", "mpich/4.0.2-ofi"]));
    assert_eq!((&variants[1]["prefix"], &variants[2]["default"]), (&"/opt/openmpi".into(), &true.into()));

    scratch.write("root/manifest.json", manifest.replace(r#""format": 1"#, r#""format": 99"#));
    scratch.weft(&["list", "--prefix", "root"]).exits(1).says("newer weft");
}
