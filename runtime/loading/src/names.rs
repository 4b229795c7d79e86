//! What libraries' names say about them.

use crate::files::file_name;

/// The libraries of the MPIs that a variant stands in for, and of those that it cannot.
const MPI: [&str; 17] = [
    "libmpi",
    "libmpifort",
    "libmpicxx",
    "libmpich",
    "libmpichfort",
    "libmpichcxx",
    "libmpichf90",
    "libmpi_abi",
    "libmpi_cxx",
    "libmpi_mpifh",
    "libmpi_usempi",
    "libmpi_usempi_ignore_tkr",
    "libmpi_usempif08",
    "libmpi_cray",
    "libmpi_gnu",
    "libmpi_intel",
    "libmpi_ibm",
];
/// The libraries that neither open plugins nor start programs for the program.
const INERT: [&str; 9] =
    ["libm", "libmvec", "libdl", "libpthread", "librt", "libutil", "libgcc_s", "libstdc++", "libquadmath"];

/// What a program drives its GPUs with.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Gpu {
    Cuda,
    Rocm,
    LevelZero,
}

/// The file's name up to `.so`.
fn stem(path: &[u8]) -> &str {
    let name = str::from_utf8(file_name(path)).unwrap_or_default();
    name.split_once(".so").map_or("", |(stem, _)| stem)
}

/// Whether this is the name of an MPI's own library, unlike `libmpfr`, or one built on MPI such as `libmpi_hdf5`.
pub fn is_mpi(path: &[u8]) -> bool {
    MPI.contains(&stem(path))
}

pub(crate) fn is_inert(path: &[u8]) -> bool {
    INERT.contains(&stem(path)) || is_libc(path)
}

/// Whether this is libc or its loader, which every process has.
pub(crate) fn is_libc(path: &[u8]) -> bool {
    stem(path) == "libc" || is_glibc_loader(path)
}

pub(crate) fn is_glibc_loader(path: &[u8]) -> bool {
    stem(path).starts_with("ld-linux")
}

/// Whether this is AddressSanitizer's library, which ends a process in which another comes before it.
pub(crate) fn must_come_first(path: &[u8]) -> bool {
    stem(path) == "libasan" || stem(path).starts_with("libclang_rt.asan")
}

pub(crate) fn gpu(path: &[u8]) -> Option<Gpu> {
    // A wheel's copy of a library has a hash after its name.
    match stem(path).split('-').next()? {
        "libcuda" | "libcudart" => Some(Gpu::Cuda),
        "libamdhip64" => Some(Gpu::Rocm),
        "libze_loader" => Some(Gpu::LevelZero),
        _ => None,
    }
}
