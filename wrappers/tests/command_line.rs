//! The real binary in a prefix of its own, over a compiler that only prints its arguments.

use std::fs;
use std::os::unix::fs::symlink;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, Output};

use tempfile::TempDir;
use weft_wrapper::{CONFIG_PATH, Config, WRAPPERS};

struct Prefix {
    scratch: TempDir,
    path: PathBuf,
}

impl Prefix {
    fn new(folder: &str) -> Prefix {
        let scratch = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let path = scratch.path().canonicalize().unwrap().join(folder);
        for folder in ["bin", "lib", "share/weft"] {
            fs::create_dir_all(path.join(folder)).unwrap();
        }
        fs::hard_link(env!("CARGO_BIN_EXE_weft-wrapper"), path.join("bin/mpicc")).unwrap();
        for wrapper in &WRAPPERS[1..] {
            symlink("mpicc", path.join("bin").join(wrapper.name)).unwrap();
        }
        let recorder = |name: &str| vec!["printf".into(), "%s|".into(), name.into()];
        let config = Config {
            variant: "weft-1.2.3-gcc12-nocuda-tcp".into(),
            version: "1.2.3".into(),
            cc: recorder("cc"),
            cxx: recorder("c++"),
            fc: recorder("gfortran-12"),
            nvcc: recorder("nvcc"),
            javac: recorder("javac"),
            fortran_flags: vec!["-fgnu-only".into()],
            ..Config::default()
        };
        fs::write(path.join(CONFIG_PATH), config.render().unwrap()).unwrap();
        Prefix { scratch, path }
    }

    /// Runs a shell line with the wrappers on `PATH`.
    fn run(&self, line: &str) -> Output {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", line]).current_dir(&self.scratch).env_clear();
        shell.env("PATH", format!("{}/bin:/usr/bin:/bin", self.path.display())).output().unwrap()
    }

    /// Standard output, with `P` for the prefix.
    fn says(&self, line: &str) -> String {
        let output = self.run(line);
        assert!(output.status.success() && output.stderr.is_empty(), "{line}: {output:?}");
        String::from_utf8(output.stdout).unwrap().trim_end().replace(self.path.to_str().unwrap(), "P")
    }

    fn assert_refuses(&self, line: &str, status: i32, cause: &str) {
        let output = self.run(line);
        assert_eq!(output.status.code(), Some(status), "{line}: {output:?}");
        assert!(String::from_utf8_lossy(&output.stderr).contains(cause), "{line}: {output:?}");
    }
}

const TAG: &str = "-Wl,--enable-new-dtags";
const LINK: &str = "-LP/lib|-Wl,-rpath,P/lib|-lmpi|";

fn recorded(arguments: &str) -> String {
    arguments.split_whitespace().map(|word| format!("{word}|")).collect()
}

#[test]
fn calls_without_input_get_no_flags() {
    let prefix = Prefix::new("p");
    prefix.says("echo --version > version.rsp");
    #[rustfmt::skip]
    let calls = [
        "", "--version", "-V", "--help", "-dumpversion", "-dumpmachine", "-print-search-dirs",
        "-print-prog-name=ld", "-print-file-name=libc.so", "-O2", "-c", "-Wl,--version", "-o x",
        "@version.rsp", "a.c -o",
    ];
    for call in calls {
        assert_eq!(prefix.says(&format!("mpicc {call}")), format!("cc|{}", recorded(call)));
    }
    assert_eq!(prefix.says("mpicc -v"), "mpicc for Weft version 1.2.3\ncc|-v|");
}

#[test]
fn calls_that_stop_before_linking_get_only_the_include_path() {
    let prefix = Prefix::new("p");
    prefix.says("echo -c > inner.rsp; echo a.c @inner.rsp > compile.rsp");
    #[rustfmt::skip]
    let calls = [
        "-c a.c", "-E a.c", "-S a.c", "-M a.c", "-MM a.c", "-MD -c a.c", "-MMD -MF a.d -c a.c",
        "-fsyntax-only a.c", "-r a.o", "-E -", "-E -dM -xc -", "-c -xc -", "--compile a.c", "@compile.rsp",
        "a.h", "-x c-header a.inc", "-static -c a.c",
    ];
    for call in calls {
        assert_eq!(prefix.says(&format!("mpicc {call}")), format!("cc|{}-IP/include|", recorded(call)));
    }
    assert_eq!(prefix.says("mpicc -c -- -a.c"), "cc|-c|-IP/include|--|-a.c|");
}

#[test]
fn calls_that_link_get_mpi_after_the_users_paths_and_objects() {
    let prefix = Prefix::new("p");
    prefix.says("echo a.o > link.rsp");
    #[rustfmt::skip]
    let calls = [
        "a.c", "a.o -o a", "-v a.c", "--version a.c", "-MD a.c", "-shared a.o", "-x c -", "-xc -", "@link.rsp",
        "-lfoo", "a.c -o -c", "a.c -Xlinker -S", "a.c -Xlinker -E", "-### a.c", "a.c -lmpi", "-x c a.h",
        "-I/x -L/x a.c -lfoo", "a.c -o -show", "-Wl,--whole-archive,a.a",
    ];
    for call in calls {
        let expected = format!("cc|{TAG}|{}-IP/include|{LINK}", recorded(call));
        assert_eq!(prefix.says(&format!("mpicc {call}")), expected);
    }
}

#[test]
fn a_static_link_takes_the_prefixs_archive_or_is_refused() {
    let prefix = Prefix::new("p");
    prefix.assert_refuses("mpicc -static a.c", 1, "lib/libmpi.a is not installed");
    prefix.says("touch p/lib/libmpi.a");
    let expected = "cc|-static|a.c|-IP/include|-LP/lib|-lmpi|-lpthread|-ldl|-lrt|-lm|";
    assert_eq!(prefix.says("mpicc -static a.c"), expected);
}

#[test]
fn both_query_dialects_are_answered() {
    let prefix = Prefix::new("p");
    let link = "-LP/lib -Wl,-rpath,P/lib -lmpi";
    let whole = format!("gcc {TAG} -IP/include {link}");
    let answers: &[(&[&str], &str)] = &[
        (&["-show", "--show", "-showme", "--showme", "-link-info", "-link_info"], &whole),
        (&["-compile-info", "-compile_info"], "gcc -IP/include"),
        (&["-show -c"], "gcc -c -IP/include"),
        (&["-showme:compile", "--showme:compile", "-show-compile-info"], "-IP/include"),
        (&["-showme:link", "--showme:link", "-show-link-info"], link),
        (&["--showme:command", "-showme:command -showme:libs"], "gcc"),
        (&["--showme:incdirs"], "P/include"),
        (&["--showme:libdirs"], "P/lib"),
        (&["--showme:libs"], "mpi"),
        (&["--showme:version"], "Weft 1.2.3 (Language: C) weft-1.2.3-gcc12-nocuda-tcp"),
    ];
    for (queries, answer) in answers {
        for query in *queries {
            assert_eq!(prefix.says(&format!("WEFT_CC=gcc mpicc {query}")), *answer, "{query}");
        }
    }
    assert!(prefix.says("mpicc --showme:help").starts_with("Usage: mpicc"));
    prefix.assert_refuses("mpicc --showme:libs_static", 2, "-showme:help");
}

#[test]
fn each_name_has_its_language_and_abi() {
    let prefix = Prefix::new("p");
    prefix.says("ln -s p/bin/mpic++ mpiCC; ln -s ../../mpiCC p/bin/site-cxx; ln -s mpicc p/bin/mpif90.weft");
    let expected: &[(&[&str], &str, &str)] = &[
        (&["mpicxx", "mpic++", "./mpiCC", "site-cxx"], "c++|-c|a|-IP/include|", "mpi"),
        (
            &["mpifort", "mpif90", "mpif77", "mpif90.weft"],
            "gfortran-12|-fgnu-only|-c|a|-IP/include|",
            "mpifort mpi",
        ),
        (&["mpicc_abi"], "cc|-c|a|-IP/include/mpi_abi|", "mpi_abi"),
        (&["mpicxx_abi"], "c++|-c|a|-IP/include/mpi_abi|", "mpi_abi"),
    ];
    for (names, compile, libraries) in expected {
        for name in *names {
            assert_eq!(prefix.says(&format!("{name} -c a")), *compile);
            assert_eq!(prefix.says(&format!("{name} -showme:libs")), *libraries);
        }
    }
    prefix.assert_refuses("ln p/bin/mpicc p/bin/other; other", 2, "one of mpicc, mpicxx");
    prefix.assert_refuses("ln p/bin/mpicc mpicc; ./mpicc", 2, "link to it, do not copy it");
}

#[test]
fn arguments_arrive_byte_for_byte_directly_and_through_the_shown_line() {
    let prefix = Prefix::new("a b,é");
    let words = r#"'-DA="a b"' "-DB='c'" '-DC=$HOME `id` a\b' '' a.c"#;
    let expected = format!(
        r#"cc|{TAG}|-DA="a b"|-DB='c'|-DC=$HOME `id` a\b||a.c|-IP/include|-LP/lib|-Xlinker|-rpath|-Xlinker|P/lib|-lmpi|"#
    );
    assert_eq!(prefix.says(&format!("mpicc {words}")), expected);
    assert_eq!(prefix.says(&format!("mpicc -show {words} | sh")), expected);
}

#[test]
fn the_user_chooses_the_library_path_policy() {
    let prefix = Prefix::new("p");
    let old_tags = format!("cc|-Wl,--disable-new-dtags|a.o|-IP/include|{LINK}");
    assert_eq!(prefix.says("mpicc -Wl,--disable-new-dtags a.o"), old_tags);
    assert_eq!(prefix.says("WEFT_RPATH=rpath mpicc a.o"), old_tags);
    for line in ["WEFT_RPATH=none mpicc a.o", "mpicc -norpath a.o"] {
        assert_eq!(prefix.says(line), "cc|a.o|-IP/include|-LP/lib|-lmpi|");
    }
    prefix.assert_refuses("WEFT_RPATH=off mpicc a.o", 2, "use runpath, rpath or none");
    prefix.assert_refuses("mv p a:b; a:b/bin/mpicc a.o", 1, "rename the folder");
}

#[test]
fn the_user_chooses_the_compiler() {
    let prefix = Prefix::new("p");
    assert_eq!(prefix.says("WEFT_CC='echo -m64' mpicc -O2"), "-m64 -O2");
    assert_eq!(prefix.says("WEFT_CC=false mpicc -cc=echo -O2"), "-O2");
    assert_eq!(prefix.says("WEFT_CC= WEFT_CXX=false mpicc"), "cc|");
    assert_eq!(prefix.says("ln -s /bin/echo 'my cc'; WEFT_CXX='./my cc' mpicxx -O2"), "-O2");
    prefix.assert_refuses("WEFT_CC=absent mpicc a.c", 127, "compiler absent");
    prefix.assert_refuses("WEFT_CC=\"'cc\" mpicc a.c", 2, "WEFT_CC has a quote");
}

#[test]
fn mpichs_variables_choose_the_compiler_below_wefts() {
    let prefix = Prefix::new("p");
    let all = "MPICH_CC=a MPICH_CXX=b MPICH_FC=c MPICH_F77=d MPICH_F90=e";
    for (call, compiler) in [
        ("mpicc", "a"),
        ("mpicc_abi", "a"),
        ("mpic++", "b"),
        ("mpifort", "c"),
        ("mpif77", "d"),
        ("MPICH_F77= mpif77", "c"),
        ("MPICH_FC= mpif90", "e"),
        ("MPICH_CC='ccache gcc' mpicc", "ccache gcc"),
        ("WEFT_CC=f mpicc", "f"),
        ("WEFT_FC=f mpif77", "f"),
        ("mpicc -cc=g", "g"),
        ("WEFT_CC= mpicc", "printf \"%s|\" cc"),
        ("mpiacc", "printf \"%s|\" nvcc"),
    ] {
        assert_eq!(prefix.says(&format!("export {all}; {call} -showme:command")), compiler, "{call}");
    }
    prefix.assert_refuses("MPICH_CXX=absent mpicxx a.c", 127, "name another in MPICH_CXX");
}

#[test]
fn a_loop_back_into_the_wrapper_stops_at_once() {
    let prefix = Prefix::new("p");
    prefix.assert_refuses("WEFT_CC=mpicc mpicc a.c", 2, "the wrapper again; name a real compiler in WEFT_CC");
    prefix.assert_refuses("MPICH_CC=mpicxx MPICH_CXX=mpicc mpicc a.c", 2, "name a real compiler in MPICH_CC");
    prefix.says("echo 'echo >>entries; mpicc \"$@\"' > loop; echo 'WEFT_CC=\"$WEFT_CC -g\" mpicc' > growing");
    prefix.assert_refuses("WEFT_CC='sh loop' mpicc a.c", 2, "the wrapper again");
    assert_eq!(prefix.says("wc -l < entries"), "2");
    prefix.assert_refuses("WEFT_CC='sh growing' mpicc", 2, "the wrapper again");
}

#[test]
fn a_tool_may_call_a_wrapper_on_the_way_to_the_compiler() {
    let prefix = Prefix::new("p");
    prefix.says("echo 'if [ $INSIDE ]; then echo compiled; else INSIDE=1 mpicc; fi' > marks");
    prefix.says("echo 'WEFT_CC=\"sh marks\" mpicc' > replaces; echo 'unset MPICH_CC; mpicc' > unsets");
    assert_eq!(prefix.says("MPICH_CC='sh marks' mpicc"), "compiled");
    assert_eq!(prefix.says("MPICH_CC='sh replaces' mpicc"), "compiled");
    assert_eq!(prefix.says("MPICH_CC='sh unsets' mpicc"), "cc|");
    assert_eq!(prefix.says("WEFT_CC=mpicxx mpicc"), "c++|");
}

#[test]
fn a_prefix_is_named_as_it_was_reached() {
    let prefix = Prefix::new("disk/p");
    prefix.says("ln -s disk sw; ln -s disk/p a:b; mkdir -p links/bin first; touch first/mpicc");
    prefix.says("ln -s ../../sw/p/bin/mpicxx links/bin/mpiCC; ln -s ../disk/p/bin links/tools");
    let linked = format!("{}/sw/p/lib", prefix.scratch.path().canonicalize().unwrap().display());
    for call in [
        "$PWD/sw/p/bin/mpicc",
        "PATH=$PWD/first:$PWD/sw/p/bin/:$PATH mpif90",
        "links/../sw/p/./bin/mpicc",
        "cd sw/p/bin; ./mpicc",
        "links/bin/mpiCC",
    ] {
        assert_eq!(prefix.says(&format!("{call} -showme:libdirs")), linked, "{call}");
    }
    for call in ["links/tools/mpicc", "a:b/bin/mpicc", "/proc/self/cwd/sw/p/bin/mpicc"] {
        assert_eq!(prefix.says(&format!("{call} -showme:libdirs")), "P/lib", "{call}");
    }
}

#[test]
fn the_compilers_fate_is_the_wrappers() {
    let prefix = Prefix::new("p");
    assert_eq!(prefix.run("exec mpicc -cc=\"sh -c 'exit 42'\" a.c").status.code(), Some(42));
    assert_eq!(prefix.run("exec mpicc -cc=\"sh -c 'kill -9 \\$\\$'\" a.c").status.signal(), Some(9));
}

#[test]
fn another_fortran_compiler_gets_no_foreign_flag_and_a_module_failure_names_both() {
    let prefix = Prefix::new("p");
    assert_eq!(prefix.says("WEFT_FC=flang-new mpifort -showme:compile"), "-IP/include");
    assert_eq!(prefix.says("WEFT_FC=gfortran-11 mpifort -showme:compile"), "-fgnu-only -IP/include");
    prefix.says("echo '  USE :: MPI' > module.f90; echo \"include 'mpif.h'\" > header.f90");
    prefix.assert_refuses("WEFT_FC=false mpifort module.f90", 1, "gfortran-12, and this call used false");
    assert_eq!(prefix.says("WEFT_FC=true mpifort module.f90"), "");
    assert_eq!(prefix.run("WEFT_FC=false mpifort header.f90").stderr, b"");
}

const FORWARD: &str = "-forward-unknown-to-host-compiler";

#[test]
fn nvcc_gets_flags_in_its_own_syntax() {
    let prefix = Prefix::new("p");
    // The recorder stands for the host compiler too.
    let defaults = format!("{FORWARD}|-ccbin=printf");
    let link = "-LP/lib|-Xlinker|-rpath=P/lib|-lmpi|";
    let linked = format!("nvcc|-Xlinker=--enable-new-dtags|{defaults}|-Xptxas|-c|a.cu|-IP/include|{link}");
    assert_eq!(prefix.says("mpiacc -Xptxas -c a.cu"), linked);
    assert_eq!(prefix.says("mpicxx -cxx='printf %s| nvcc' -Xptxas -c a.cu"), linked);
    for mode in ["-c", "-dc", "-dlink", "-lib", "-ptx"] {
        assert_eq!(
            prefix.says(&format!("mpiacc {mode} a.cu")),
            format!("nvcc|{defaults}|{mode}|a.cu|-IP/include|")
        );
    }
    assert_eq!(prefix.says("mpiacc -arch sm_90 --version"), "nvcc|-arch|sm_90|--version|");
    assert_eq!(prefix.says("mpiacc -showme:compile"), "-IP/include");
    assert_eq!(prefix.says("mpiacc -showme:link"), "-LP/lib -Xlinker -rpath=P/lib -lmpi");
    assert_eq!(prefix.says("WEFT_NVCC=nvcc_wrapper mpiacc -showme:link"), "-LP/lib -Wl,-rpath,P/lib -lmpi");

    let own = "-ccbin clang++ -Xcompiler=-Wl\\\\,--disable-new-dtags a.o";
    let expected =
        format!("nvcc|{FORWARD}|-ccbin|clang++|-Xcompiler=-Wl\\,--disable-new-dtags|a.o|-IP/include|{link}");
    assert_eq!(prefix.says(&format!("mpiacc {own}")), expected);
    assert_eq!(prefix.says("NVCC_CCBIN=g++ mpiacc -c a.cu"), format!("nvcc|{FORWARD}|-c|a.cu|-IP/include|"));
    prefix.assert_refuses("mv p 'a$b'; 'a$b/bin/mpiacc' a.cu", 1, "to a shell; rename the folder");
}

#[test]
fn javac_gets_the_jar_after_the_class_path_that_it_would_use() {
    let prefix = Prefix::new("p");
    prefix.says("echo '-classpath \"in file\"' > options");
    for (variables, arguments, own) in [
        ("", "A.java", "."),
        ("CLASSPATH=x:$PWD/p/lib/mpi.jar:y", "A.java", "x:y"),
        ("CLASSPATH=x", "-cp y A.java", "y"),
        ("", "-cp y --class-path=z A.java", "z"),
        ("", "@options A.java", "in file"),
    ] {
        let expected = format!("javac|{}-cp|{own}:P/lib/mpi.jar|", recorded(arguments));
        assert_eq!(prefix.says(&format!("{variables} mpijavac {arguments}")), expected);
        assert_eq!(prefix.says(&format!("{variables} mpijavac {arguments} --showme | sh")), expected);
    }
    assert_eq!(prefix.says("mpijavac --showme:compile"), "-cp .:P/lib/mpi.jar");
}
