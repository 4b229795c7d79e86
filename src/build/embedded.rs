//! What build.rs compiled.

macro_rules! part {
    ($name:literal) => {
        include_bytes!(concat!(env!("OUT_DIR"), "/", $name))
    };
}

pub static MPI: &[u8] = part!("mpi.a");
pub static MPI_ABI: &[u8] = part!("mpi_abi.a");
pub static OPEN_MPI: &[u8] = part!("open_mpi.a");
pub static FORTRAN: &[u8] = part!("fortran.a");
pub static PRELOAD: &[u8] = part!("preload.a");
pub static OPEN_MPI_FORTRAN: &[u8] = part!("open_mpi_fortran.a");
pub static WRAPPER: &[u8] = part!("wrapper");
pub static MPIEXEC: &[u8] = part!("mpiexec");
/// The path and text of each source of the Java bindings.
pub static JAVA: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/java.rs"));
/// The name and bytes of each file of the stand-in for the oldest glibc.
pub static GLIBC: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/glibc.rs"));
