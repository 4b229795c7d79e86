//! Generates explicit interfaces.

use super::{Routine, Style, Unchecked, routines};
use crate::kinds::{Class, Width};
use crate::procedure::{Direction, Parameter, Procedure};

/// Generates the interfaces of a procedure's routines and of their `PMPI_` twins. A routine with an argument of any
/// type can have none if the compiler has no way to leave that `unchecked`.
pub fn interfaces(procedure: &Procedure, style: Style, unchecked: Option<Unchecked>) -> String {
    let routines = routines(procedure, style);
    let mut text = String::new();
    for overloads in routines.chunk_by(|one, other| one.generic_name() == other.generic_name()) {
        let bodies = |prefix| -> Option<String> {
            overloads.iter().map(|routine| body(routine, prefix, unchecked)).collect()
        };
        let names: Vec<_> = overloads.iter().map(Routine::specific_name).collect();
        let twins: String = names.iter().map(|name| format!("procedure({name}) :: P{name}\n")).collect();
        let generic = overloads[0].generic_name();
        let (Some(own), Some(profiling)) = (bodies(""), bodies("P")) else {
            text += &format!("external :: {generic}, P{generic}\n");
            continue;
        };
        let interface = |name: &str, inside: &str| format!("interface {name}\n{inside}end interface\n");
        text += &if style == Style::Described || names == [generic.as_str()] {
            // Only a call that is not generic may pass an array of another rank, as old programs do.
            interface("", &own) + &twins
        } else if names.contains(&generic) {
            // flang lets a specific share its generic's name only in an interface body.
            interface(&generic, &own) + &interface(&format!("P{generic}"), &profiling)
        } else {
            let list = format!("  procedure :: P{}\n", names.join(", P"));
            interface(&generic, &own) + &twins + &interface(&format!("P{generic}"), &list)
        };
    }
    text
}

fn body(routine: &Routine, prefix: &str, unchecked: Option<Unchecked>) -> Option<String> {
    let name = format!("{prefix}{}", routine.specific_name());
    let arguments: Vec<_> =
        routine.parameters().map(|p| p.name).chain(routine.has_ierror().then_some("ierror")).collect();
    let arguments = arguments.chunks(4).map(|line| line.join(", ")).collect::<Vec<_>>().join(", &\n      ");
    let mut declarations: Vec<_> =
        routine.parameters().map(|p| declaration(routine, p, unchecked)).collect::<Option<_>>()?;
    declarations.extend(routine.has_ierror().then(|| match routine.style {
        Style::Classic | Style::Described => "integer :: ierror".into(),
        Style::F08 | Style::F08Addresses => "integer, optional, intent(out) :: ierror".into(),
    }));
    let returns = routine.function.procedure.returns.as_ref();
    declarations.extend(returns.map(|kind| format!("{} :: {name}", result_type(kind.class))));
    let keyword = if returns.is_some() { "function" } else { "subroutine" };
    let imports = imports(&declarations);
    let lines: String = imports.iter().chain(&declarations).map(|line| indented(line)).collect();
    Some(format!("  {keyword} {name}({arguments})\n{lines}  end {keyword}\n"))
}

/// Indents a line, unless it is a directive, which stays in the first column.
fn indented(line: &str) -> String {
    if line.starts_with('!') { line.into() } else { format!("    {line}\n") }
}

fn imports(declarations: &[String]) -> Option<String> {
    let words = declarations.iter().flat_map(|line| line.split(['(', ')', ',']).skip(1));
    let mut names: Vec<_> = words.filter(|word| word.starts_with("MPI_") || *word == "c_ptr").collect();
    names.sort_unstable();
    names.dedup();
    (!names.is_empty()).then(|| format!("import :: {}", names.join(", ")))
}

pub fn result_type(class: Class) -> &'static str {
    match class {
        // Unlike DOUBLE PRECISION, it survives the flags that promote reals.
        Class::Double => "real(8)",
        Class::Integer(width, _) => integer(width),
        _ => panic!("no Fortran function returns {class:?}"),
    }
}

fn integer(width: Width) -> &'static str {
    match width {
        Width::Int | Width::Fint => "integer",
        Width::Aint => "integer(MPI_ADDRESS_KIND)",
        Width::Count => "integer(MPI_COUNT_KIND)",
        Width::Offset => "integer(MPI_OFFSET_KIND)",
    }
}

fn declaration(routine: &Routine, parameter: &Parameter, unchecked: Option<Unchecked>) -> Option<String> {
    let Parameter { name, kind, .. } = parameter;
    let is_f08 = routine.style.is_f08();
    let mut element_shape = None;
    let target = if routine.keeps_address(parameter) { ", target" } else { "" };
    let base = match kind.class {
        _ if routine.narrows(parameter) => "integer".into(),
        Class::Integer(small, large) => integer(if routine.function.large { large } else { small }).into(),
        Class::Index | Class::Weights => "integer".into(),
        Class::Logical => "logical".into(),
        Class::Double => result_type(kind.class).into(),
        Class::String | Class::Strings("*") => "character(len=*)".into(),
        Class::Strings(_) => {
            element_shape = parameter.parts.first().copied();
            "character(len=*)".into()
        }
        Class::Opaque => integer(Width::Aint).into(),
        Class::Handle(handle) if is_f08 => format!("type(MPI_{handle})"),
        Class::Handle(_) => "integer".into(),
        Class::Range => {
            element_shape = Some("3");
            "integer".into()
        }
        Class::Status(c_type) if c_type == "MPI_F08_status" || (is_f08 && c_type == "MPI_Status") => {
            "type(MPI_Status)".into()
        }
        Class::Status(_) => {
            element_shape = Some("MPI_STATUS_SIZE");
            "integer".into()
        }
        Class::Pointer if is_f08 || routine.c_pointer => "type(c_ptr)".into(),
        Class::Pointer if kind.name == "pointer" => integer(Width::Aint).into(),
        Class::Buffer if routine.style == Style::F08 && routine.keeps(parameter) => {
            "type(*), dimension(..), asynchronous".into()
        }
        Class::Buffer if matches!(routine.style, Style::Described | Style::F08) => {
            "type(*), dimension(..)".into()
        }
        Class::Buffer | Class::Pointer => return Some(unchecked?.declare(name, target)),
        Class::Callback(_) | Class::CountingCallback(_) if !is_f08 => {
            return Some(format!("external :: {name}"));
        }
        Class::CountingCallback(interface) if routine.function.large => {
            return Some(format!("procedure(MPI_{interface}_c) :: {name}"));
        }
        Class::Callback(interface) | Class::CountingCallback(interface) => {
            return Some(format!("procedure(MPI_{interface}) :: {name}"));
        }
        Class::Tool(..) | Class::CommandLine(_) => unreachable!("Fortran has no {name}"),
    };
    let is_array = parameter.length.is_some() && kind.class != Class::String;
    let extents: Vec<_> = element_shape.into_iter().chain(is_array.then_some("*")).collect();
    let shape = if extents.is_empty() { String::new() } else { format!("({})", extents.join(", ")) };
    Some(format!("{base}{target}{} :: {name}{shape}", if is_f08 { intent(parameter) } else { "" }))
}

/// Returns a parameter's intent. An output that may be a sentinel, or be written only in part, has no intent: `out`
/// would undefine it.
fn intent(parameter: &Parameter) -> &'static str {
    let is_partial = parameter.conditional
        || (parameter.length.is_some() && parameter.kind.class != Class::String)
        || matches!(parameter.kind.class, Class::Buffer | Class::Status(_));
    match parameter.direction {
        Direction::In | Direction::Ref => ", intent(in)",
        _ if is_partial => "",
        Direction::Out => ", intent(out)",
        Direction::InOut | Direction::Free => ", intent(inout)",
    }
}
