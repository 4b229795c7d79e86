//! Generates `mpif.h`. Statements keep to columns 7 to 72 and never continue, so it is both fixed form and free form.

use super::constants::numbers;
use super::interfaces::result_type;
use super::sources::{classic_declarations, integer_constant};
use super::{Family, Routine, Style, routines};
use crate::kinds::{Class, Width};
use crate::procedure::Parameter;
use crate::table::procedures;

/// Generates the header for a compiler that lets calls of a procedure with no interface differ from each other.
pub fn implicit_header() -> String {
    let mut text = String::from("! Weft's Fortran constants, in fixed and free form. Generated.\n");
    text.extend(numbers(Family::Mpich).iter().map(integer_constant));
    text + &classic_declarations(false) + &functions()
}

pub(super) fn functions() -> String {
    let mut text = String::new();
    for procedure in procedures().iter().filter(|procedure| !procedure.c_only) {
        if let Some(kind) = &procedure.returns {
            let names = format!("MPI_{0}, PMPI_{0}", procedure.name);
            text += &format!("      EXTERNAL {names}\n      {} {names}\n", result_type(kind.class))
                .to_uppercase();
        }
    }
    text
}

/// Generates the header for a compiler that insists that all calls of a procedure agree. The interfaces say that any
/// argument will do, and leave it to check the rest of the program. Each costs every `INCLUDE` some time, so the
/// `PMPI_` twins have none: a profiler needs the other header anyway.
pub fn header() -> String {
    let mut text = implicit_header();
    text += "! Calls of these may differ in their arguments' types and ranks.\n      INTERFACE\n";
    for procedure in procedures().iter().filter(|procedure| procedure.returns.is_none()) {
        for routine in routines(procedure, Style::Classic) {
            if !routine.c_pointer && routine.parameters().any(varies) {
                text += &interface(&routine.specific_name().to_uppercase(), &arguments(&routine));
            }
        }
    }
    text += &interface("MPI_F_SYNC_REG", &[Argument::Kept]);
    text + "      END INTERFACE\n"
}

/// Returns whether working programs pass several types or ranks for a parameter.
fn varies(parameter: &Parameter) -> bool {
    match parameter.kind.class {
        Class::String => false,
        Class::Integer(Width::Int | Width::Fint, _) | Class::Handle(_) | Class::Logical | Class::Index => {
            parameter.length.is_some()
        }
        _ => true,
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Argument {
    Any,
    /// A buffer that MPI may use after the call. gfortran's optimiser must be told.
    Kept,
    /// A string, whose length is passed only if the type is declared.
    Text,
    Procedure,
}

fn arguments(routine: &Routine) -> Vec<Argument> {
    let argument = |parameter: &Parameter| match parameter.kind.class {
        Class::String | Class::Strings(_) => Argument::Text,
        Class::Callback(_) | Class::CountingCallback(_) => Argument::Procedure,
        _ if routine.keeps_address(parameter) => Argument::Kept,
        _ => Argument::Any,
    };
    routine.parameters().map(argument).chain(routine.has_ierror().then_some(Argument::Any)).collect()
}

/// Generates one interface. The arguments are single letters, so that the longest list fits a line.
fn interface(name: &str, arguments: &[Argument]) -> String {
    use Argument::*;
    let line = |start: &str, kinds: &[Argument], end: &str| {
        let letters = ('A'..).zip(arguments).filter(|(_, argument)| kinds.contains(argument));
        let letters: Vec<String> = letters.map(|(letter, _)| letter.into()).collect();
        if letters.is_empty() { String::new() } else { format!("{start}{}{end}\n", letters.join(",")) }
    };
    [
        line(&format!("      SUBROUTINE {name}("), &[Any, Kept, Text, Procedure], ")"),
        line("      INTEGER, DIMENSION(*) :: ", &[Any, Kept], ""),
        line("      CHARACTER(LEN=*), DIMENSION(*) :: ", &[Text], ""),
        line("      EXTERNAL ", &[Procedure], ""),
        line("      TARGET ", &[Kept], ""),
        line("!GCC$ ATTRIBUTES NO_ARG_CHECK :: ", &[Any, Kept], ""),
        line("!DEC$ ATTRIBUTES NO_ARG_CHECK :: ", &[Any, Kept], ""),
        line("!DIR$ IGNORE_TKR ", &[Any, Kept], ""),
        "      END SUBROUTINE\n".into(),
    ]
    .concat()
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_line_fits_fixed_form() {
        assert_eq!(super::header().lines().find(|line| line.len() > 72), None);
    }
}
