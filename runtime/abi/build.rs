use std::path::PathBuf;
use std::{env, fs, io};

use weft_api::{Abi, rust};

fn main() -> io::Result<()> {
    let abi = if env::var_os("CARGO_FEATURE_STANDARD").is_some() { Abi::Standard } else { Abi::Mpich };
    let folder = PathBuf::from(env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?);
    println!("cargo::rerun-if-changed=build.rs");
    fs::write(folder.join("constants.rs"), rust::constants_module(abi))?;
    fs::write(folder.join("entry_points.rs"), rust::entry_points(abi))
}
