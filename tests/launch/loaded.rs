//! The loaded MPI is the one that runs. The other MPI is a mock, except where a test names a real one.

use std::process::Command;

use crate::support::{Ran, Run, Scratch, WEFT, cached, checkout, install, mpich, peer, scratch};

/// A folder in which scripts have the functions of `fixtures.sh`.
struct Lab(Scratch);

impl Lab {
    /// `script` builds the programs.
    fn new(script: &str) -> Lab {
        let lab = Lab(scratch());
        lab.script(script).succeeds();
        lab
    }

    fn script(&self, script: &str) -> Command {
        let mut command = self.0.command(checkout("tests/lab/loopback-only"));
        command.args(["bash", "-c", &format!("set -eu; . \"$0\"\n{script}")]);
        command.arg(checkout("tests/launch/loaded/fixtures.sh")).env("WEFT", WEFT);
        command.env("PATH", format!("{}/bin:/usr/sbin:/usr/bin:/bin", install().prefix.display()));
        command
    }

    /// Asserts that each of two ranks prints `line`, and that mpiexec gives one notice for each of `notices`.
    #[track_caller]
    fn expect(&self, command: &str, line: &str, notices: &[&str]) -> Ran {
        let ran = self.script(&format!("mpiexec -n 2 {command}")).succeeds();
        assert_eq!(ran.stdout, format!("{line}\n{line}\n"), "{ran}");
        assert_eq!(ran.stderr.lines().count(), notices.len(), "{ran}");
        for (said, notice) in ran.stderr.lines().zip(notices) {
            assert!(said.starts_with("mpiexec: ") && said.contains(notice), "expected {notice:?} from {ran}");
        }
        ran
    }

    #[track_caller]
    fn runs_on_weft(&self, command: &str) {
        self.expect(command, "2 on Weft", &[]);
    }

    /// The mock joins no job, which draws the second notice.
    #[track_caller]
    fn stays(&self, command: &str, because: &str) {
        self.expect(command, "1 on its own", &[because, "world of one"]);
    }

    fn doctor(&self, program: &str) -> Command {
        self.script(&format!("\"$WEFT\" doctor {program}"))
    }
}

#[test]
fn a_program_with_an_rpath_runs_on_weft_however_it_is_started() {
    let lab = Lab::new("mock; user pinned own/libmpi.so.12; starter; mkdir bin; ln -s ../pinned bin/linked");
    assert_eq!(lab.script("./pinned").succeeds().stdout, "1 on its own\n");
    for command in [
        "./pinned",
        "-wdir bin ./linked",
        "sh -c 'LD_LIBRARY_PATH=own ./pinned; true'",
        "bash -c 'unset LD_LIBRARY_PATH; PATH=$PWD/bin:$PATH; env nice linked'",
        "python3 -c 'import subprocess; subprocess.run(\"./pinned\", close_fds=False, cwd=\".\")'",
        "./starter system \"test 'a b' = a\\\\ b && ./pinned\"",
    ] {
        lab.runs_on_weft(command);
    }
    for function in weft_loading::program::HOOKED.iter().filter(|name| **name != "dlopen") {
        lab.runs_on_weft(&format!("./starter {function} ./pinned"));
    }
}

#[test]
fn every_served_name_is_claimed_and_a_profiler_still_comes_first() {
    let lab = Lab::new(
        r#"mock libmpich.so.12; library own/libmpichfort.so.12 own/libmpich.so.12; library own/libmpicxx.so.12
        echo 'int puts(), PMPI_Init(); int MPI_Init() { puts("profiled"); return PMPI_Init(0, 0); }' >profiler.c
        library own/libprofiler.so profiler.c
        user pinned own/lib{profiler.so,mpicxx.so.12,mpichfort.so.12,mpich.so.12} -Wl,--allow-shlib-undefined"#,
    );
    lab.expect("sh -c './pinned | xargs'", "profiled 2 on Weft", &[]);
    let loaded = lab.script("mpiexec -genv LD_TRACE_LOADED_OBJECTS 1 ./pinned").succeeds().stdout;
    assert!(loaded.contains("own/libprofiler") && !loaded.contains("own/libmpi"), "{loaded}");
}

#[test]
fn what_is_opened_later_runs_on_weft_by_soname_or_whole_path() {
    let lab = Lab::new(
        "mock; ln -s libmpi.so.12 own/libmpi.so; user plugin.so own/libmpi.so.12
        library own/libmiddle.so own/libmpi.so.12; user deep.so own/libmiddle.so -Wl,-rpath-link,own
        starter -Wl,--enable-new-dtags,-rpath,$PWD",
    );
    // The first is found only through the caller's DT_RUNPATH.
    for plugins in ["plugin.so", "./deep.so", "own/libmpi.so ./plugin.so"] {
        lab.runs_on_weft(&format!("./starter dlopen {plugins}"));
    }
    let python = "import ctypes as c, os; mpi = c.CDLL(os.path.abspath('own/libmpi.so')); size = c.c_int()\n\
        mpi.MPI_Init(0, 0); mpi.MPI_Comm_size(0x44000000, c.byref(size)); print(size.value); mpi.MPI_Finalize()";
    lab.expect(&format!("python3 -c \"{python}\""), "2", &[]);
    // With Open MPI's ABI loaded, the bare name must not bring in a second MPI.
    let same = "import ctypes as c; print(c.CDLL('libmpi.so.40')._handle == c.CDLL('libmpi.so')._handle)";
    lab.expect(&format!("python3 -c \"{same}\""), "True", &[]);
    lab.script("mpiexec ./starter dlopen gone/libmpi.so.12").exits(1).says("gone/libmpi.so.12: cannot open");
}

#[test]
fn programs_that_use_no_mpi_are_unaffected() {
    let lab = Lab::new(
        r#"starter -static -o static 2>/dev/null; starter; cp starter setuid; chmod u+s setuid; library libuser.so
        cp "$(readelf -l starter | sed -n 's/.*interpreter: \(.*\)]/\1/p')" ld-other.so
        starter -o other-loader -Wl,--dynamic-linker="$PWD/ld-other.so""#,
    );
    for (command, state) in [
        ("./starter state", "hooked, LD_PRELOAD unset"),
        ("env ./starter state", "hooked, LD_PRELOAD unset"),
        ("-genv LD_PRELOAD ./libuser.so env ./starter state", "hooked, LD_PRELOAD ./libuser.so"),
        ("-genv WEFT_PROGRAM_MPI own ./starter state 2>/dev/null", "unhooked, LD_PRELOAD unset"),
        ("env -u PMI_FD ./starter state", "unhooked, LD_PRELOAD unset"),
        ("env ./static state", "unhooked, LD_PRELOAD unset"),
        ("env ./setuid state", "unhooked, LD_PRELOAD unset"),
        ("env ./other-loader state", "unhooked, LD_PRELOAD unset"),
        // As in a container, the variant is out of sight.
        (
            r#"unshare --mount sh -c "mount -t tmpfs none $variant; exec ./starter state""#,
            "unhooked, LD_PRELOAD unset",
        ),
    ] {
        lab.expect(command, &format!("{state}, no MPI"), &[]);
    }
    // The plainest job loads nothing more than it did.
    let plain = r#"mpicc "$sources/user.c"; mpiexec -genv LD_TRACE_LOADED_OBJECTS 1 ./a.out"#;
    assert!(!lab.script(plain).succeeds().says("libmpi.so.12").stdout.contains("preload"));
}

/// Profilers and GPU schedulers wrap it, to see the functions that a program looks up.
#[test]
fn a_preloaded_tool_may_wrap_dlsym() {
    let lab = Lab::new(
        r#"mock; starter; user pinned own/libmpi.so.12; user plugin.so own/libmpi.so.12
        library libtool.so "$sources/dlsym_wrapper.c""#,
    );
    for command in ["./starter dlopen ./plugin.so", "./starter execve ./pinned"] {
        lab.runs_on_weft(&format!("--timeout 60 -genv LD_PRELOAD ./libtool.so {command}"));
    }
}

#[test]
fn a_large_environment_reaches_a_child_whole() {
    let lab = Lab::new("");
    for count in [600, 5000] {
        let script = format!("bash -c 'export V{{1..{count}}}=x; env env | grep -c ^V.*=x$'");
        lab.expect(&script, &count.to_string(), &[]);
    }
}

#[test]
fn a_program_that_needs_what_the_variant_lacks_stays_on_its_own_mpi_as_a_whole() {
    let lab = Lab::new(
        r#"mock; starter; library own/libcudart.so.13; library own/libmpifort.so.99 own/libmpi.so.12
        echo 'int from_library() { return 0; }' >class.c; library own/libmpicxx.so.12 class.c own/libmpi.so.12
        echo '__attribute__((section(".nv_fatbin"))) const char kernels[8] = {1};' >kernels.c
        user symbol own/libmpi.so.12 '-DEXTRA=MPIX_Only_in_mock()'
        user copied own/libmpi.so.12 -DEXTRA=mock_data -Wl,--enable-new-dtags
        user class.so own/libmpi{cxx,}.so.12 '-DEXTRA=from_library()' -Wl,--enable-new-dtags
        user library own/libmpifort.so.99 own/libmpi.so.12
        user cuda own/libmpi.so.12 own/libcudart.so.13; user kernels own/libmpi.so.12 kernels.c
        user plain.so own/libmpi.so.12; user symbol.so own/libmpi.so.12 '-DEXTRA=MPIX_Only_in_mock()'"#,
    );
    for (command, lack) in [
        ("./symbol", "MPIX_Only_in_mock"),
        ("./copied", "mock_data"),
        ("sh -c './copied; true'", "mock_data"),
        ("./starter dlopen ./class.so ./plain.so", "from_library"),
        ("./library", "libmpifort.so.99"),
        ("./cuda", "CUDA"),
        ("./kernels", "CUDA"),
        ("./starter dlopen own/libcudart.so.13 ./plain.so", "CUDA"),
    ] {
        lab.stays(command, &format!("own/libmpi.so.12, because it needs {lack}, which this variant lacks"));
    }
    lab.doctor("./symbol").exits(1).says("because it needs MPIX_Only_in_mock").says("build it again");
    lab.doctor("./cuda").exits(1).says("load a variant with CUDA");

    // Once a process is on Weft, it can only be told.
    let late = "./starter dlopen ./plain.so ./symbol.so";
    lab.expect(late, "2 on Weft", &["WEFT_PROGRAM_MPI=own leaves the job"])
        .says("symbol.so needs MPIX_Only_in_mock");
    lab.expect(&format!("-genv WEFT_PROGRAM_MPI own {late}"), "1 on its own", &["world of one"]);
}

#[test]
fn the_setting_or_a_preload_leaves_a_program_on_its_own_mpi() {
    let lab =
        Lab::new("mock; user pinned own/libmpi.so.12; user loose own/libmpi.so.12 -Wl,--enable-new-dtags");
    lab.runs_on_weft("./loose");
    lab.stays("-genv WEFT_PROGRAM_MPI own ./pinned", "because WEFT_PROGRAM_MPI=own is set");
    lab.stays("-genv WEFT_PROGRAM_MPI own ./loose", "because WEFT_PROGRAM_MPI=own is set");
    lab.script("WEFT_PROGRAM_MPI=own mpiexec -envnone ./pinned").succeeds().says("1 on its own");
    lab.stays("env WEFT_PROGRAM_MPI=own ./loose", "because WEFT_PROGRAM_MPI=own is set");
    lab.stays("-genv LD_PRELOAD own/libmpi.so.12 ./loose", "because LD_PRELOAD names");
    // A program with no other MPI still finds this one.
    lab.script(r#"mpicc -norpath "$sources/user.c""#).succeeds();
    lab.runs_on_weft("-genv WEFT_PROGRAM_MPI own ./a.out");
}

#[test]
fn a_program_linked_under_the_rpath_policy_keeps_its_variant() {
    let lab = Lab::new(
        r#"mkdir -p other/{bin,lib}; cp "$variant/bin/mpicc" other/bin; ln -s "$variant"/{include,share} other
        cp -P "$variant"/lib/libmpi.so{,.12} other/lib
        for policy in rpath runpath; do WEFT_RPATH=$policy other/bin/mpicc "$sources/user.c" -o $policy; done"#,
    );
    for (policy, is_kept) in [("rpath", true), ("runpath", false)] {
        lab.runs_on_weft(&format!("./{policy}"));
        let loaded = lab.script(&format!("mpiexec env LD_TRACE_LOADED_OBJECTS=1 ./{policy}")).succeeds();
        assert_eq!(loaded.stdout.contains("other/lib/libmpi.so.12"), is_kept, "{loaded}");
    }
}

#[test]
fn a_variants_path_may_have_a_space_and_a_cuda_variant_takes_cuda_programs() {
    let lab = Lab::new(
        r#"mock; library own/libcudart.so.13; user pinned own/libmpi.so.12; user cuda own/lib{mpi.so.12,cudart.so.13}
        for copy in 'a b' 'a$b'; do
            mkdir -p "$copy"/{bin,lib}; cp "$variant/bin/mpiexec" "$copy/bin"
            cp -r "$variant"/lib/{libmpi.so.12,preload} "$copy/lib"
        done
        # This makes it a mock of a CUDA variant.
        touch 'a b/lib/preload/cuda'"#,
    );
    for command in ["./pinned", "./cuda", "sh -c 'unset LD_LIBRARY_PATH; ./pinned'"] {
        let ran = lab.script(&format!("'a b/bin/mpiexec' -n 2 {command}")).succeeds();
        assert_eq!(ran.stdout + &ran.stderr, "2 on Weft\n2 on Weft\n");
    }
    lab.script("'a$b/bin/mpiexec' ./pinned").succeeds().says("1 on its own").says("dollar sign");
}

#[test]
fn a_containers_stubs_claim_the_cxx_names_too() {
    let lab = Lab::new(
        "mock; library own/libmpicxx.so.12; library own/libmpi_cxx.so.40
        user mpich own/libmpi{cxx,}.so.12; user openmpi own/libmpi{_cxx.so.40,.so.12}",
    );
    lab.0.weft(&["export", "container", "--out", "out", "--prefix"]).arg(&install().root).succeeds();
    for (abi, own) in [("mpich", "own/libmpicxx"), ("openmpi", "own/libmpi_cxx")] {
        let stubs = format!("out/{}/lib/{abi}/*", install().listed["name"].as_str().unwrap());
        let ran =
            lab.script(&format!("LD_PRELOAD=$(echo {stubs}) LD_TRACE_LOADED_OBJECTS=1 ./{abi}")).succeeds();
        assert!(!ran.says(install().prefix.to_str().unwrap()).stdout.contains(own), "{ran}");
    }
}

#[test]
fn worlds_of_one_are_announced_once_for_the_job() {
    let lab = Lab::new(
        r#"mock libmpi.so.20 -DOPEN_MPI; user shared own/libmpi.so.20; user plugin.so own/libmpi.so.20; starter
        user static -static -DOPEN_MPI "$sources/mock_mpi.c"; user archive -DOPEN_MPI "$sources/mock_mpi.c""#,
    );
    for command in ["./shared", "./starter dlopen ./plugin.so", "./static", "env ./static", "./archive"] {
        for hosts in ["", "-launcher fork -hosts first,second"] {
            let is_linked_in = command.ends_with("static") || command.ends_with("archive");
            let first = if is_linked_in { "" } else { "unload Weft's module and " };
            let notice = format!("2 separate worlds of one; {first}start it with Open MPI's mpiexec");
            lab.expect(&format!("{hosts} {command}"), "1 on its own", &[&notice]);
        }
    }
    lab.doctor("./static").exits(1).says("has Open MPI linked into it");
    // With no way to mpiexec, the rank says it.
    lab.script("mpiexec bash -c 'exec {PMI_FD}>&-; ./shared'")
        .succeeds()
        .says("weft: ./shared runs on its own MPI");
}

#[test]
fn real_mpich_gives_way_or_is_named() {
    let mpich = mpich();
    let lab = Lab::new(&format!(
        "ln -s {}/lib own; user pinned own/libmpi.so.12; starter -static 2>/dev/null",
        mpich.display()
    ));
    lab.runs_on_weft("./pinned");
    // A static program in between hides the next from mpiexec until its MPI starts.
    let hidden = "-genv MPIR_CVAR_CH4_NETMOD ucx -genv UCX_TLS self,sm ./starter execv ./pinned";
    lab.expect(
        hidden,
        "2 on its own",
        &[&format!("runs on {}/lib/libmpi.so.12, and not on", mpich.canonicalize().unwrap().display())],
    );
}

#[test]
fn doctor_says_which_mpi_runs_a_program_and_all_that_it_misses() {
    let lab = Lab::new(
        r#"mock; user pinned own/libmpi.so.12 '-DEXTRA=MPIX_Stream_free(0)'
        user extension.so own/libmpi.so.12 '-DEXTRA=PyLong_FromLong(0)'
        echo 'V1 { *; };' >v1; echo 'V2 { *; };' >v2; echo 'int from_library() { return 0; }' >new.c
        library own/libnew.so new.c -Wl,--version-script=v2; library own/libgone.so; library own/libdeep.so
        echo '__attribute__((constructor)) void ran() { creat("ran", 0600); } int f() { return MPI_Future(); }' >middle.c
        library own/libmiddle.so -std=gnu89 -w middle.c own/libdeep.so
        user broken own/lib{mpi.so.12,new.so,gone.so,middle.so} '-DEXTRA=from_library()' -Wl,--allow-shlib-undefined
        library own/libnew.so -Wl,--version-script=v1; rm own/lib{gone,deep}.so; echo true >script"#,
    );
    let report = lab.doctor("--json ./pinned").succeeds().json();
    let library = install().prefix.canonicalize().unwrap().join("lib/libmpi.so.12");
    assert_eq!(report["program"]["library"], library.to_str().unwrap());
    assert_eq!(report["program"]["absent_extensions"], serde_json::json!(["MPIX_Stream_free"]));
    lab.doctor("./pinned")
        .succeeds()
        .says("through DT_RPATH")
        .says("MPIX_Stream_free")
        .says("WEFT_PROGRAM_MPI=own");
    lab.doctor("./extension.so").succeeds().says("extension.so runs on the MPI in");
    lab.doctor("./script").succeeds().says("is a script for /bin/sh");

    let ran = lab.doctor("--json ./broken").exits(1);
    let expected = [
        "needs libgone.so",
        "libmiddle.so needs libdeep.so",
        "version V2",
        ": from_library.",
        ": MPI_Future.",
    ];
    assert_eq!(ran.json()["findings"].as_array().unwrap().len(), expected.len(), "{ran}");
    for problem in expected {
        ran.says(problem);
    }
    assert!(!lab.0.join("ran").exists());
}

#[test]
#[ignore = "installs Open MPI, musl and a 32-bit glibc: make test-loading"]
fn real_loaders_and_tools_run_as_they_did() {
    let others = cached("other-loaders", |folder| {
        for package in ["musl", "libc6-i386"] {
            let mut download = Command::new(checkout("tests/lab/debian-package"));
            download.args(["bookworm", package]).current_dir(folder).succeeds();
        }
    });
    let lab = Lab::new(&format!(
        r#"mock; user pinned own/libmpi.so.12; others={}
        for kind in address thread; do user $kind own/libmpi.so.12 -fsanitize=$kind; starter -fsanitize=$kind -o $kind-starter; done
        user plugin.so own/libmpi.so.12
        echo 'int puts(); void exit(); __attribute__((force_align_arg_pointer)) void _start() {{ puts("ran"); exit(0); }}' >bare.c
        gcc -w -m32 -nostdlib bare.c -o old "$others/lib32/libc.so.6" \
            -Wl,--dynamic-linker="$others/lib32/ld-linux.so.2",-rpath,"$others/lib32"
        musl=$others/lib/x86_64-linux-musl/libc.so; gcc -w -nostdlib bare.c -o musl "$musl" -Wl,--dynamic-linker="$musl""#,
        others.display()
    ));
    for command in ["./old", "./musl", "sh -c ./old", "sh -c ./musl"] {
        lab.expect(command, "ran", &[]);
    }
    for command in [
        "./address",
        "env ./address",
        "./address-starter dlopen ./plugin.so",
        "setarch -R ./thread",
        "setarch -R ./thread-starter dlopen ./plugin.so",
        "valgrind -q --error-exitcode=1 ./pinned",
        "sh -c 'gdb -q -batch -ex run ./pinned | grep -x -e 2.on.* -e warning.*'",
    ] {
        lab.runs_on_weft(command);
    }
}

#[test]
#[ignore = "installs Open MPI, musl and a 32-bit glibc: make test-loading"]
fn real_open_mpi_gives_way_or_is_announced() {
    let build = format!(
        r#"OMPI_CC=gcc {}/bin/mpicc "$sources/user.c" -Wl,--disable-new-dtags"#,
        peer("openmpi").display()
    );
    let lab = Lab::new(&build);
    lab.runs_on_weft("./a.out");
    lab.runs_on_weft("env ./a.out");
    let own = "env WEFT_PROGRAM_MPI=own OMPI_MCA_pml=ob1 OMPI_MCA_btl=self ./a.out";
    let ran = lab.script(&format!("mpiexec -n 2 {own}")).succeeds();
    assert_eq!(ran.stdout, "1 on its own\n1 on its own\n");
    assert_eq!(ran.stderr.matches("2 separate worlds of one").count(), 1, "{ran}");
}
