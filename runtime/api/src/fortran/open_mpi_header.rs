//! Generates `mpif.h` as Open MPI's programs were compiled with it.

use super::Family;
use super::constants::{numbers, predefined_callbacks, status_size};
use super::sources::{capabilities, integer_constant};
use crate::constants::Constant;

/// The special values, with their types and shapes. Each has a common block of its own, which is named after it.
const SENTINELS: [(&str, &str, &str); 9] = [
    ("INTEGER", "BOTTOM", ""),
    ("INTEGER", "IN_PLACE", ""),
    ("CHARACTER", "ARGV_NULL", "(1)"),
    ("CHARACTER", "ARGVS_NULL", "(1,1)"),
    ("INTEGER", "ERRCODES_IGNORE", "(1)"),
    ("INTEGER", "STATUS_IGNORE", "(MPI_STATUS_SIZE)"),
    ("INTEGER", "STATUSES_IGNORE", "(MPI_STATUS_SIZE,1)"),
    ("INTEGER", "UNWEIGHTED", "(1)"),
    ("INTEGER", "WEIGHTS_EMPTY", "(1)"),
];

pub fn open_mpi_header() -> String {
    let mut text = String::from("! Weft's Fortran constants in Open MPI's ABI. Generated.\n");
    let own = [("INTEGER_KIND", 4), ("ADDRESS_KIND", 8), ("COUNT_KIND", 8), ("OFFSET_KIND", 8)];
    let status = [("STATUS_SIZE", status_size(Family::OpenMpi)), ("SOURCE", 1), ("TAG", 2), ("ERROR", 3)];
    for (name, value) in own.into_iter().chain(status) {
        text += &format!("      INTEGER MPI_{name}\n      PARAMETER (MPI_{name}={value})\n");
    }
    for constant @ Constant { name, c_type, .. } in numbers(Family::OpenMpi) {
        let declared = integer_constant(&constant);
        // Strings have no terminator.
        let is_length = c_type == "int" && name.starts_with("MPI_MAX_");
        text += &if is_length { declared.replace(")\n", "-1)\n") } else { declared };
    }
    for (kind, name, shape) in SENTINELS {
        text += &format!("      {kind} MPI_{name}{shape}\n      COMMON /MPI_FORTRAN_{name}/ MPI_{name}\n");
    }
    text.extend(predefined_callbacks().iter().map(|callback| format!("      EXTERNAL {}\n", callback.name)));
    text + &capabilities(false, false) + &super::header::functions()
}
