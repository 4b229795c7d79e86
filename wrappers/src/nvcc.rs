//! NVIDIA's driver, whose options are not GCC's.

use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use crate::config::Config;
use crate::error::Error;

/// nvcc's options whose value is the next word, beside those that it shares with GCC. An options file is left out, so
/// that it counts as an input.
#[rustfmt::skip]
pub const TAKES_VALUE: &[&str] = &[
    "-arch", "-code", "-gencode", "-ccbin", "-rdc", "-std", "-O", "-m", "-t", "-odir", "-cudart", "-Werror",
    "-maxrregcount", "-default-stream", "-keep-dir", "-run-args", "-Xptxas", "-Xnvlink", "-Xarchive", "-Xcudafe",
    "--gpu-architecture", "--gpu-code", "--generate-code", "--compiler-bindir", "--relocatable-device-code",
    "--std", "--optimize", "--machine", "--threads", "--output-file", "--output-directory", "--cudart", "--Werror",
    "--maxrregcount", "--default-stream", "--keep-dir", "--run-args", "--compiler-options", "--linker-options",
    "--ptxas-options", "--nvlink-options", "--archive-options", "--include-path", "--library-path",
];

/// nvcc's own options that stop it before it links.
#[rustfmt::skip]
pub const STOPS_BEFORE_LINKING: &[&str] = &[
    "-dc", "-dw", "-dlink", "-lib", "-cuda", "-cubin", "-fatbin", "-ptx", "-optix-ir", "-ltoir",
    "--device-c", "--device-w", "--device-link", "--lib", "--cuda", "--cubin", "--fatbin", "--ptx", "--optix-ir",
    "--ltoir", "--generate-dependencies", "--generate-nonsystem-dependencies", "--relocatable-link",
];

/// What makes nvcc take a host compiler's flags, and use the variant's unless the user has chosen one.
pub fn defaults<'a>(config: &Config, mut given: impl Iterator<Item = &'a OsString>) -> Vec<OsString> {
    let names_host = |word: &[u8]| word.starts_with(b"-ccbin") || word.starts_with(b"--compiler-bindir");
    let is_chosen = given.any(|word| names_host(word.as_bytes()))
        || env::var_os("NVCC_CCBIN").is_some_and(|chosen| !chosen.is_empty());
    let host = config.cxx.first().filter(|_| !is_chosen).map(|cxx| format!("-ccbin={cxx}").into());
    ["-forward-unknown-to-host-compiler".into()].into_iter().chain(host).collect()
}

/// Joins an option and a path for nvcc. nvcc splits a value at commas and pastes it into a shell command. Double quotes
/// get a path through both.
pub fn with_path(option: &str, path: &Path) -> Result<OsString, Error> {
    let bytes = path.as_os_str().as_bytes();
    if bytes.iter().any(|byte| b"\"$`\\".contains(byte)) {
        return Err(Error::UnfitForNvcc(path.into()));
    }
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"_-+/.@%".contains(byte);
    let quote: &[u8] = if bytes.iter().all(is_plain) { b"" } else { b"\"" };
    Ok(OsString::from_vec([option.as_bytes(), quote, bytes, quote].concat()))
}
