//! The modules.

use super::constants::{handle_types, numbers, predefined_callbacks};
use super::interfaces::interfaces;
use super::{Style, routines};
use crate::constants::Constant;
use crate::table::procedures;

const SENTINELS: &str = include_str!("../../fortran/sentinels.h");
const CALLBACKS: &str = include_str!("../../fortran/callbacks.f90");
const COMPILER: &str = include_str!("../../fortran/compiler.h");

// The macros of `COMPILER`, and the variable through which the library learns one of them.
const HAS_DESCRIPTORS: &str = "HAS_DESCRIPTORS";
const SUBARRAYS: &str = "DESCRIBES_EVERY_SECTION";
const GFORTRAN_RELEASE: &str =
    "integer(MPI_INTEGER_KIND), bind(C) :: weft_gfortran_release = GFORTRAN_RELEASE\n";

/// What both modules have. Programs built against MPICH's `use mpi` call its comparisons by these names.
pub fn shared_module() -> String {
    let plain = numbers().into_iter().filter(|constant| constant.handle_type().is_none());
    let constants: String = plain.map(|constant| integer_constant(&constant)).collect();
    let (mut types, mut comparisons) = (String::new(), String::new());
    for handle in handle_types() {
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
    let shared = include_str!("../../fortran/shared.f90");
    format!(
        "module mpi_constants\nimplicit none\n{constants}{types}{shared}contains\n{comparisons}end module\n"
    )
}

/// The routines with buffers take descriptors where the library can read them. They get their usual names by
/// renaming, since a generic name would refuse an array of another rank for their other arguments.
pub fn mpi_module() -> String {
    let handles = numbers().into_iter().filter(|constant| constant.handle_type().is_some());
    let handles: String = handles.map(|constant| integer_constant(&constant)).collect();
    let (mut described, mut renames, mut with_buffers, mut others) =
        (String::new(), String::new(), String::new(), String::new());
    for procedure in &procedures() {
        let Some(routine) = routines(procedure, Style::Described).pop() else {
            others += &interfaces(procedure, Style::Classic);
            continue;
        };
        let (name, specific) = (routine.generic_name(), routine.specific_name());
        described += &interfaces(procedure, Style::Described);
        renames += &format!("use mpi_descriptors, only: {name} => {specific}\n");
        renames += &format!("use mpi_descriptors, only: P{name} => P{specific}\n");
        with_buffers += &interfaces(procedure, Style::Classic);
    }
    let declarations = classic_declarations(SUBARRAYS);
    let body = format!("{handles}{declarations}{others}#if !({HAS_DESCRIPTORS})\n{with_buffers}#endif\n");
    let only_if = |text| format!("#if {HAS_DESCRIPTORS}\n{text}#endif\n");
    [
        COMPILER.into(),
        module("mpi_descriptors", "", &(GFORTRAN_RELEASE.to_string() + &only_if(described))),
        module("mpi", &only_if(renames), &body),
    ]
    .concat()
}

pub fn f08_module() -> String {
    let mut text = String::new();
    for constant in numbers() {
        if let (Some(handle), Some(value)) = (constant.handle_type(), constant.number()) {
            text += &format!("type(MPI_{handle}), parameter :: {} = MPI_{handle}({value})\n", constant.name);
        }
    }
    text += &capabilities(SUBARRAYS, ".TRUE.");
    text += "type(MPI_Status) :: MPI_STATUS_IGNORE, MPI_STATUSES_IGNORE(1)\n";
    text += SENTINELS;
    text += CALLBACKS;
    for callback in predefined_callbacks() {
        if CALLBACKS.contains(&format!("subroutine {}(", callback.interface)) {
            text += &format!("procedure({}) :: {}\n", callback.interface, callback.name);
        }
    }
    text.extend(procedures().iter().map(|procedure| interfaces(procedure, Style::F08)));
    format!("{COMPILER}#if {HAS_DESCRIPTORS}\n{}#endif\n", module("mpi_f08", "", &text))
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

pub fn classic_declarations(subarrays: &str) -> String {
    let callbacks: String =
        predefined_callbacks().iter().map(|callback| format!("      EXTERNAL {}\n", callback.name)).collect();
    format!(
        "{}      INTEGER MPI_STATUS_IGNORE(MPI_STATUS_SIZE)\n      \
         INTEGER MPI_STATUSES_IGNORE(MPI_STATUS_SIZE,1)\n{SENTINELS}{callbacks}",
        capabilities(subarrays, ".FALSE.")
    )
}

fn capabilities(subarrays: &str, asynchronous: &str) -> String {
    let values = [("MPI_SUBARRAYS_SUPPORTED", subarrays), ("MPI_ASYNC_PROTECTS_NONBLOCKING", asynchronous)];
    values.map(|(name, value)| format!("      LOGICAL {name}\n      PARAMETER ({name}={value})\n")).concat()
}

pub fn integer_constant(constant: &Constant) -> String {
    let name = constant.name;
    let value = constant.number().unwrap_or_else(|| panic!("{name} is not a number"));
    let kind = if constant.c_type == "MPI_Offset" { "(MPI_OFFSET_KIND)" } else { "" };
    format!("      INTEGER{kind} {name}\n      PARAMETER ({name}={value})\n")
}
