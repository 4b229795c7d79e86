//! The files and names that the toolchain needs, beside the runtime's archives, to install a variant.

use std::collections::BTreeSet;

use crate::constants::{constants, open_mpi_objects};
use crate::extensions::{Meaning, extensions_of};
pub use crate::fortran::{Abilities, Descriptors, Unchecked};
use crate::table::procedures;
use crate::{Abi, c, fortran};

/// Symbols of the MPICH ABI that are not procedures.
const MPICH_EXTRAS: &[&str] = &["MPI_UNWEIGHTED", "MPI_WEIGHTS_EMPTY", "MPI_T_PVAR_ALL_HANDLES"];
/// Symbols of Open MPI's ABI that are not procedures. The inline functions of Open MPI 4's `MPI::` classes bind the
/// first, and `libmpi_mpifh` the others.
const OPEN_MPI_EXTRAS: &[&str] =
    &["ompi_op_set_cxx_callback", "weft_fortran_create_op", "weft_fortran_create_errhandler"];
/// Further symbols of the two ABIs that have Fortran.
const FORTRAN_EXTRAS: &[&str] = &[
    "MPI_F_STATUS_IGNORE",
    "MPI_F_STATUSES_IGNORE",
    "MPI_F08_STATUS_IGNORE",
    "MPI_F08_STATUSES_IGNORE",
    // The rest are for the Fortran library alone.
    "weft_fortran_create_keyval",
    "weft_fortran_set_attr",
    "weft_fortran_get_attr",
    "weft_fortran_watch",
    "weft_fortran_settle",
    "weft_fortran_refuse_section",
];

/// The symbols that debuggers look up, in every ABI.
const DEBUGGER_SYMBOLS: &str = "weft_debug_root MPIR_dll_name MPIR_debug_gate mqs_setup_basic_callbacks \
    mqs_version_string mqs_version_compatibility mqs_dll_taddr_width mqs_dll_error_string mqs_setup_image \
    mqs_image_has_queues mqs_destroy_image_info mqs_setup_process mqs_process_has_queues mqs_destroy_process_info \
    mqs_update_communicator_list mqs_setup_communicator_iterator mqs_next_communicator mqs_get_communicator \
    mqs_get_comm_group mqs_get_comm_coll_state mqs_setup_operation_iterator mqs_next_operation";

/// A generated file.
#[derive(Debug, Clone)]
pub struct File {
    pub path: &'static str,
    pub text: String,
}

/// A shared library of the runtime.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Library {
    Mpi,
    MpiAbi,
    OpenMpi,
    /// The Fortran library that links to `Mpi`.
    Fortran,
    /// The Fortran library that links to `OpenMpi`.
    OpenMpiFortran,
}

impl Library {
    pub fn soname(self) -> &'static str {
        match self {
            Library::Mpi => "libmpi.so.12",
            Library::MpiAbi => "libmpi_abi.so.1",
            Library::OpenMpi => "libmpi.so.40",
            Library::Fortran => "libmpifort.so.12",
            Library::OpenMpiFortran => "libmpi_mpifh.so.40",
        }
    }

    /// Returns whether new programs link to it. The others are only for running other MPIs' binaries.
    pub fn has_wrapper(self) -> bool {
        matches!(self, Library::Mpi | Library::MpiAbi | Library::Fortran)
    }

    pub fn is_fortran(self) -> bool {
        matches!(self, Library::Fortran | Library::OpenMpiFortran)
    }

    /// Returns the symbol that draws the entry points out of the archive.
    pub fn anchor(self) -> &'static str {
        if self.is_fortran() { "pmpi_init_" } else { "PMPI_Init" }
    }

    /// Returns the symbols that the library exports. Some of Fortran's are patterns.
    pub fn exports(self) -> Vec<String> {
        let (abi, extras) = match self {
            Library::Mpi => (Abi::Mpich, [MPICH_EXTRAS, FORTRAN_EXTRAS].concat()),
            Library::MpiAbi => (Abi::Standard, Vec::new()),
            Library::OpenMpi => (Abi::OpenMpi, [OPEN_MPI_EXTRAS, FORTRAN_EXTRAS].concat()),
            Library::Fortran => return fortran::exports(fortran::Family::Mpich),
            Library::OpenMpiFortran => return fortran::exports(fortran::Family::OpenMpi),
        };
        let procedures = procedures();
        let functions = procedures.iter().flat_map(|procedure| procedure.functions_in(abi));
        let names =
            functions.map(|function| function.name()).chain(extensions_of(abi).map(|it| it.name.into()));
        let twins = names.flat_map(|name| [format!("P{name}"), name]);
        let callbacks = constants(abi).into_iter().filter(|it| it.number().is_none()).map(|it| it.value);
        let objects = open_mpi_objects().into_iter().filter(|_| abi == Abi::OpenMpi).map(|it| it.symbol);
        let others: BTreeSet<_> =
            extras.into_iter().chain(callbacks).chain(objects).chain(DEBUGGER_SYMBOLS.split(' ')).collect();
        twins.chain(others.into_iter().map(String::from)).collect()
    }

    /// Generates the linker's version script. It names no version, as MPICH's libraries do not. The names in `more` are
    /// taken letter for letter.
    pub fn version_script(self, more: &[String]) -> String {
        let names: Vec<_> =
            self.exports().into_iter().chain(more.iter().map(|name| format!("\"{name}\""))).collect();
        format!("{{\nglobal:\n    {};\nlocal:\n    *;\n}};\n", names.join(";\n    "))
    }
}

/// Returns whether `symbol` is an extension, or the `PMPIX_` twin or a Fortran routine of one, that loads but fails
/// when it is called.
pub fn is_absent(abi: Abi, symbol: &str) -> bool {
    let name = symbol.strip_prefix('P').unwrap_or(symbol);
    extensions_of(abi).any(|it| it.name == name && matches!(it.meaning, Meaning::Absent { .. }))
        || (symbol.contains("mpix") && fortran::is_absent(abi, symbol))
}

/// Generates the C headers. Their paths are relative to the variant's prefix.
pub fn headers() -> Vec<File> {
    vec![
        File { path: "include/mpi.h", text: c::header(Abi::Mpich) },
        File { path: "include/mpi_abi/mpi.h", text: c::header(Abi::Standard) },
    ]
}

/// Generates the headers of Open MPI's ABI. No wrapper uses them. They describe the interface to `weft abi-diff`, and
/// to plugins of Open MPI's programs.
pub fn open_mpi_headers() -> [File; 2] {
    [
        File { path: "include/mpi_ompi/mpi.h", text: c::header(Abi::OpenMpi) },
        File { path: "include/mpi_ompi/mpif.h", text: fortran::open_mpi_header() },
    ]
}

/// Generates `mpif.h`, which has interfaces if the variant's compiler insists that all calls of a procedure agree. The
/// wrapper then turns to the header without them for sources that declare MPI's procedures themselves.
pub fn fortran_headers(compares_calls: bool) -> Vec<File> {
    let implicit = |path| File { path, text: fortran::implicit_header() };
    match compares_calls {
        true => vec![
            File { path: "include/mpif.h", text: fortran::header() },
            implicit("include/implicit/mpif.h"),
        ],
        false => vec![implicit("include/mpif.h")],
    }
}

/// Generates `use mpi` and what it needs, in the order to compile them, once for each compiler. Their objects join
/// `Library::Fortran` and need no Fortran run-time library.
pub fn fortran_sources(abilities: Abilities) -> [File; 2] {
    [
        File { path: "mpi_constants.f90", text: fortran::shared_module(abilities) },
        File { path: "mpi.f90", text: fortran::mpi_module(abilities) },
    ]
}

/// Generates `use mpi_f08`, which is compiled after [`fortran_sources`], if the compiler has a way to declare a buffer.
pub fn f08_source(abilities: Abilities) -> Option<File> {
    let has_buffers = abilities.descriptors.is_some() || abilities.unchecked.is_some();
    has_buffers.then(|| File { path: "mpi_f08.f90", text: fortran::f08_module(abilities) })
}

/// What a variant does with a buffer in a GPU's memory.
#[derive(Debug, Clone, Copy)]
pub enum Gpu<'a> {
    Cuda {
        kernels: &'a [u8],
    },
    /// It refuses the buffer, and tells the user what to do.
    Absent {
        advice: &'a str,
    },
}

/// Generates Open MPI's header for extensions, which build systems read. Unlike the others, it differs between
/// variants.
pub fn extension_headers(gpu: Gpu) -> [File; 2] {
    let text = format!(
        "/* What this variant of Weft supports. Generated.\n   \
         A program may run under another variant than it was built with, so ask MPIX_Query_cuda_support too. */\n\
         #ifndef MPI_EXT_INCLUDED\n#define MPI_EXT_INCLUDED\n\n#include \"mpi.h\"\n\n\
         #define MPIX_CUDA_AWARE_SUPPORT {}\n\n#endif\n",
        u8::from(matches!(gpu, Gpu::Cuda { .. }))
    );
    ["include/mpi-ext.h", "include/mpi_abi/mpi-ext.h"].map(|path| File { path, text: text.clone() })
}

/// Generates the C file that makes a variant what it is. The linker drops the transports and GPU support that it does
/// not name.
pub fn variant_source(variant_name: &str, network_transports: &[&str], gpu: Gpu, fortran_true: i8) -> String {
    let each =
        |render: fn(&str) -> String| network_transports.iter().map(|name| render(name)).collect::<String>();
    let declarations = each(|name| format!("extern const char weft_transport_{name}[];\n"));
    let list = each(|name| format!("weft_transport_{name}, "));
    let (driver, kernels, advice) = match gpu {
        Gpu::Cuda { kernels } => ("weft_gpu_cuda", kernels, ""),
        Gpu::Absent { advice } => ("0", &[][..], advice),
    };
    let [name, kernels, advice] = [variant_name.as_bytes(), kernels, advice.as_bytes()].map(string_literal);
    format!(
        "{declarations}\
         extern const char weft_gpu_cuda[];\n\
         const void *const weft_variant_transports[] = {{ {list}0 }};\n\
         const void *const weft_variant_gpu = {driver};\n\
         const signed char weft_variant_fortran_true = {fortran_true};\n\
         const unsigned char weft_variant_name[] = {name};\n\
         const unsigned char weft_variant_gpu_advice[] = {advice};\n\
         __attribute__((aligned(16))) const unsigned char weft_variant_kernels[] = {kernels};\n"
    )
}

/// Writes bytes as a C string, which compilers read much faster than a list of numbers.
fn string_literal(bytes: &[u8]) -> String {
    let escape = |byte: &u8| {
        ['\\'].into_iter().chain([byte >> 6, byte >> 3 & 7, byte & 7].map(|digit| char::from(b'0' + digit)))
    };
    format!("\"{}\"", bytes.iter().flat_map(escape).collect::<String>())
}
