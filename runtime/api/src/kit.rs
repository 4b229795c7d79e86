//! What the toolchain needs, beside the runtime's archives, to install a variant.

use crate::table::procedures;
use crate::{Abi, c, fortran};

/// The transports between hosts that the runtime has. Shared memory is in every variant.
pub const NETWORK_TRANSPORTS: &[&str] = &["tcp", "verbs", "ofi"];

/// Symbols of the MPICH ABI that are not procedures.
const MPICH_EXTRAS: &[&str] = &[
    "MPI_UNWEIGHTED",
    "MPI_WEIGHTS_EMPTY",
    "MPI_F_STATUS_IGNORE",
    "MPI_F_STATUSES_IGNORE",
    "MPI_F08_STATUS_IGNORE",
    "MPI_F08_STATUSES_IGNORE",
    "MPI_T_PVAR_ALL_HANDLES",
    "MPIR_Dup_fn",
    // For `libmpifort` alone.
    "weft_fortran_create_keyval",
    "weft_fortran_set_attr",
    "weft_fortran_get_attr",
    "weft_fortran_watch",
    "weft_fortran_refuse_section",
];

#[derive(Debug, Clone)]
pub struct File {
    pub path: &'static str,
    pub text: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Library {
    Mpi,
    MpiAbi,
    /// It links to `Mpi`.
    Fortran,
}

impl Library {
    pub fn soname(self) -> &'static str {
        match self {
            Library::Mpi => "libmpi.so.12",
            Library::MpiAbi => "libmpi_abi.so.1",
            Library::Fortran => "libmpifort.so.12",
        }
    }

    /// The symbol that draws the entry points out of the archive.
    pub fn anchor(self) -> &'static str {
        if self == Library::Fortran { "pmpi_init_" } else { "PMPI_Init" }
    }

    pub fn exports(self) -> Vec<String> {
        let (abi, extras) = match self {
            Library::Mpi => (Abi::Mpich, MPICH_EXTRAS),
            Library::MpiAbi => (Abi::Standard, &[][..]),
            Library::Fortran => return fortran::exports(),
        };
        let procedures = procedures();
        let functions =
            procedures.iter().filter(|procedure| procedure.is_in(abi)).flat_map(|p| p.functions());
        let twins = functions.flat_map(|function| [function.name(), format!("P{}", function.name())]);
        twins.chain(extras.iter().map(ToString::to_string)).collect()
    }

    /// It names no version, as MPICH's libraries do not.
    pub fn version_script(self) -> String {
        format!("{{\nglobal:\n    {};\nlocal:\n    *;\n}};\n", self.exports().join(";\n    "))
    }
}

/// Paths are relative to the variant's prefix.
pub fn headers() -> Vec<File> {
    vec![
        File { path: "include/mpi.h", text: c::header(Abi::Mpich) },
        File { path: "include/mpi_abi/mpi.h", text: c::header(Abi::Standard) },
        File { path: "include/mpif.h", text: fortran::header() },
    ]
}

/// The modules, in the order to compile them, once for each compiler. Their objects join `Library::Fortran`
/// and need no Fortran run-time library.
pub fn fortran_sources() -> Vec<File> {
    vec![
        File { path: "mpi_constants.f90", text: fortran::shared_module() },
        File { path: "mpi.f90", text: fortran::mpi_module() },
        File { path: "mpi_f08.F90", text: fortran::f08_module() },
    ]
}

/// The C file that makes a variant what it is. The linker drops the transports that it does not name.
pub fn variant_source(variant_name: &str, network_transports: &[&str]) -> String {
    let name: String = variant_name.bytes().map(|byte| format!("{byte}, ")).collect();
    let each =
        |render: fn(&str) -> String| network_transports.iter().map(|name| render(name)).collect::<String>();
    let declarations = each(|name| format!("extern const char weft_transport_{name}[];\n"));
    let list = each(|name| format!("weft_transport_{name}, "));
    format!(
        "{declarations}\
         const void *const weft_variant_transports[] = {{ {list}0 }};\n\
         const unsigned char weft_variant_name[] = {{ {name}0 }};\n"
    )
}
