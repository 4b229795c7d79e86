//! Decodes the arguments of one-sided communication.

use std::ffi::{c_int, c_void};

use weft_core::window::Target;
use weft_core::{Rank, Result, Span, ensure, error};

use super::buffers::committed;
use super::{Operand, bytes, count, operand, rank, window_size};
use crate::argument::Arg;
use crate::constants::*;

/// The assertions of a synchronisation call that make a difference here.
pub struct Assertions {
    pub no_check: bool,
    pub no_succeed: bool,
}

pub fn assertions(Arg { name, raw }: Arg<c_int>) -> Result<Assertions> {
    let known =
        MPI_MODE_NOCHECK | MPI_MODE_NOSTORE | MPI_MODE_NOPUT | MPI_MODE_NOPRECEDE | MPI_MODE_NOSUCCEED;
    ensure!(
        raw & !known == 0,
        Assert,
        "{name} is {raw}; it must be zero or combine the MPI_MODE_NO… constants"
    );
    Ok(Assertions { no_check: raw & MPI_MODE_NOCHECK != 0, no_succeed: raw & MPI_MODE_NOSUCCEED != 0 })
}

/// Returns whether the lock is exclusive.
pub fn lock_type(Arg { name, raw }: Arg<c_int>) -> Result<bool> {
    match raw {
        MPI_LOCK_EXCLUSIVE | MPI_LOCK_SHARED => Ok(raw == MPI_LOCK_EXCLUSIVE),
        _ => Err(error!(LockType, "{name} is {raw}; it must be MPI_LOCK_EXCLUSIVE or MPI_LOCK_SHARED")),
    }
}

pub fn disp_unit(Arg { name, raw }: Arg<impl Into<i64>>) -> Result<isize> {
    let unit = raw.into();
    ensure!(unit > 0, Disp, "{name} is {unit}; it must be one or more");
    Ok(unit as isize)
}

/// Decodes memory for a window, with its address.
///
/// # Safety
/// It stays valid for as long as it is in the window.
pub unsafe fn exposed(base: Arg<*mut c_void>, size: Arg<i64>) -> Result<(usize, Span)> {
    window_size(size)?;
    // SAFETY: the same condition.
    Ok((base.raw.expose_provenance(), unsafe { bytes(base, size) }?))
}

/// # Safety
/// As for [`operand`].
#[inline(always)]
pub unsafe fn element(base: Arg<*mut c_void>, datatype: Arg<Handle>) -> Result<Operand> {
    // SAFETY: the same condition.
    unsafe { operand(base, Arg::new("count", 1), datatype) }
}

#[inline(always)]
pub fn target(
    process: Arg<c_int>,
    displacement: Arg<i64>,
    elements: Arg<impl Into<i64>>,
    datatype: Arg<Handle>,
) -> Result<Target> {
    let rank = rank(process)?;
    let count = count(elements)?;
    let datatype = if count > 0 && rank != Rank::Null { Some(committed(datatype)?) } else { None };
    Ok(Target { rank, displacement: displacement.raw as isize, count, datatype })
}

#[inline(always)]
pub fn target_element(process: Arg<c_int>, displacement: Arg<i64>, datatype: Arg<Handle>) -> Result<Target> {
    let target = target(process, displacement, Arg::new("count", 1), datatype)?;
    let is_predefined = target.datatype.as_ref().is_none_or(|datatype| datatype.recipe.is_predefined());
    ensure!(is_predefined, Type, "{} must be predefined", { datatype.name });
    Ok(target)
}
