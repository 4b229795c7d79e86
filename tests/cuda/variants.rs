//! The CUDA axis: what is built, what it says of itself, and how a user reaches it.

use std::fs;
use std::time::Instant;

use super::{GCC, SHARED, VERSION, build, program, variant};
use crate::support::{Run, Tool, WEFT, checkout, clean, cuda_toolkit, scratch};

/// What `query.c` prints under a variant, if it was compiled with CUDA.
fn answer(cell: &str) -> String {
    let library = u8::from(!cell.contains("nocuda"));
    format!(
        "header=1 library={library} passed on 2 ranks of Weft {VERSION} (weft-{VERSION}-{cell}, MPICH ABI)\n"
    )
}

#[test]
fn each_variant_holds_and_answers_what_its_name_says_in_silence() {
    let (scratch, launch) = (scratch(), "-memory-alloc-kinds cuda:device -n 2 ./a.out");
    for (cell, has_cuda) in [("gcc-nocuda-tcp", false), ("gcc-cuda13-tcp", true)] {
        let (home, digit) = (variant(&SHARED, cell), u8::from(has_cuda));
        for wrapper in ["bin/mpicc", "bin/mpicc_abi"] {
            scratch.command(home.join(wrapper)).arg(checkout("tests/cuda/query.c")).succeeds();
            let ran = scratch.command(home.join("bin/mpiexec")).args(launch.split(' ')).succeeds();
            ran.says(&format!("header={digit} library={digit} passed"));
            assert_eq!(ran.stderr, "");
        }
        let library = home.join("lib/libmpi.so.12");
        // Unlike readelf, nm leaves out the names of object files, any of which may lend code of Rust's own library.
        let symbols = clean("nm").arg(&library).succeeds().stdout;
        assert_eq!(symbols.contains("weft_cuda"), has_cuda, "{cell}");
        let needed = clean("readelf").args(["-W", "--dynamic"]).arg(&library).succeeds().stdout;
        assert!(needed.contains("[libc.so") && !needed.contains("[libcuda"), "{cell}");
        assert_eq!(home.join("bin/mpiacc").exists(), has_cuda, "{cell}");
    }
}

#[test]
fn the_cuda_module_moves_between_the_builds_and_the_answer_follows() {
    let run = format!("mpiexec -n 2 '{}'", program("query").display());
    let script = format!(
        "module load gcc; module load weft; {run}; module load cuda13; {run}; module help weft/{VERSION}-tcp\n\
         module unload cuda13; {run}"
    );
    let expected = ["gcc-nocuda-tcp", "gcc-cuda13-tcp", "gcc-nocuda-tcp"].map(answer).concat();
    for tool in Tool::BOTH {
        let ran = tool.shell("bash", &scratch(), &SHARED.join("root"), &script).succeeds();
        assert_eq!(ran.stdout, expected, "{ran}");
        ran.says("CUDA 13.0");
    }
}

#[test]
fn mpiacc_builds_a_cuda_program_with_one_command() {
    let (scratch, bin) = (scratch(), variant(&SHARED, "gcc-cuda13-tcp").join("bin"));
    let built = scratch.command(bin.join("mpiacc")).arg(checkout("tests/wrappers/project/sum.cu")).succeeds();
    assert_eq!(built.stderr, "");
    scratch.command("readelf").args(["-W", "--sections", "a.out"]).succeeds().says(".nv_fatbin");
    scratch.command(bin.join("mpiexec")).args(["-n", "3", "./a.out"]).succeeds().says("sum 6");
}

#[test]
#[ignore = "slow: make test-cuda"]
fn packages_and_notes_carry_the_version_and_say_how_cuda_was_tested() {
    let scratch = scratch();
    clean("cp").arg("-a").arg(SHARED.join("root")).arg(scratch.path()).succeeds();
    scratch.weft(&["package", "--prefix", "root", "--out", "out"]).succeeds();
    let mut packages = fs::read_dir(scratch.join("out")).unwrap().map(|entry| entry.unwrap().path());
    let deb =
        packages.find(|path| path.to_str().is_some_and(|it| it.contains("cuda13") && it.ends_with(".deb")));
    clean("dpkg-deb").arg("--field").arg(deb.unwrap()).succeeds().says("CUDA 13.0");

    scratch.weft(&["notes", "--prefix", "root", "--out", "notes"]).succeeds();
    let notes = scratch.read("notes/weft_release_notes.md");
    assert!(notes.contains("13.0") && notes.contains("tested only on a stand-in"), "{notes}");
}

#[test]
fn a_compiler_that_the_toolkit_does_not_support_fails_the_build() {
    let scratch = scratch();
    let future = scratch.script("g++", r#"exec /usr/bin/g++ -U__GNUC__ -D__GNUC__=99 "$@""#);
    let toolkit = cuda_toolkit();
    let stack =
        format!("[cuda.cuda13]\nroot = {toolkit:?}\n[stack.weft]\nfabrics = ['tcp']\ncuda = ['cuda13']");
    scratch.write("weft.toml", GCC.replace("'g++'", &format!("{future:?}")) + &stack);
    scratch.weft(&["build", "--prefix", "root"]).exits(1).says("unsupported GNU version").says("`exclude`");
    assert!(!variant(scratch.path(), "gcc-cuda13-tcp").exists());
}

#[test]
#[ignore = "make test-cuda"]
fn one_program_runs_under_each_of_twelve_modules() {
    let (scratch, query) = (scratch(), program("query"));
    let compilers = [11, 12]
        .map(|it| format!("[compiler.gcc{it}]\ncc = 'gcc-{it}'\ncxx = 'g++-{it}'\nfc = 'gfortran-{it}'\n"));
    let began = Instant::now();
    build(scratch.path(), &compilers.concat());
    println!("twelve variants were built in {:.1?}", began.elapsed());

    let listed = scratch.command(WEFT).args(["list", "--json", "--prefix", "root"]).succeeds().json();
    assert_eq!(listed.as_array().unwrap().len(), 12);
    for variant in listed.as_array().unwrap() {
        let modules = variant["modules"].as_array().unwrap().iter();
        let loads = String::from_iter(modules.map(|name| format!("module load {name}\n")));
        let script = format!("{loads}mpiexec -n 2 '{}'", query.display());
        let cell = variant["prefix"].as_str().unwrap().rsplit('/').next().unwrap();
        for tool in Tool::BOTH {
            let ran = tool.shell("bash", &scratch, &scratch.join("root"), &script).succeeds();
            assert_eq!(ran.stdout, answer(cell), "{ran}");
        }
    }
}
