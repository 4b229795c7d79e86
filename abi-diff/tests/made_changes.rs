//! A small MPI, compared with copies of itself that were changed on purpose.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use tempfile::TempDir;
use weft_abi_diff::{Abi, Error, Report, Severity, Step, compare};

const FILES: &[(&str, &str)] = &[
    ("include/mpi.h", include_str!("small_mpi/mpi.h")),
    ("include/mpif.h", include_str!("small_mpi/mpif.h")),
    ("mpi.c", include_str!("small_mpi/mpi.c")),
    ("build", "cc -shared -fPIC mpi.c -Wl,-soname,libmpi.so.12 -o lib/libmpi.so\n"),
];

type Edits<'a> = &'a [(&'a str, &'a str)];

/// Each edit replaces text wherever it stands in `FILES`.
fn prefix(edits: Edits) -> TempDir {
    let prefix = TempDir::with_prefix("small mpi é").unwrap();
    for (old, _) in edits {
        assert!(FILES.iter().any(|(_, text)| text.contains(old)), "nothing says {old}");
    }
    for folder in ["include", "lib"] {
        fs::create_dir(prefix.path().join(folder)).unwrap();
    }
    for (path, text) in FILES {
        let text = edits.iter().fold(text.to_string(), |text, (old, new)| text.replace(old, new));
        fs::write(prefix.path().join(path), text).unwrap();
    }
    assert!(Command::new("sh").args(["-e", "build"]).current_dir(&prefix).status().unwrap().success());
    prefix
}

fn abi(edits: Edits) -> Abi {
    Abi::read(prefix(edits).path(), &[]).unwrap()
}

static ORIGINAL: LazyLock<Abi> = LazyLock::new(|| abi(&[]));

fn after(edits: Edits) -> Report {
    compare(&ORIGINAL, &abi(edits))
}

#[track_caller]
fn assert_lines(report: &Report, severity: Severity, expected: &[&str]) {
    let lines: Vec<_> = report.of(severity).map(ToString::to_string).collect();
    assert_eq!(lines, expected, "\n{report}");
}

#[track_caller]
fn assert_breaks(edits: Edits, expected: &[&str]) {
    let report = after(edits);
    assert_lines(&report, Severity::Break, expected);
    assert_eq!(report.step, Step::Major);
}

#[test]
fn a_removed_function_breaks() {
    assert_breaks(&[("void MPI_Barrier(void) {}", "")], &["removed function MPI_Barrier"]);
    assert_breaks(&[("int MPI_Barrier(MPI_Comm comm);", "")], &["removed function MPI_Barrier"]);
}

#[test]
fn a_removed_or_resized_variable_breaks() {
    assert_breaks(
        &[("int *MPI_F_STATUS_IGNORE;\nint mpipriv", "int mpipriv"), ("[512]", "[1024]")],
        &[
            "removed variable MPI_F_STATUS_IGNORE",
            "changed variable vendor_environment: struct vendor_info, 512 bytes -> struct vendor_info, 1024 bytes",
        ],
    );
}

#[test]
fn a_changed_constant_breaks_however_it_is_defined() {
    assert_breaks(
        &[
            ("(-2)", "(-1)"),
            ("0x44000000", "0x84000000"),
            ("%ld", "%d"),
            ("(&vendor_environment)", "((MPI_Info)0)"),
            ("((void *)-1)", "((void *)1)"),
            ("NAME 128", "NAME 256"),
            ("FUNNELED, MPI_UNDEFINED = -32766", "FUNNELED = 200, MPI_UNDEFINED = -3"),
            ("(MPI_Fint)(comm)", "((MPI_Fint)(comm) + 1)"),
            ("SIZE=3", "SIZE=4"),
        ],
        &[
            "changed constant MPI_ANY_SOURCE: -2 -> -1",
            "changed constant MPI_COMM_WORLD: 0x44000000 -> 0x84000000",
            "changed constant MPI_FORMAT: \"%ld\" -> \"%d\"",
            "changed constant MPI_INFO_ENV: &vendor_environment -> 0",
            "changed constant MPI_IN_PLACE: -1 -> 1",
            "changed constant MPI_MAX_NAME: 127 -> 255",
            "changed constant MPI_THREAD_FUNNELED: 1 -> 200",
            "changed constant MPI_UNDEFINED: -32766 -> -3",
            "changed macro MPI_Comm_c2f: (comm) (MPI_Fint)(comm) -> (comm) ((MPI_Fint)(comm) + 1)",
            "changed Fortran constant MPI_STATUS_SIZE: 3 -> 4",
        ],
    );
}

#[test]
fn a_resized_or_reordered_status_breaks_once() {
    let before = "changed type MPI_Status: 12 bytes {int length at 0, int MPI_SOURCE at 4, int MPI_TAG at 8}";
    let resized = "16 bytes {int length at 0, int MPI_SOURCE at 4, int MPI_TAG at 8, char[2] more at 12}";
    assert_breaks(&[("int MPI_TAG;", "int MPI_TAG; char more[2];")], &[&format!("{before} -> {resized}")]);
    let reordered = "12 bytes {int length at 0, int MPI_TAG at 4, int MPI_SOURCE at 8}";
    assert_breaks(&[("SOURCE; int MPI_TAG", "TAG; int MPI_SOURCE")], &[&format!("{before} -> {reordered}")]);
}

#[test]
fn a_new_soname_breaks() {
    assert_breaks(&[("so.12", "so.13")], &["changed library libmpi: libmpi.so.12 -> libmpi.so.13"]);
}

#[test]
fn a_changed_prototype_or_handle_breaks() {
    assert_breaks(
        &[
            ("(MPI_Comm comm)", "(MPI_Comm comm, int flags)"),
            ("typedef long MPI_Aint", "typedef int MPI_Aint"),
        ],
        &[
            "changed type MPI_Aint: long int -> int",
            "changed function MPI_Barrier: int (MPI_Comm) -> int (MPI_Comm, int)",
        ],
    );
}

#[test]
fn fortran_forms_break() {
    assert_breaks(
        &[
            ("void mpi_recv_f08ts_(void) {}", ""),
            ("void mpi_recv_(void) {}", ""),
            ("_[1]", "_[2]"),
            ("void MPI_Recv_f08(void) {}", ""),
        ],
        &[
            "removed Fortran symbol MPI_Recv_f08",
            "removed Fortran symbol mpi_recv_",
            "removed Fortran symbol mpi_recv_f08ts_",
            "changed Fortran symbol mpipriv1_: 4 bytes -> 8 bytes",
        ],
    );
}

#[test]
fn a_symbol_may_move_only_to_a_library_that_is_still_loaded() {
    let second =
        "echo 'void MPI_Barrier(void) {}' | cc -shared -xc - -o lib/libmpi_core.so; cc -shared -fPIC";
    let moved = [("void MPI_Barrier(void) {}", ""), ("cc -shared -fPIC", second)];
    assert_breaks(&moved, &["changed function MPI_Barrier: libmpi.so.12 -> libmpi_core.so"]);
    let report = after(&[moved[0], moved[1], (" mpi.c", " mpi.c -Llib -Wl,--no-as-needed -lmpi_core")]);
    assert_lines(&report, Severity::Addition, &["added library libmpi_core.so"]);
    assert_eq!(report.step, Step::Minor);
}

#[test]
fn a_symbol_version_may_come_but_not_go() {
    let versioned = abi(&[("-fPIC", "-fPIC -Wl,--default-symver")]);
    assert_eq!(compare(&ORIGINAL, &versioned).changes, []);
    assert!(compare(&versioned, &ORIGINAL).of(Severity::Break).any(|change| change.name == "MPI_Recv"));
}

#[test]
fn the_standard_abi_is_compared_apart() {
    let standard = |value: &str| {
        let build = format!(
            "sed 's/(-2)/{value}/' include/mpi.h > include/mpi_abi.h\n\
             cc -shared -fPIC mpi.c -o lib/libmpi_abi.so.1; cc -shared"
        );
        abi(&[("cc -shared", &build)])
    };
    let (old, new) = (standard("-1"), standard("-7"));
    let changed = "changed constant MPI_ANY_SOURCE: -1 -> -7 (standard ABI)";
    assert_lines(&compare(&old, &new), Severity::Break, &[changed]);
    assert_lines(
        &compare(&old, &ORIGINAL),
        Severity::Break,
        &["removed library libmpi_abi.so.1 (standard ABI)"],
    );
}

#[test]
fn additions_need_a_minor_step() {
    let report =
        after(&[("int vendor_duplicate(void);", "int vendor_duplicate(void), MPI_Undeclared(int);")]);
    assert_lines(&report, Severity::Addition, &["added function MPI_Undeclared"]);
    assert_eq!(report.step, Step::Minor);
}

#[test]
fn leaked_symbols_versions_and_respellings_are_harmless() {
    let report = after(&[
        ("void leaked_helper(void) {}\nvoid MPI_Undeclared(void) {}\nvoid buffer(void) {}", ""),
        ("\"1.0\"", "\"1.1\""),
        ("VERSION 4", "VERSION 5"),
        ("void *buffer, int64_t", "void const *buffer, long long"),
        ("int length", "int bytes"),
        ("c2f(comm) (MPI_Fint)(comm)", "c2f(handle) ((MPI_Fint) (handle))"),
    ]);
    let names: Vec<_> = report.of(Severity::Harmless).map(|change| &*change.name).collect();
    let declared = ["MPI_Status", "MPI_VERSION", "VENDOR_VERSION", "MPI_Comm_c2f", "MPI_Recv"];
    assert_eq!(names, [&declared[..], &["MPI_Undeclared", "buffer", "leaked_helper"]].concat(), "{report}");
    assert_eq!(report.step, Step::Patch);
}

#[test]
fn declarations_that_only_moved_or_changed_form_are_not_reported() {
    let report = after(&[
        ("typedef long MPI_Aint;", ""),
        ("#endif", "typedef long MPI_Aint;\r\n\r\n#endif"),
        ("#define MPI_ANY_SOURCE (-2)", "enum { MPI_ANY_SOURCE = 3 - 5 };"),
        ("#define MPI_Fint int", "typedef int MPI_Fint;"),
        ("extern MPI_Fint", "extern int"),
        ("vendor_status", "other_tag"),
        ("128-1", "127"),
        ("(MPI_Info)NULL", "(MPI_Info)0"),
    ]);
    assert_eq!(report.changes, []);
}

#[test]
fn clang_reads_the_same_interface_as_gcc() {
    let prefix = prefix(&[]);
    let [gcc, clang] = ["gcc", "clang"].map(|cc| Abi::read(prefix.path(), &[cc.into()]).unwrap());
    let report = compare(&gcc, &clang);
    assert_eq!(report.step, Step::Patch, "{report}");
}

#[test]
fn what_cannot_be_compared_is_an_error_and_never_a_pass() {
    let error = |prefix: &Path, cc: &[String]| Abi::read(prefix, cc).err().unwrap();
    assert!(matches!(error(TempDir::new().unwrap().path(), &[]), Error::NotAPrefix { .. }));
    assert!(matches!(error(prefix(&[("typedef long", "typedef wrong")]).path(), &[]), Error::Header { .. }));
    let prefix = prefix(&[]);
    assert!(matches!(error(prefix.path(), &["absent".into()]), Error::NoCompiler { .. }));
    fs::write(prefix.path().join("lib/libmpi.so.12"), "truncated").unwrap();
    assert!(matches!(error(prefix.path(), &[]), Error::Library { .. }));
}
