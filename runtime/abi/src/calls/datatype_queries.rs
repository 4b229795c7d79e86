//! Queries of datatypes, their names, and arithmetic on addresses.

use std::ffi::c_int;
use std::rc::Rc;

use weft_core::datatype::{Argument, Combiner, Datatype, Distribution, Order, Recipe, TypeClass};
use weft_core::{Result, ensure, error};

use super::with_length;
use crate::constants::*;
use crate::decode::Location;
use crate::handles::Object;

type Type = Rc<Datatype>;

pub fn type_size(datatype: Type) -> Result<Option<usize>> {
    Ok(Some(datatype.size()))
}

pub fn type_get_extent(datatype: Type) -> Result<(isize, isize)> {
    Ok((datatype.lower_bound(), datatype.extent()))
}

pub fn type_get_true_extent(datatype: Type) -> Result<(isize, isize)> {
    Ok(datatype.true_bounds())
}

/// A constructor's arguments as `MPI_Type_get_contents` returns them: integers, addresses and large counts.
type Numbers = (Vec<c_int>, Vec<isize>, Vec<isize>);

fn numbers(recipe: &Recipe, asked_large: bool) -> Result<Numbers> {
    ensure!(
        asked_large || !recipe.large,
        Type,
        "a _c constructor made the datatype; decode it with this call's _c form"
    );
    let (mut integers, mut addresses, mut counts) = Numbers::default();
    for argument in &recipe.arguments {
        match *argument {
            Argument::Count(value) | Argument::Bytes(value) if recipe.large => counts.push(value as isize),
            Argument::Bytes(value) => addresses.push(value as isize),
            Argument::Count(value) => integers.push(value as c_int),
            Argument::Int(value) => integers.push(value.unwrap_or(MPI_UNDEFINED)),
            Argument::Block(block) => {
                integers.push(block.map_or(MPI_DISTRIBUTE_DFLT_DARG, |block| block as c_int))
            }
            Argument::Order(Order::C) => integers.push(MPI_ORDER_C),
            Argument::Order(Order::Fortran) => integers.push(MPI_ORDER_FORTRAN),
            Argument::Distribution(Distribution::Block) => integers.push(MPI_DISTRIBUTE_BLOCK),
            Argument::Distribution(Distribution::Cyclic) => integers.push(MPI_DISTRIBUTE_CYCLIC),
            Argument::Distribution(Distribution::None) => integers.push(MPI_DISTRIBUTE_NONE),
        }
    }
    Ok((integers, addresses, counts))
}

pub fn type_get_envelope(large: bool, datatype: Type) -> Result<(usize, usize, usize, usize, Combiner)> {
    let (integers, addresses, counts) = numbers(&datatype.recipe, large)?;
    Ok((integers.len(), addresses.len(), counts.len(), datatype.recipe.types.len(), datatype.recipe.combiner))
}

type Contents = (Vec<c_int>, Vec<isize>, Vec<isize>, Vec<Type>);

pub fn type_get_contents(large: bool, datatype: Type) -> Result<Contents> {
    ensure!(datatype.recipe.combiner != Combiner::Named, Type, "a named datatype has no contents");
    let (integers, addresses, counts) = numbers(&datatype.recipe, large)?;
    Ok((integers, addresses, counts, datatype.recipe.types.clone()))
}

fn named(wanted: &str) -> Option<Type> {
    Datatype::at(PREDEFINED_DATATYPE.iter().position(|(name, _)| *name == wanted)? as u32)
}

pub fn type_match_size(class: TypeClass, size: usize) -> Result<Type> {
    let name = format!("MPI_{class:?}{size}").to_uppercase();
    named(&name).ok_or_else(|| error!(Arg, "size is {size}, and there is no {name}"))
}

/// Returns the datatype of a value and an index, if MPI has a name for that pair.
pub fn type_get_value_index(value: Type, index: Type) -> Result<Option<Type>> {
    let names = value.predefined_name().zip(index.predefined_name());
    Ok(names.and_then(|(value, index)| Datatype::pair_name(value, index)).and_then(named))
}

pub fn type_set_name(datatype: Type, name: &[u8]) -> Result<()> {
    datatype.name.replace(name.into());
    Ok(())
}

pub fn type_get_name(datatype: Option<Type>) -> Result<(Vec<u8>, usize)> {
    Ok(with_length(
        datatype.map_or("MPI_DATATYPE_NULL".into(), |it| it.name.borrow().clone()),
        MPI_MAX_OBJECT_NAME,
    ))
}

pub fn get_address(location: Location) -> Result<isize> {
    Ok(location.address())
}

pub fn aint_add(base: i64, displacement: i64) -> i64 {
    base.wrapping_add(displacement)
}

pub fn aint_diff(first: i64, second: i64) -> i64 {
    first.wrapping_sub(second)
}

#[cfg(not(abi = "standard"))]
pub fn type_extent(datatype: Type) -> Result<isize> {
    Ok(datatype.extent())
}

#[cfg(not(abi = "standard"))]
pub fn type_lb(datatype: Type) -> Result<isize> {
    Ok(datatype.lower_bound())
}

#[cfg(not(abi = "standard"))]
pub fn type_ub(datatype: Type) -> Result<isize> {
    Ok(datatype.lower_bound() + datatype.extent())
}
