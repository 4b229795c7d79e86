//! `mpif.h` and the modules.

use super::Style;
use super::constants::{handle_types, numbers, predefined_callbacks};
use super::interfaces::{interfaces, result_type};
use crate::constants::Constant;
use crate::table::procedures;

const SENTINELS: &str = include_str!("../../fortran/sentinels.h");
const CALLBACKS: &str = include_str!("../../fortran/callbacks.f90");

/// Statements keep to columns 7 to 72 and never continue, so the file is both fixed form and free form.
pub fn header() -> String {
    let mut text = String::from("! Weft's Fortran constants, in fixed and free form. Generated.\n");
    text.extend(numbers().iter().map(integer_constant));
    text += &classic_declarations();
    for procedure in procedures().iter().filter(|procedure| !procedure.c_only) {
        if let Some(kind) = &procedure.returns {
            let names = format!("MPI_{0}, PMPI_{0}", procedure.name);
            text += &format!("      EXTERNAL {names}\n      {} {names}\n", result_type(kind.class))
                .to_uppercase();
        }
    }
    text
}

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

pub fn mpi_module() -> String {
    let handles = numbers().into_iter().filter(|constant| constant.handle_type().is_some());
    let handles: String = handles.map(|constant| integer_constant(&constant)).collect();
    module("mpi", Style::Classic, &(handles + &classic_declarations()))
}

pub fn f08_module() -> String {
    let mut text = String::new();
    for constant in numbers() {
        if let (Some(handle), Some(value)) = (constant.handle_type(), constant.number()) {
            text += &format!("type(MPI_{handle}), parameter :: {} = MPI_{handle}({value})\n", constant.name);
        }
    }
    text += &capabilities(".TRUE.");
    text += "type(MPI_Status) :: MPI_STATUS_IGNORE, MPI_STATUSES_IGNORE(1)\n";
    text += SENTINELS;
    text += CALLBACKS;
    for callback in predefined_callbacks() {
        if CALLBACKS.contains(&format!("subroutine {}(", callback.interface)) {
            text += &format!("procedure({}) :: {}\n", callback.interface, callback.name);
        }
    }
    format!(
        "! The library reads the array descriptors of these two compilers.\n\
         #if defined(__GFORTRAN__) || defined(__flang__)\n{}#endif\n",
        module("mpi_f08", Style::F08, &text)
    )
}

fn module(name: &str, style: Style, declarations: &str) -> String {
    let interfaces: String = procedures().iter().map(|procedure| interfaces(procedure, style)).collect();
    format!(
        "module {name}\n\
         use mpi_constants\n\
         use, intrinsic :: iso_c_binding, only: c_ptr\n\
         implicit none\n\
         private :: c_ptr\n\
         {declarations}{interfaces}end module\n"
    )
}

fn classic_declarations() -> String {
    let callbacks: String =
        predefined_callbacks().iter().map(|callback| format!("      EXTERNAL {}\n", callback.name)).collect();
    format!(
        "{}      INTEGER MPI_STATUS_IGNORE(MPI_STATUS_SIZE)\n      \
         INTEGER MPI_STATUSES_IGNORE(MPI_STATUS_SIZE,1)\n{SENTINELS}{callbacks}",
        capabilities(".FALSE.")
    )
}

fn capabilities(value: &str) -> String {
    let names = ["MPI_SUBARRAYS_SUPPORTED", "MPI_ASYNC_PROTECTS_NONBLOCKING"];
    names.map(|name| format!("      LOGICAL {name}\n      PARAMETER ({name}={value})\n")).concat()
}

fn integer_constant(constant: &Constant) -> String {
    let name = constant.name;
    let value = constant.number().unwrap_or_else(|| panic!("{name} is not a number"));
    let kind = if constant.c_type == "MPI_Offset" { "(MPI_OFFSET_KIND)" } else { "" };
    format!("      INTEGER{kind} {name}\n      PARAMETER ({name}={value})\n")
}
