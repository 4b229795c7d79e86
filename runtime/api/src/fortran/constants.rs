//! The MPICH ABI's constants as Fortran has them.

use crate::Abi;
use crate::constants::{Constant, constants};

/// Integers, offsets and handles.
pub fn numbers() -> Vec<Constant> {
    let rows = include_str!("../../fortran/constants.txt").lines().filter(|row| !row.starts_with('#'));
    let own: Vec<_> = rows
        .filter_map(|row| row.split_once(' '))
        .map(|(name, value)| Constant { name, c_type: "int", value, meaning: "" })
        .collect();
    let mut shared = constants(Abi::Mpich);
    shared
        .retain(|constant| !constant.c_type.ends_with('*') && own.iter().all(|it| it.name != constant.name));
    // The tool interface is C's alone, but for its error classes.
    shared.retain(|constant| !constant.name.starts_with("MPI_T_") || !constant.meaning.is_empty());
    own.into_iter().filter(|constant| constant.value != "-").chain(shared).collect()
}

pub fn handle_types() -> Vec<&'static str> {
    let mut types: Vec<_> = numbers().iter().filter_map(Constant::handle_type).collect();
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
