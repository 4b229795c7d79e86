//! `mpi.h`, for each ABI.

use crate::Abi;
use crate::constants::{Constant, constants};
use crate::kinds::{Class, Width};
use crate::procedure::{Direction, Function, Parameter};
use crate::table::procedures;

pub fn header(abi: Abi) -> String {
    let (title, types) = match abi {
        Abi::Mpich => ("MPICH ABI (libmpi.so.12)", include_str!("../abi/mpich.h")),
        Abi::Standard => ("MPI 5.0 standard ABI (libmpi_abi.so.1)", include_str!("../abi/standard.h")),
    };
    let callbacks = include_str!("../abi/callbacks.h");
    let tools = include_str!("../abi/tools.h");
    let version = env!("CARGO_PKG_VERSION");
    let definitions: String = constants(abi).iter().map(definition).collect();
    let procedures = procedures();
    let functions = procedures.iter().filter(|procedure| procedure.is_in(abi)).flat_map(|p| p.functions());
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
{definitions}
{prototypes}
#ifdef __cplusplus
}}
#endif

#endif
"#
    )
}

fn definition(constant: &Constant) -> String {
    let Constant { name, c_type, value, .. } = constant;
    match *c_type {
        // Bare, so that the preprocessor can compare them.
        "int" if value.starts_with('-') => format!("#define {name} ({value})\n"),
        "int" => format!("#define {name} {value}\n"),
        _ => format!("#define {name} (({c_type}){value})\n"),
    }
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
