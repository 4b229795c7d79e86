//! Decodes integers, by what they mean.

use std::ffi::{CStr, c_char, c_int};

use weft_core::comm::Comm;
use weft_core::datatype::{Distribution, Order, TypeClass};
use weft_core::{Class, Error, Rank, Result, error};

use crate::argument::Arg;
use crate::constants::*;

#[cold]
#[inline(never)]
fn wrong(class: Class, name: &str, value: i64, expected: &str) -> Error {
    Error::new(class, format_args!("{name} is {value}; it must be {expected}"))
}

#[inline(always)]
fn natural(class: Class, Arg { name, raw }: Arg<impl Into<i64>>) -> Result<usize> {
    let value = raw.into();
    usize::try_from(value).map_err(|_| wrong(class, name, value, "zero or more"))
}

macro_rules! naturals {
    ($($class:ident: $($kind:ident),*;)*) => {$($(
        #[inline(always)]
        pub fn $kind(argument: Arg<impl Into<i64>>) -> Result<usize> { natural(Class::$class, argument) }
    )*)*};
}

naturals! {
    Count: count, small_count, large_count;
    Arg: length, extent_count, size, byte_size;
    Dims: dimensions;
    Size: window_size;
}

pub fn offset(argument: Arg<impl Into<i64>>) -> Result<isize> {
    Ok(argument.raw.into() as isize)
}

pub use {offset as address, offset as byte_offset, offset as large_offset};

pub fn int(argument: Arg<c_int>) -> Result<c_int> {
    Ok(argument.raw)
}

pub fn range(argument: Arg<[c_int; 3]>) -> Result<[c_int; 3]> {
    Ok(argument.raw)
}

pub fn int_or_undefined(argument: Arg<c_int>) -> Result<Option<c_int>> {
    Ok((argument.raw != MPI_UNDEFINED).then_some(argument.raw))
}

pub fn logical(argument: Arg<c_int>) -> Result<bool> {
    Ok(argument.raw != 0)
}

/// # Safety
/// The pointer is null or a string that outlives the call.
pub unsafe fn string<'a>(argument: Arg<*mut c_char>) -> Result<&'a [u8]> {
    argument.require()?;
    // SAFETY: it is not null.
    Ok(unsafe { CStr::from_ptr(argument.raw) }.to_bytes())
}

#[inline(always)]
pub fn tag(argument: Arg<c_int>) -> Result<i32> {
    natural(Class::Tag, argument).map(|_| argument.raw)
}

#[inline(always)]
pub fn tag_or_any(argument: Arg<c_int>) -> Result<Option<i32>> {
    if argument.raw == MPI_ANY_TAG { Ok(None) } else { tag(argument).map(Some) }
}

pub fn color(argument: Arg<c_int>) -> Result<Option<u32>> {
    int_or_undefined(argument)?.map(|_| Ok(length(argument)? as u32)).transpose()
}

#[inline(always)]
pub fn rank(argument: Arg<c_int>) -> Result<Rank> {
    if argument.raw == MPI_PROC_NULL {
        Ok(Rank::Null)
    } else {
        Ok(Rank::Of(natural(Class::Rank, argument)? as u32))
    }
}

/// Decodes a rank below `size`, or one of the special values in `words`.
#[inline(always)]
fn rank_among(
    class: Class,
    Arg { name, raw }: Arg<c_int>,
    size: u32,
    words: &[(c_int, Rank)],
) -> Result<Rank> {
    #[cold]
    #[inline(never)]
    fn outside(class: Class, name: &str, raw: c_int, size: u32) -> Error {
        wrong(class, name, raw.into(), &format!("a rank of the communicator, from 0 to {}", size - 1))
    }
    if (raw as u32) < size {
        return Ok(Rank::Of(raw as u32));
    }
    words
        .iter()
        .find(|(word, _)| *word == raw)
        .map(|(_, rank)| *rank)
        .ok_or_else(|| outside(class, name, raw, size))
}

#[inline(always)]
pub fn destination(argument: Arg<c_int>, comm: &Comm) -> Result<Rank> {
    rank_among(Class::Rank, argument, comm.others().size(), &[(MPI_PROC_NULL, Rank::Null)])
}

#[inline(always)]
pub fn source(argument: Arg<c_int>, comm: &Comm) -> Result<Rank> {
    rank_among(
        Class::Rank,
        argument,
        comm.others().size(),
        &[(MPI_ANY_SOURCE, Rank::Any), (MPI_PROC_NULL, Rank::Null)],
    )
}

pub fn root(argument: Arg<c_int>, comm: &Comm) -> Result<Rank> {
    let words: &[_] =
        if comm.remote.is_some() { &[(MPI_ROOT, Rank::Root), (MPI_PROC_NULL, Rank::Null)] } else { &[] };
    rank_among(Class::Root, argument, comm.others().size(), words)
}

pub fn member(argument: Arg<c_int>, comm: &Comm) -> Result<u32> {
    rank_among(Class::Rank, argument, comm.size(), &[]).map(|_| argument.raw as u32)
}

macro_rules! choices {
    ($($kind:ident -> $type:ty { $($constant:ident => $value:expr,)* })*) => {$(
        pub fn $kind(Arg { name, raw }: Arg<c_int>) -> Result<$type> {
            match raw {
                $($constant => Ok($value),)*
                _ => Err(error!(Arg, "{name} is {raw}; it must be one of {}", stringify!($($constant),*))),
            }
        }
    )*};
}

/// The argument of `MPI_Comm_split_type` that says how to split.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SplitType {
    Shared,
    HardwareGuided,
    ResourceGuided,
    Unguided,
    Undefined,
    #[cfg(abi = "open-mpi")]
    Everyone,
    #[cfg(abi = "open-mpi")]
    Unit(weft_topology::Level),
}

pub fn split_type(argument: Arg<c_int>) -> Result<SplitType> {
    #[cfg(abi = "open-mpi")]
    match argument.raw {
        OMPI_COMM_TYPE_BOARD | OMPI_COMM_TYPE_HOST => return Ok(SplitType::Shared),
        OMPI_COMM_TYPE_CU | OMPI_COMM_TYPE_CLUSTER => return Ok(SplitType::Everyone),
        OMPI_COMM_TYPE_HWTHREAD..=OMPI_COMM_TYPE_NUMA => {
            use weft_topology::Level::*;
            // These are in the order of Open MPI's constants.
            let levels = [Thread, Core, L1, L2, L3, Socket, Numa];
            return Ok(SplitType::Unit(levels[(argument.raw - OMPI_COMM_TYPE_HWTHREAD) as usize]));
        }
        _ => {}
    }
    standard_split_type(argument)
}

choices! {
    thread_level -> c_int {
        MPI_THREAD_SINGLE => MPI_THREAD_SINGLE,
        MPI_THREAD_FUNNELED => MPI_THREAD_FUNNELED,
        MPI_THREAD_SERIALIZED => MPI_THREAD_SERIALIZED,
        MPI_THREAD_MULTIPLE => MPI_THREAD_MULTIPLE,
    }
    order -> Order { MPI_ORDER_C => Order::C, MPI_ORDER_FORTRAN => Order::Fortran, }
    distribution -> Distribution {
        MPI_DISTRIBUTE_BLOCK => Distribution::Block,
        MPI_DISTRIBUTE_CYCLIC => Distribution::Cyclic,
        MPI_DISTRIBUTE_NONE => Distribution::None,
    }
    typeclass -> TypeClass {
        MPI_TYPECLASS_INTEGER => TypeClass::Integer,
        MPI_TYPECLASS_REAL => TypeClass::Real,
        MPI_TYPECLASS_COMPLEX => TypeClass::Complex,
    }
    standard_split_type -> SplitType {
        MPI_COMM_TYPE_SHARED => SplitType::Shared,
        MPI_COMM_TYPE_HW_GUIDED => SplitType::HardwareGuided,
        MPI_COMM_TYPE_RESOURCE_GUIDED => SplitType::ResourceGuided,
        MPI_COMM_TYPE_HW_UNGUIDED => SplitType::Unguided,
        MPI_UNDEFINED => SplitType::Undefined,
    }
}

pub fn distribution_block(argument: Arg<c_int>) -> Result<Option<usize>> {
    (argument.raw != MPI_DISTRIBUTE_DFLT_DARG).then(|| length(argument)).transpose()
}
