//! The one description of MPI: its procedures (`procedures/*.api`, see [`table`] for the notation) and each
//! ABI's constants (`abi/constants.txt`). Headers, entry points and the coverage page are generated from them.
#![forbid(unsafe_code)]

mod c;
pub mod constants;
pub mod extensions;
pub mod fortran;
pub mod java;
pub mod kinds;
pub mod kit;
mod page;
pub mod procedure;
mod raw_types;
pub mod rust;
pub mod table;

pub use page::procedures_page;

/// A binary interface that the C edge is built for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Abi {
    /// `libmpi.so.12`, shared by MPICH, Intel MPI and MVAPICH.
    Mpich,
    /// `libmpi_abi.so.1`, defined by MPI 5.0.
    Standard,
    /// `libmpi.so.40`, of Open MPI 4 and 5.
    OpenMpi,
}

impl Abi {
    pub const ALL: &[Abi] = &[Abi::Mpich, Abi::Standard, Abi::OpenMpi];

    /// Returns the name as the tables and the edge's cargo features spell it.
    pub fn name(self) -> &'static str {
        ["mpich", "standard", "open-mpi"][self as usize]
    }

    fn listed(names: &str) -> Vec<Abi> {
        let named = |name| Abi::ALL.iter().find(|abi| abi.name() == name).expect("it names an ABI");
        names.split('+').map(named).copied().collect()
    }
}

/// The releases of other MPIs that the runtime is compatible with.
pub const MPICH_RELEASE: &str = "5.0.2";
pub const OPEN_MPI_RELEASE: &str = "5.0.11";

/// Returns the words of each line of a table, without its comments.
fn rows(table: &'static str) -> impl Iterator<Item = Vec<&'static str>> {
    let lines = table.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.map(|line| line.split_whitespace().collect())
}
