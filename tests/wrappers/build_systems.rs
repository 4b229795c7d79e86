//! CMake, Meson, autotools, f2py and pkg-config, building C, C++ and Fortran programs and libraries that then run.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use super::{assert_loads_from, assert_sums, project};
use crate::support::{Run, Scratch, cached, install, peer, scratch};

const FOLDERS: [&str; 2] = ["plain", "my mpi"];

/// A copy of the variant, which must not refer to the place that it came from.
fn moved_prefix(scratch: &Scratch, folder: &str) -> PathBuf {
    scratch.command("cp").arg("-a").arg(&install().prefix).arg(folder).succeeds();
    scratch.join(folder).canonicalize().unwrap()
}

pub fn with_wrappers(mut command: Command, prefix: &Path) -> Command {
    command.env("PATH", format!("{}/bin:/usr/bin:/bin", prefix.display()));
    command
}

fn with_pkg_config(mut command: Command, prefix: &Path) -> Command {
    command.env("PKG_CONFIG_PATH", prefix.join("lib/pkgconfig"));
    command
}

#[track_caller]
fn assert_all_run(scratch: &Scratch, prefix: &Path) {
    for name in ["sum-c", "sum-cpp", "sum-f90"] {
        let program = scratch.join("build").join(name);
        assert_loads_from(prefix, &program);
        assert_sums(prefix, &program);
    }
}

/// Each shared library holds a whole program, `main` included, and must bring MPI with it.
#[track_caller]
fn assert_libraries_run(scratch: &Scratch, prefix: &Path) {
    for suffix in ["c", "cpp", "f90"] {
        let mut cc = scratch.command("cc");
        cc.args(["-Lbuild", &format!("-lshared-{suffix}")])
            .arg(format!("-Wl,-rpath,{}", scratch.join("build").display()))
            .succeeds();
        assert_loads_from(prefix, &scratch.join("a.out"));
        assert_sums(prefix, &scratch.join("a.out"));
    }
}

#[test]
fn cmake_finds_the_wrappers() {
    for folder in FOLDERS {
        let scratch = scratch();
        let prefix = moved_prefix(&scratch, folder);
        let mut cmake = with_wrappers(scratch.command("cmake"), &prefix);
        cmake.args(["-B", "build", "-S"]).arg(project("")).succeeds();
        scratch.command("cmake").args(["--build", "build"]).succeeds();
        assert_all_run(&scratch, &prefix);
        assert_libraries_run(&scratch, &prefix);
    }
}

#[test]
fn cmake_needs_only_the_pkg_config_files() {
    for folder in FOLDERS {
        let scratch = scratch();
        let prefix = moved_prefix(&scratch, folder);
        fs::rename(prefix.join("bin"), scratch.join("hidden")).unwrap();
        // So that it does not find the wrappers of an MPI that this machine may have.
        let no_search = ["-DMPI_SKIP_COMPILER_WRAPPER=ON", "-B", "build", "-S"];
        let mut cmake = with_pkg_config(scratch.command("cmake"), &prefix);
        cmake.args(no_search).arg(project("")).succeeds();
        scratch.command("cmake").args(["--build", "build"]).succeeds();
        fs::rename(scratch.join("hidden"), prefix.join("bin")).unwrap();
        assert_all_run(&scratch, &prefix);
        assert_libraries_run(&scratch, &prefix);
    }
}

#[test]
fn meson_finds_the_wrappers() {
    for folder in FOLDERS {
        let scratch = scratch();
        let prefix = moved_prefix(&scratch, folder);
        let mut meson = with_wrappers(scratch.command("meson"), &prefix);
        let setup = meson.args(["setup", "-Dmethod=config-tool", "build"]).arg(project("")).succeeds();
        setup.says(&format!("MPI for fortran found: YES {}", install().listed["version"].as_str().unwrap()));
        scratch.command("ninja").args(["-C", "build"]).succeeds();
        assert_all_run(&scratch, &prefix);
        assert_libraries_run(&scratch, &prefix);
    }
}

#[test]
fn meson_prefers_weft_to_the_systems_open_mpi() {
    for folder in FOLDERS {
        let scratch = scratch();
        let prefix = moved_prefix(&scratch, folder);
        for name in ["ompi-c", "ompi-cxx", "ompi-fort"] {
            scratch.write(format!("system/{name}.pc"), "Name: Open MPI\nDescription: MPI\nVersion: 4.1.4\n");
        }
        let mut meson = with_pkg_config(with_wrappers(scratch.command("meson"), &prefix), &prefix);
        meson.env("PKG_CONFIG_LIBDIR", scratch.join("system"));
        meson.args(["setup", "build"]).arg(project("")).succeeds();
        scratch.command("ninja").args(["-C", "build"]).succeeds();
        assert_all_run(&scratch, &prefix);
    }
}

#[test]
fn meson_links_each_pkg_config_name_past_the_systems_own_mpi() {
    let scratch = scratch();
    let prefix = moved_prefix(&scratch, "my mpi");
    // The compiler puts these folders ahead of any that only the linker is told of, as it does the system's.
    for library in ["libmpi.so", "libmpifort.so"] {
        scratch.write(format!("system/{library}"), "another MPI's library");
    }
    let meson = || {
        let mut meson = with_pkg_config(scratch.command("meson"), &prefix);
        meson.env("LIBRARY_PATH", scratch.join("system"));
        meson
    };
    let mut setup = meson();
    setup.args(["setup", "-Dmethod=by-name", "--prefix"]).arg(scratch.join("build"));
    setup.arg("objects").arg(project("")).succeeds();
    meson().args(["install", "-C", "objects"]).succeeds();
    assert_all_run(&scratch, &prefix);
    assert_libraries_run(&scratch, &prefix);
    let packages = fs::read_dir(prefix.join("lib/pkgconfig")).unwrap().map(|file| file.unwrap().path());
    for package in packages {
        let program = scratch.join("objects").join(package.file_stem().unwrap());
        assert_loads_from(&prefix, &program);
        assert_sums(&prefix, &program);
    }
}

/// libtool cannot take a path with a space.
fn build_with_autotools(options: &[&str]) {
    let (scratch, prefix) = (scratch(), &install().prefix);
    scratch.command("cp").arg("-r").arg(project(".")).arg(".").succeeds();
    let script =
        r#"autoreconf -i; ./configure --bindir="$PWD/build" --libdir="$PWD/build" "$@"; make install"#;
    let mut shell = with_pkg_config(with_wrappers(scratch.command("sh"), prefix), prefix);
    let built = shell.args(["-ec", script, "sh"]).args(options).run_within(Duration::from_secs(300));
    assert!(built.status.success(), "{built}");
    assert_all_run(&scratch, prefix);
    assert_libraries_run(&scratch, prefix);
}

#[test]
fn autotools_builds_with_the_wrappers() {
    build_with_autotools(&["CC=mpicc", "CXX=mpicxx", "FC=mpifort"]);
}

#[test]
#[ignore = "slow: make test-stacks"]
fn autotools_builds_with_pkg_config() {
    build_with_autotools(&["--with-pkg-config"]);
}

#[test]
#[ignore = "installs NumPy: make test-stacks"]
fn f2py_builds_a_module_with_pkg_config() {
    // f2py needs a newer Meson than Debian's.
    let tools = cached("numpy-2.4.6-meson-1.13.1", |folder| {
        Command::new("python3").args(["-m", "venv"]).arg(folder).succeeds();
        Command::new(folder.join("bin/pip")).args(["install", "numpy==2.4.6", "meson==1.13.1"]).succeeds();
    })
    .join("bin");
    let (python, prefix) = (tools.join("python"), &install().prefix);
    let source = fs::read_to_string(project("sum.f90")).unwrap().replace("program", "subroutine");
    for compiler in ["mpifort", "gfortran"] {
        let scratch = scratch();
        scratch.write("sum.f90", &source);
        let mut f2py = with_pkg_config(scratch.command(&python), prefix);
        f2py.env("PATH", format!("{}:{}/bin:/usr/bin:/bin", tools.display(), prefix.display()));
        f2py.env("FC", compiler).args([
            "-m",
            "numpy.f2py",
            "--backend",
            "meson",
            "-c",
            "sum.f90",
            "-m",
            "ranks",
        ]);
        f2py.args(["--dep", "mpi-fort"]).succeeds();
        let call = ["-c", "import ranks; ranks.sum_of_ranks()"];
        scratch.command(&python).args(call).succeeds().says("sum 1");
        let mut mpiexec = scratch.command(prefix.join("bin/mpiexec"));
        mpiexec.args(["-n", "3"]).arg(&python).args(call).succeeds().says("sum 6");
    }
}

#[test]
fn pkg_config_flags_build_in_a_makefile() {
    let makefile = "\
        build/sum-c: sum.c; gcc $< -o $@ $(shell pkg-config --cflags --libs mpi-c)\n\
        build/sum-cpp: sum.cpp; g++ $< -o $@ $(shell pkg-config --cflags --libs mpi-cxx)\n\
        build/sum-f90: sum.f90; gfortran $< -o $@ $(shell pkg-config --cflags --libs mpi-fort)\n\
        build/sum-abi: sum.c; gcc $< -o $@ $(shell pkg-config --cflags --libs mpi-abi)\n\
        all: build/sum-c build/sum-cpp build/sum-f90 build/sum-abi\n";
    for folder in FOLDERS {
        let scratch = scratch();
        let prefix = moved_prefix(&scratch, folder);
        scratch.command("cp").arg("-r").arg(project(".")).arg(".").succeeds();
        scratch.write("build/Makefile", makefile);
        with_pkg_config(scratch.command("make"), &prefix).args(["-f", "build/Makefile", "all"]).succeeds();
        assert_all_run(&scratch, &prefix);
        assert_sums(&prefix, &scratch.join("build/sum-abi"));
    }
}

#[test]
#[ignore = "installs Open MPI and builds rsmpi: make test-stacks"]
fn rsmpi_cmake_and_meson_link_only_weft_beside_a_second_mpi() {
    let (other, crates) = (peer("openmpi"), scratch());
    let manifest = "[package]\nname = 'sum'\nedition = '2024'\n\
                    [dependencies]\nmpi = { version = '=0.8.1', default-features = false }";
    crates.write("Cargo.toml", manifest);
    crates.write("src/main.rs", fs::read(project("sum.rs")).unwrap());
    for folder in FOLDERS {
        let scratch = scratch();
        let prefix = moved_prefix(&scratch, folder);
        let path = format!("{}/bin:/usr/bin:/bin:{}/bin", prefix.display(), other.display());
        let beside_other = |mut command: Command| {
            command.env("PATH", &path).env("LIBRARY_PATH", other.join("lib"));
            command.env("PKG_CONFIG_LIBDIR", other.join("lib/pkgconfig"));
            with_pkg_config(command, &prefix)
        };
        for (tool, arguments) in
            [("cmake", &["-GNinja", "-B", "build", "-S"][..]), ("meson", &["setup", "build"])]
        {
            beside_other(scratch.command(tool)).args(arguments).arg(project("")).succeeds();
            beside_other(scratch.command("ninja")).args(["-C", "build"]).succeeds();
            assert_all_run(&scratch, &prefix);
            fs::remove_dir_all(scratch.join("build")).unwrap();
        }

        let mut cargo = beside_other(Command::new(env!("CARGO")));
        cargo.env("RUSTC", Path::new(env!("CARGO")).with_file_name("rustc"));
        cargo.env("MPICC", prefix.join("bin/mpicc")).args(["build", "--target-dir", "target"]);
        let built = cargo.current_dir(crates.path()).run_within(Duration::from_secs(900));
        assert!(built.status.success(), "{built}");
        // Its probe drops the RUNPATH, so the program needs the module or `mpiexec`.
        let program = crates.join("target/debug/sum");
        let listed =
            scratch.command(prefix.join("bin/mpiexec")).args(["-n", "1", "ldd"]).arg(&program).succeeds();
        assert_eq!(listed.stdout.matches("\tlibmpi").count(), 1, "{listed}");
        listed.says(&format!("=> {}/lib/libmpi.so.12", prefix.display()));
        assert_sums(&prefix, &program);
    }
}
