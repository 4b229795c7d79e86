//! Each family's constants as Fortran has them.

use super::Family;
use crate::Abi;
use crate::constants::{Constant, constants};

/// Returns the constants that are integers, offsets or handles.
pub fn numbers(family: Family) -> Vec<Constant> {
    let rows = include_str!("../../fortran/constants.txt").lines().filter(|row| !row.starts_with('#'));
    // Nothing that is generated for Open MPI's programs depends on the differences in their ABI.
    let own: Vec<_> = rows
        .filter(|_| family == Family::Mpich)
        .filter_map(|row| row.split_once(' '))
        .map(|(name, value)| Constant { name, c_type: "int", value, meaning: "" })
        .collect();
    let mut shared = constants(family.abi());
    shared
        .retain(|constant| !constant.c_type.ends_with('*') && own.iter().all(|it| it.name != constant.name));
    // The tool interface is C's alone, but for its error classes.
    shared.retain(|constant| !constant.name.starts_with("MPI_T_") || !constant.meaning.is_empty());
    own.into_iter().filter(|constant| constant.value != "-").chain(shared).collect()
}

/// Returns the number of integers in a status.
pub fn status_size(family: Family) -> usize {
    let size =
        constants(family.abi()).iter().find(|it| it.name == "MPI_F_STATUS_SIZE").and_then(Constant::number);
    size.expect("the table has MPI_F_STATUS_SIZE") as usize
}

/// Generates C's constants for the library's own code, with each handle as Fortran's integer.
pub fn constants_module(family: Family) -> String {
    let constants = constants(family.abi());
    let definition = |constant: &Constant| {
        let is_integer = constant.c_type == "int" || constant.handle_type().is_some();
        let of = if is_integer { "c_int" } else { "isize" };
        Some(format!("pub const {}: {of} = {};\n", constant.name, constant.number()?))
    };
    let datatypes = constants.iter().filter(|it| it.handle_type() == Some("Datatype"));
    let last = datatypes.filter_map(Constant::number).max().unwrap_or(0);
    constants.iter().filter_map(definition).collect::<String>()
        + &format!("pub const LAST_PREDEFINED_DATATYPE: c_int = {last};\n")
}

pub fn handle_types(family: Family) -> Vec<&'static str> {
    let mut types: Vec<_> = numbers(family).iter().filter_map(Constant::handle_type).collect();
    types.sort_unstable();
    types.dedup();
    types
}

/// A callback that MPI provides, such as `MPI_COMM_DUP_FN`.
pub struct Predefined {
    pub name: &'static str,
    /// Its type, such as `MPI_Comm_copy_attr_function`.
    pub interface: &'static str,
}

pub fn predefined_callbacks() -> Vec<Predefined> {
    let callback = |Constant { name, c_type, .. }| {
        let interface = c_type.strip_suffix('*').filter(|pointee| pointee.contains("_function"))?;
        Some(Predefined { name, interface })
    };
    constants(Abi::Mpich).into_iter().filter_map(callback).collect()
}
