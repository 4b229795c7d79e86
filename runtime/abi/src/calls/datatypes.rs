//! The constructors of datatypes.

use std::collections::btree_map::Entry;
use std::rc::Rc;

use weft_core::datatype::{Datatype, Distribution, Order, TypeClass, Unit};
use weft_core::{Result, ensure};

use crate::handles::Object;
use crate::process::process;

type Type = Rc<Datatype>;

pub fn type_contiguous(large: bool, count: usize, old: Type) -> Result<Type> {
    old.contiguous(large, count)
}

macro_rules! in_unit {
    ($($unit:ident: $vector:ident, $indexed:ident, $indexed_block:ident;)*) => {$(
        pub fn $vector(large: bool, count: usize, block: usize, stride: isize, old: Type) -> Result<Type> {
            old.vector(large, count, block, stride, Unit::$unit)
        }

        pub fn $indexed(large: bool, blocks: Vec<usize>, places: Vec<isize>, old: Type) -> Result<Type> {
            old.indexed(large, &blocks, &places, Unit::$unit)
        }

        pub fn $indexed_block(large: bool, block: usize, places: Vec<isize>, old: Type) -> Result<Type> {
            old.indexed_block(large, block, &places, Unit::$unit)
        }
    )*};
}

in_unit! {
    Extents: type_vector, type_indexed, type_create_indexed_block;
    Bytes: type_create_hvector, type_create_hindexed, type_create_hindexed_block;
}

pub fn type_create_struct(
    large: bool,
    blocks: Vec<usize>,
    places: Vec<isize>,
    types: Vec<Type>,
) -> Result<Type> {
    Datatype::structure(large, &blocks, &places, &types)
}

pub fn type_create_subarray(
    large: bool,
    sizes: Vec<usize>,
    subsizes: Vec<usize>,
    starts: Vec<usize>,
    order: Order,
    old: Type,
) -> Result<Type> {
    old.subarray(large, [&sizes, &subsizes, &starts], order)
}

pub fn type_create_darray(
    large: bool,
    processes: usize,
    rank: usize,
    sizes: Vec<usize>,
    distributions: Vec<Distribution>,
    blocks: Vec<Option<usize>>,
    grid: Vec<usize>,
    order: Order,
    old: Type,
) -> Result<Type> {
    let dimensions: Vec<_> =
        (0..sizes.len()).map(|at| (sizes[at], distributions[at], blocks[at], grid[at])).collect();
    old.darray(large, (processes, rank), &dimensions, order)
}

pub fn type_create_resized(large: bool, old: Type, lower: isize, extent: isize) -> Result<Type> {
    old.resized(large, lower, extent)
}

pub fn type_dup(old: Type) -> Result<Type> {
    let copy = old.clone().duplicate()?;
    old.attributes.copy_into(&old.handle, &copy.attributes)?;
    Ok(copy)
}

fn fortran_kind(class: TypeClass, precision: Option<i32>, range: Option<i32>) -> Result<Type> {
    let mut known = process().fortran_kinds.borrow_mut();
    Ok(match known.entry((class as u8, precision, range)) {
        Entry::Occupied(entry) => entry.get().clone(),
        Entry::Vacant(entry) => entry.insert(Datatype::fortran_kind(class, precision, range)?).clone(),
    })
}

pub fn type_create_f90_integer(range: Option<i32>) -> Result<Type> {
    fortran_kind(TypeClass::Integer, None, range)
}

pub fn type_create_f90_real(precision: Option<i32>, range: Option<i32>) -> Result<Type> {
    fortran_kind(TypeClass::Real, precision, range)
}

pub fn type_create_f90_complex(precision: Option<i32>, range: Option<i32>) -> Result<Type> {
    fortran_kind(TypeClass::Complex, precision, range)
}

/// Only marks the type, since its plan for copying was made with it.
pub fn type_commit(datatype: Type) -> Result<()> {
    datatype.committed.set(true);
    Ok(())
}

pub fn type_free(datatype: &Type) -> Result<()> {
    ensure!(!datatype.recipe.is_predefined(), Type, "a predefined datatype cannot be freed");
    if datatype.has_one_handle() { datatype.attributes.delete_all(&datatype.handle) } else { Ok(()) }
}
