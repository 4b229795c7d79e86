use std::path::PathBuf;
use std::{env, fs, io};

use weft_api::{Abi, MPICH_RELEASE, OPEN_MPI_RELEASE, rust};

fn main() -> io::Result<()> {
    let features = env::var("CARGO_CFG_FEATURE").unwrap_or_default();
    let abi = *Abi::ALL.iter().find(|abi| abi.name() == features).unwrap_or(&Abi::Mpich);
    let names = Vec::from_iter(Abi::ALL.iter().map(|abi| format!("{:?}", abi.name())));
    println!("cargo::rustc-check-cfg=cfg(abi, values({}))", names.join(", "));
    println!("cargo::rustc-cfg=abi={:?}", abi.name());
    println!(
        "cargo::rustc-env=MPICH_RELEASE={MPICH_RELEASE}\ncargo::rustc-env=OPEN_MPI_RELEASE={OPEN_MPI_RELEASE}"
    );
    let folder = PathBuf::from(env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?);
    println!("cargo::rerun-if-changed=build.rs");
    fs::write(folder.join("constants.rs"), rust::constants_module(abi))?;
    if abi == Abi::OpenMpi {
        fs::write(folder.join("predefined_objects.rs"), rust::predefined_objects())?;
    }
    fs::write(folder.join("entry_points.rs"), rust::entry_points(abi))
}
