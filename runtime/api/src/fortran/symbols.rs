//! The names that each family's Fortran library exports.

use std::sync::LazyLock;

use super::absent::absent;
use super::fortran_only::builtins;
use super::{Family, Routine, Style, routines};
use crate::extensions::{Extension, Meaning, extensions};
use crate::procedure::{Function, Procedure};
use crate::table::procedures;

/// Symbols that the library writes by hand, and patterns for what compilers make of the modules.
const MPICH_OTHERS: &[&str] = &[
    "MPI_Sizeof_f08ts",
    "mpipriv[12c]*",
    "MPIPRIV[12C]",
    "mpifcmb[59a]*",
    "MPIFCMB[59A]",
    "MPIR_F_*",
    "MPIR_F08_*",
    "MPI_F_ARGV*_NULL",
    "MPI_F_ERRCODES_IGNORE",
    "__mpi_c_interface_types_MOD_*",
    "*mpi_constants*",
    "*mpi_f08*",
    "_QMmpi*",
];
const OPEN_MPI_OTHERS: &[&str] = &["mpi_fortran_*", "MPI_FORTRAN_*", "__mpi_*_MOD_*", "ompi_f08_*"];

/// Returns the routines of `procedure` that the family's library has.
pub fn exported_routines(procedure: &Procedure, family: Family) -> Vec<Routine<'_>> {
    let of = |style| routines(procedure, style);
    match family {
        _ if !procedure.is_in(family.abi()) => Vec::new(),
        // Only other MPIs' modules declare these.
        _ if procedure.c_only && procedure.extension => {
            let function = Function { procedure, large: false };
            [Style::Classic, Style::F08Addresses]
                .map(|style| Routine { function, style, c_pointer: false })
                .into()
        }
        Family::Mpich => [Style::Classic, Style::Described, Style::F08, Style::F08Addresses].map(of).concat(),
        // Its `mpi_f08` passes addresses, and has no large counts.
        Family::OpenMpi => {
            let mut all = [Style::Classic, Style::F08, Style::F08Addresses].map(of).concat();
            all.retain(|it| !it.function.large && it.suffix() != "_f08ts");
            all
        }
    }
}

/// Returns compilers' spellings of a name. One that writes it in upper case gets only the classic routines.
pub fn spellings(name: &str, style: Style) -> Vec<String> {
    let lower = name.to_lowercase();
    let upper = (style == Style::Classic).then(|| name.to_uppercase());
    [format!("{lower}_"), format!("{lower}__"), lower].into_iter().chain(upper).collect()
}

/// Returns the spellings of a name's `PMPI_` twin, and then its own.
pub fn with_twin(name: &str, style: Style) -> Vec<String> {
    [spellings(&format!("P{name}"), style), spellings(name, style)].concat()
}

/// Returns every symbol that stands for the specific procedure `name` in the family's library.
pub fn symbols(name: &str, style: Style, family: Family) -> Vec<String> {
    let lower = name.to_lowercase();
    let mut all = with_twin(name, style);
    match (family, style) {
        (Family::Mpich, Style::F08 | Style::F08Addresses) => all.extend(mpich_twin(&lower)),
        // Open MPI's own `mpi_f08` and some profilers call these.
        (Family::OpenMpi, Style::Classic) => {
            all.extend([format!("o{lower}_f"), format!("po{lower}_f")]);
            all.extend(
                ["_f", "_f08"].iter().flat_map(|end| [format!("{name}{end}"), format!("P{name}{end}")]),
            );
        }
        _ => {}
    }
    all
}

/// Returns the name of a profiling twin in MPICH's `mpi_f08`, which has the prefix `PMPIR_`, and in release 4.0 also
/// `PMPIXR_`.
fn mpich_twin(lower: &str) -> Option<String> {
    lower.split_once('_').map(|(prefix, rest)| format!("p{prefix}r_{rest}_"))
}

/// Returns the names that the family gave the procedure before the standard had it.
fn former_names(procedure: &Procedure, family: Family) -> Vec<String> {
    static EXTENSIONS: LazyLock<Vec<Extension>> = LazyLock::new(extensions);
    let name = procedure.full_name();
    let is_alias = |it: &&Extension| matches!(it.meaning, Meaning::Alias(of) if of == name);
    let aliases = EXTENSIONS.iter().filter(is_alias).filter(|it| it.abis.contains(&family.abi()));
    let mut names: Vec<String> = aliases.map(|it| it.name.into()).collect();
    // MPICH 4.0's `mpi_f08` has them without the X.
    if family == Family::Mpich {
        names.extend(names.clone().iter().map(|name| name.replace("MPIX_", "MPI_")));
    }
    names
}

impl Routine<'_> {
    /// Returns the routine's symbols. The first is its `PMPI_` twin as gfortran spells it.
    pub(super) fn symbols(&self, family: Family) -> Vec<String> {
        let procedure = self.function.procedure;
        let mut all = symbols(&self.specific_name(), self.style, family);
        for former in former_names(procedure, family) {
            all.extend(symbols(&(former + self.suffix()), self.style, family));
        }
        // MPICH 4.0 marks a large count at the end.
        if self.function.large && self.style == Style::F08 {
            let lower = format!("{}{}_large", procedure.full_name(), self.suffix()).to_lowercase();
            all.extend(mpich_twin(&lower).into_iter().chain([lower + "_"]));
        }
        all
    }
}

pub fn exports(family: Family) -> Vec<String> {
    let procedures = procedures();
    let routines = procedures.iter().flat_map(|procedure| exported_routines(procedure, family));
    let others = match family {
        Family::Mpich => MPICH_OTHERS,
        Family::OpenMpi => OPEN_MPI_OTHERS,
    };
    (routines.flat_map(|routine| routine.symbols(family)))
        .chain(builtins(family).into_iter().flat_map(|builtin| builtin.symbols))
        .chain(absent(family).into_iter().flat_map(|absent| absent.symbols))
        .chain(others.iter().map(ToString::to_string))
        .collect()
}
