//! The Rust types of C's parameters, for the generators of the C edge and of the Fortran library.

use crate::kinds::{Class, Width};
use crate::procedure::{Direction, Parameter};

/// Returns the type of a parameter in a signature.
pub fn raw_type(parameter: &Parameter, large: bool) -> String {
    let class = parameter.kind.class;
    let by_value = parameter.direction == Direction::In
        && parameter.length.is_none()
        && matches!(
            class,
            Class::Integer(..) | Class::Logical | Class::Handle(_) | Class::Tool(..) | Class::CommandLine(_)
        );
    format!("{}{}", if by_value { "" } else { "*mut " }, element_type(class, large))
}

/// Returns the type of one value of a class, which a parameter is or points at.
pub fn element_type(class: Class, large: bool) -> &'static str {
    match class {
        Class::Integer(small, wide) => match if large { wide } else { small } {
            Width::Int | Width::Fint => "c_int",
            Width::Aint | Width::Count | Width::Offset => "i64",
        },
        Class::Logical | Class::Index | Class::Weights | Class::Tool(_, Width::Int) => "c_int",
        Class::Tool(..) => "usize",
        Class::Range => "[c_int; 3]",
        Class::Double => "f64",
        _ if class.is_wide_handle() => "isize",
        Class::Handle(_) => "Handle",
        Class::Status(_) => "RawStatus",
        Class::String => "c_char",
        Class::Strings("*") => "*mut c_char",
        Class::Strings(_) => "*mut *mut c_char",
        // Never read, and no wider than a register.
        Class::CommandLine(_) => "usize",
        Class::Buffer | Class::Pointer | Class::Opaque | Class::Callback(_) | Class::CountingCallback(_) => {
            "c_void"
        }
    }
}
