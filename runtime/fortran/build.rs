use std::path::PathBuf;
use std::{env, fs, io};

use weft_api::fortran::{self, Family};

fn main() -> io::Result<()> {
    let family =
        if env::var_os("CARGO_FEATURE_OPEN_MPI").is_some() { Family::OpenMpi } else { Family::Mpich };
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    println!("cargo::rerun-if-changed=build.rs");
    fs::write(out.join("constants.rs"), fortran::constants_module(family))?;
    fs::write(out.join("c_declarations.rs"), fortran::c_declarations(family))?;
    fs::write(out.join("entry_points.rs"), fortran::entry_points(family))
}
