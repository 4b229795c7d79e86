//! Generates `mpi.h` for each ABI.

use crate::constants::{Constant, constants, open_mpi_objects};
use crate::kinds::{Class, Width};
use crate::procedure::{Direction, Function, Parameter};
use crate::table::procedures;
use crate::{Abi, MPICH_RELEASE};

pub fn header(abi: Abi) -> String {
    let (title, types) = match abi {
        Abi::Mpich => ("MPICH ABI (libmpi.so.12)", mpich_types()),
        Abi::Standard => ("MPI 5.0 standard ABI (libmpi_abi.so.1)", include_str!("../abi/standard.h").into()),
        Abi::OpenMpi => ("Open MPI ABI (libmpi.so.40)", include_str!("../abi/open_mpi.h").into()),
    };
    let callbacks = include_str!("../abi/callbacks.h");
    let tools = include_str!("../abi/tools.h");
    let version = env!("CARGO_PKG_VERSION");
    let (integers, typed): (Vec<_>, Vec<_>) =
        constants(abi).into_iter().chain(tool_handles(abi)).partition(|constant| constant.c_type == "int");
    let (linked, typed) = if abi == Abi::OpenMpi { open_mpi_symbols(typed) } else { (String::new(), typed) };
    let integers: String = integers.iter().map(bare_definition).collect();
    let c_definitions: String = typed.iter().map(c_definition).collect();
    let cxx_definitions: String = typed.iter().map(|constant| cxx_definition(constant, abi)).collect();
    let procedures = procedures();
    let functions =
        procedures.iter().filter(|procedure| !procedure.undeclared).flat_map(|p| p.functions_in(abi));
    let prototypes: String = functions.map(prototypes).collect();
    format!(
        r#"/* Weft's C interface, in the {title}. Generated. */
#ifndef MPI_INCLUDED
#define MPI_INCLUDED

#include <stdint.h>

#define WEFT 1
#define WEFT_VERSION "{version}"

#ifdef __cplusplus
extern "C" {{
#endif

{types}
{callbacks}
{tools}
{integers}{linked}
#ifndef __cplusplus

{c_definitions}
#else /* The same values, with none of the casts and zeros that C++ compilers warn about. */

#if __cplusplus >= 201103L
#define WEFT_NULL nullptr
#else
#define WEFT_NULL 0
#endif

{cxx_definitions}
#endif

{prototypes}
#ifdef __cplusplus
}}
#endif

#endif
"#
    )
}

fn mpich_types() -> String {
    let parts = MPICH_RELEASE.split('.').map(|part| part.parse::<u32>().expect("it is a number"));
    // The last three digits say that it is a final release.
    let number = parts.fold(0, |number, part| number * 100 + part) * 1000 + 300;
    include_str!("../abi/mpich.h")
        .replace("@RELEASE@", MPICH_RELEASE)
        .replace("@NUMBER@", &number.to_string())
}

/// Declares and defines the constants that are the library's symbols, and returns the others.
fn open_mpi_symbols(mut constants: Vec<Constant>) -> (String, Vec<Constant>) {
    let objects = open_mpi_objects();
    let mut text: String =
        objects.iter().map(|it| format!("extern struct weft_object {};\n", it.symbol)).collect();
    constants.retain(|constant @ Constant { name, c_type, value, .. }| {
        match objects.iter().find(|object| object.is(constant)) {
            Some(object) => text += &format!("#define {name} (({c_type})(void *)&{})\n", object.symbol),
            None if constant.number().is_none() => {
                text += &format!("{} {value};\n#define {name} {value}\n", c_type.trim_end_matches('*'));
            }
            None => return true,
        }
        false
    });
    (text, constants)
}

/// Returns the tool interface's handles, which only C has.
fn tool_handles(abi: Abi) -> impl Iterator<Item = Constant> {
    let nulls = [
        ("MPI_T_ENUM_NULL", "MPI_T_enum", "0"),
        ("MPI_T_CVAR_HANDLE_NULL", "MPI_T_cvar_handle", "0"),
        ("MPI_T_PVAR_HANDLE_NULL", "MPI_T_pvar_handle", "0"),
        ("MPI_T_PVAR_SESSION_NULL", "MPI_T_pvar_session", "0"),
    ];
    // In MPICH's ABI this one is a variable.
    let value = if abi == Abi::OpenMpi { "-1" } else { "1" };
    let all = (abi != Abi::Mpich).then_some(("MPI_T_PVAR_ALL_HANDLES", "MPI_T_pvar_handle", value));
    nulls.into_iter().chain(all).map(|(name, c_type, value)| Constant { name, c_type, value, meaning: "" })
}

/// Defines an `int` constant. It has no cast, so that the preprocessor can compare it.
fn bare_definition(Constant { name, value, .. }: &Constant) -> String {
    if value.starts_with('-') {
        format!("#define {name} ({value})\n")
    } else {
        format!("#define {name} {value}\n")
    }
}

fn c_definition(Constant { name, c_type, value, .. }: &Constant) -> String {
    format!("#define {name} (({c_type}){value})\n")
}

/// Defines a constant for C++. It uses the named cast that C's stands for, so the constant is a constant expression
/// wherever C's was.
fn cxx_definition(constant: &Constant, abi: Abi) -> String {
    let Constant { name, c_type, value, .. } = *constant;
    let is_int = abi == Abi::Mpich
        && constant.handle_type().is_some_and(|handle| handle != "File" && !handle.starts_with("T_"));
    let expression = match constant.number() {
        None => format!("&{value}"),
        // From unsigned, because GCC calls a cast from `int` to `int` useless.
        Some(_) if is_int => format!("static_cast<{c_type}>({value}u)"),
        Some(_) if c_type == "MPI_Offset" => format!("static_cast<{c_type}>({value})"),
        Some(0) => format!("static_cast<{c_type}>(WEFT_NULL)"),
        Some(_) => format!("reinterpret_cast<{c_type}>({value})"),
    };
    format!("#define {name} ({expression})\n")
}

fn prototypes(function: Function) -> String {
    let mut list: Vec<_> = function.parameters().map(|p| declaration(p, function.large)).collect();
    list.extend(function.procedure.variadic.then(|| "...".into()));
    let list = if list.is_empty() { "void".into() } else { list.join(", ") };
    let result =
        function.procedure.returns.as_ref().map_or("int".into(), |kind| type_name(kind.class, false));
    let name = function.name();
    format!("{result} {name}({list});\n{result} P{name}({list});\n")
}

fn declaration(parameter: &Parameter, large: bool) -> String {
    let Parameter { name, kind, direction, .. } = parameter;
    let base = type_name(kind.class, large);
    let constant = if *direction == Direction::In && !parameter.writable { "const " } else { "" };
    match kind.class {
        Class::CommandLine(c_type) => format!("{c_type}{name}"),
        Class::Pointer | Class::Opaque | Class::Callback(_) | Class::CountingCallback(_) => {
            format!("{base} *{name}")
        }
        Class::Buffer | Class::String | Class::Status(_) => format!("{constant}{base} *{name}"),
        // As an array, GCC would warn that the sentinels point at nothing.
        Class::Weights => format!("{constant}{base} *{name}"),
        Class::Strings(stars) => format!("{base} {stars}{name}[]"),
        Class::Range => format!("{constant}{base} {name}[][3]"),
        _ if parameter.length.is_some() => format!("{constant}{base} {name}[]"),
        _ if *direction == Direction::In => format!("{base} {name}"),
        _ => format!("{base} *{name}"),
    }
}

/// Returns the C type of one value of a class.
pub(crate) fn type_name(class: Class, large: bool) -> String {
    match class {
        Class::Integer(small, wide) => match if large { wide } else { small } {
            Width::Int => "int",
            Width::Fint => "MPI_Fint",
            Width::Aint => "MPI_Aint",
            Width::Count => "MPI_Count",
            Width::Offset => "MPI_Offset",
        }
        .into(),
        Class::Logical | Class::Index | Class::Range | Class::Weights => "int".into(),
        Class::Double => "double".into(),
        Class::String | Class::Strings(_) => "char".into(),
        Class::Buffer | Class::Pointer | Class::Opaque => "void".into(),
        Class::CountingCallback(name) if large => format!("MPI_{name}_c"),
        Class::Handle(name) | Class::Callback(name) | Class::CountingCallback(name) => format!("MPI_{name}"),
        Class::Status(c_type) | Class::Tool(c_type, _) | Class::CommandLine(c_type) => c_type.into(),
    }
}
