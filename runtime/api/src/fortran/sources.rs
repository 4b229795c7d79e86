//! Generates the sources of the Fortran modules.

use super::constants::{handle_types, numbers, predefined_callbacks};
use super::interfaces::interfaces;
use super::{Abilities, Family, Style, builtin, routines};
use crate::constants::Constant;
use crate::table::procedures;

const SENTINELS: &str = include_str!("../../fortran/sentinels.h");
const CALLBACKS: &str = include_str!("../../fortran/callbacks.f90");
const STATUS: &str = "type, bind(C) :: MPI_Status
  integer(MPI_INTEGER_KIND), private :: count_lo, count_hi_and_cancelled
  integer(MPI_INTEGER_KIND) :: MPI_SOURCE, MPI_TAG, MPI_ERROR
end type
";

/// Generates the module that `mpi` and `mpi_f08` share. Programs built against MPICH's `use mpi` call its comparisons
/// by these names.
pub fn shared_module(abilities: Abilities) -> String {
    let plain = numbers(Family::Mpich).into_iter().filter(|constant| constant.handle_type().is_none());
    let constants: String = plain.map(|constant| integer_constant(&constant)).collect();
    let (mut types, mut comparisons) = (String::new(), String::new());
    for handle in handle_types(Family::Mpich) {
        types +=
            &format!("type, bind(C) :: MPI_{handle}\n  integer(MPI_INTEGER_KIND) :: MPI_VAL\nend type\n");
        for (operator, suffix) in [("==", "eq"), ("/=", "neq")] {
            let name = format!("{handle}{suffix}");
            types += &format!(
                "interface operator({operator})\n  module procedure {name}\nend interface\nprivate :: {name}\n"
            );
            comparisons += &format!(
                "elemental logical function {name}(left, right)\n  \
                 type(MPI_{handle}), intent(in) :: left, right\n  \
                 {name} = left%MPI_VAL {operator} right%MPI_VAL\n\
                 end function\n"
            );
        }
    }
    let (sizeof, sizes) = builtin::sizeof(abilities);
    let sync_reg = builtin::sync_reg(abilities);
    format!(
        "module mpi_constants\nimplicit none\n{constants}{types}{STATUS}{sizeof}{sync_reg}\
         contains\n{comparisons}{sizes}end module\n"
    )
}

/// Generates `use mpi`. The routines with buffers take descriptors where the library can read them. They get their
/// usual names by renaming, since a generic name would refuse an array of another rank for their other arguments.
pub fn mpi_module(abilities: Abilities) -> String {
    let handles = numbers(Family::Mpich).into_iter().filter(|constant| constant.handle_type().is_some());
    let handles: String = handles.map(|constant| integer_constant(&constant)).collect();
    let (mut renames, mut classic) = (String::new(), String::new());
    // The library reads this variable.
    let release = abilities.descriptors.map_or(0, |descriptors| descriptors.gfortran_release);
    let mut described = format!("integer(MPI_INTEGER_KIND), bind(C) :: weft_gfortran_release = {release}\n");
    for procedure in &procedures() {
        let Some(routine) = abilities.descriptors.and(routines(procedure, Style::Described).pop()) else {
            classic += &interfaces(procedure, Style::Classic, abilities.unchecked);
            continue;
        };
        let name = routine.generic_name();
        let specific = routine.specific_name();
        described += &interfaces(procedure, Style::Described, abilities.unchecked);
        renames += &format!("use mpi_descriptors, only: {name} => {specific}\n");
        renames += &format!("use mpi_descriptors, only: P{name} => P{specific}\n");
    }
    let declarations = classic_declarations(has_subarrays(abilities));
    module("mpi_descriptors", "", &described)
        + &module("mpi", &renames, &(handles + &declarations + &classic))
}

/// Generates `use mpi_f08`. Its optional `ierror` needs an interface for every routine, so `abilities` must have a way
/// to declare a buffer.
pub fn f08_module(abilities: Abilities) -> String {
    let mut text = String::new();
    for constant in numbers(Family::Mpich) {
        if let (Some(handle), Some(value)) = (constant.handle_type(), constant.number()) {
            text += &format!("type(MPI_{handle}), parameter :: {} = MPI_{handle}({value})\n", constant.name);
        }
    }
    text += &capabilities(has_subarrays(abilities), abilities.descriptors.is_some());
    text += "type(MPI_Status) :: MPI_STATUS_IGNORE, MPI_STATUSES_IGNORE(1)\n";
    text += SENTINELS;
    text += CALLBACKS;
    for callback in predefined_callbacks() {
        if CALLBACKS.contains(&format!("subroutine {}(", callback.interface)) {
            text += &format!("procedure({}) :: {}\n", callback.interface, callback.name);
        }
    }
    for procedure in &procedures() {
        let by_address =
            abilities.descriptors.is_none() && !routines(procedure, Style::F08Addresses).is_empty();
        let style = if by_address { Style::F08Addresses } else { Style::F08 };
        text += &interfaces(procedure, style, abilities.unchecked);
    }
    module("mpi_f08", "", &text)
}

fn has_subarrays(abilities: Abilities) -> bool {
    abilities.descriptors.is_some_and(|descriptors| descriptors.every_section)
}

fn module(name: &str, uses: &str, declarations: &str) -> String {
    format!(
        "module {name}\n\
         use mpi_constants\n\
         {uses}\
         use, intrinsic :: iso_c_binding, only: c_ptr\n\
         implicit none\n\
         private :: c_ptr\n\
         {declarations}end module\n"
    )
}

pub fn classic_declarations(subarrays: bool) -> String {
    let callbacks: String =
        predefined_callbacks().iter().map(|callback| format!("      EXTERNAL {}\n", callback.name)).collect();
    format!(
        "{}      INTEGER MPI_STATUS_IGNORE(MPI_STATUS_SIZE)\n      \
         INTEGER MPI_STATUSES_IGNORE(MPI_STATUS_SIZE,1)\n{SENTINELS}{callbacks}",
        capabilities(subarrays, false)
    )
}

pub(super) fn capabilities(subarrays: bool, asynchronous: bool) -> String {
    let values = [("MPI_SUBARRAYS_SUPPORTED", subarrays), ("MPI_ASYNC_PROTECTS_NONBLOCKING", asynchronous)];
    let constant = |(name, value)| {
        let value = if value { ".TRUE." } else { ".FALSE." };
        format!("      LOGICAL {name}\n      PARAMETER ({name}={value})\n")
    };
    values.map(constant).concat()
}

pub fn integer_constant(constant: &Constant) -> String {
    let name = constant.name;
    let value = constant.number().unwrap_or_else(|| panic!("{name} is not a number"));
    let kind = if constant.c_type == "MPI_Offset" { "(MPI_OFFSET_KIND)" } else { "" };
    format!("      INTEGER{kind} {name}\n      PARAMETER ({name}={value})\n")
}
