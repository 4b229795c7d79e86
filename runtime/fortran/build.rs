use std::path::PathBuf;
use std::{env, fs, io};

use weft_api::{Abi, fortran, rust};

fn main() -> io::Result<()> {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    println!("cargo::rerun-if-changed=build.rs");
    fs::write(out.join("constants.rs"), rust::constants_module(Abi::Mpich))?;
    fs::write(out.join("entry_points.rs"), fortran::entry_points())
}
