//! Has the C compiler compare each declaration with `pmix.h`.

use std::io::Write;
use std::mem::offset_of;
use std::process::{Command, Stdio};

use super::*;

fn size_of_member<S, M>(_: fn(&S) -> &M) -> usize {
    size_of::<M>()
}

macro_rules! layout {
    ($ours:ty = $theirs:literal { $($($field:ident).+ = $member:literal),* }) => {
        [
            format!("sizeof({}) == {}", $theirs, size_of::<$ours>()),
            format!("_Alignof({}) == {}", $theirs, align_of::<$ours>()),
            $(
                format!("offsetof({}, {}) == {}", $theirs, $member, offset_of!($ours, $($field).+)),
                // SAFETY: the closure is never called.
                format!("sizeof((({} *)0)->{}) == {}", $theirs, $member, size_of_member(|it: &$ours| unsafe { &it.$($field).+ })),
            )*
        ]
    };
}

fn in_c(rust: &str) -> String {
    if let Some(target) = rust.strip_prefix("*mut ") {
        return format!("{} *", in_c(target));
    }
    if let Some(target) = rust.strip_prefix("*const ") {
        return format!("{} const *", in_c(target));
    }
    let names = [
        ("Process", "pmix_proc_t"),
        ("Info", "pmix_info_t"),
        ("Value", "pmix_value_t"),
        ("usize", "size_t"),
        ("u8", "uint8_t"),
        ("c_int", "int"),
        ("c_char", "char"),
        ("c_void", "void"),
        ("OnFence", "pmix_op_cbfunc_t"),
        ("OnValue", "pmix_value_cbfunc_t"),
    ];
    names.iter().find(|(ours, _)| *ours == rust).unwrap_or_else(|| panic!("no C type for {rust}")).1.into()
}

#[allow(unused_unsafe, reason = "only some members are in a union")]
fn claims() -> Vec<String> {
    let mut claims = Vec::new();
    claims.extend(layout!(Process = "pmix_proc_t" { namespace = "nspace", rank = "rank" }));
    claims.extend(layout!(Info = "pmix_info_t" { key = "key", flags = "flags", value = "value" }));
    claims.extend(layout!(Bytes = "pmix_byte_object_t" { start = "bytes", length = "size" }));
    claims.extend(layout!(Value = "pmix_value_t" {
        kind = "type", data = "data", data.flag = "data.flag", data.number = "data.uint32", data.bytes = "data.bo",
        data.string = "data.string"
    }));
    let numbers: [(&str, i64); 11] = [
        ("PMIX_SUCCESS", 0),
        ("PMIX_RANK_WILDCARD", WHOLE_JOB.into()),
        ("PMIX_GLOBAL", SCOPE_GLOBAL.into()),
        ("PMIX_ERR_NOT_SUPPORTED", NOT_SUPPORTED.into()),
        ("PMIX_ERR_NOT_IMPLEMENTED", NOT_IMPLEMENTED.into()),
        ("PMIX_ERR_NOT_FOUND", NOT_FOUND.into()),
        ("PMIX_OPERATION_SUCCEEDED", OPERATION_SUCCEEDED.into()),
        ("PMIX_BOOL", TYPE_BOOL.into()),
        ("PMIX_STRING", TYPE_STRING.into()),
        ("PMIX_UINT32", TYPE_UINT32.into()),
        ("PMIX_BYTE_OBJECT", TYPE_BYTES.into()),
    ];
    claims.extend(numbers.map(|(name, value)| format!("{name} == {value}")));
    let keys = [
        ("PMIX_JOB_SIZE", JOB_SIZE),
        ("PMIX_UNIV_SIZE", UNIVERSE_SIZE),
        ("PMIX_NODEID", NODE_ID),
        ("PMIX_HOSTNAME", HOST_NAME),
        ("PMIX_APPNUM", APP_NUMBER),
        ("PMIX_IMMEDIATE", IMMEDIATE),
        ("PMIX_GET_REFRESH_CACHE", REFRESH_CACHE),
        ("PMIX_COLLECT_DATA", COLLECT_DATA),
    ];
    claims.extend(keys.map(|(name, key)| format!("!__builtin_strcmp({name}, {key:?})")));
    for (name, result, parameters) in SIGNATURES {
        let parameters = Vec::from_iter(parameters.iter().map(|it| in_c(it))).join(", ");
        let parameters = if parameters.is_empty() { "void" } else { &parameters };
        let result = in_c(result);
        claims.push(format!("__builtin_types_compatible_p(__typeof__({name}), {result} ({parameters}))"));
    }
    claims
}

#[test]
fn every_structure_constant_and_function_agrees_with_the_header() {
    let flags = Command::new("pkgconf").args(["--cflags", "pmix"]).output().unwrap();
    assert!(flags.status.success(), "this test needs libpmix-dev");
    let mut compiler = Command::new("cc");
    compiler.args(String::from_utf8(flags.stdout).unwrap().split_whitespace());
    compiler.args(["-fsyntax-only", "-include", "stddef.h", "-include", "pmix.h", "-xc", "-"]);
    let mut compiler = compiler.stdin(Stdio::piped()).spawn().unwrap();
    for claim in claims() {
        writeln!(compiler.stdin.as_ref().unwrap(), "_Static_assert({claim}, {claim:?});").unwrap();
    }
    assert!(compiler.wait().unwrap().success(), "the compiler says why above");
}
