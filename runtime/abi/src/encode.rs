//! One function for each kind of output in the API table. It gives the ABI's form of a body's result.

use std::ffi::c_int;
use std::rc::Rc;

use weft_core::attributes::{AttributeValue, Keyval};
use weft_core::comm::{Claimed, Comm, Topology};
use weft_core::datatype::{Combiner, Datatype, Unit};
use weft_core::errhandler::Errhandler;
use weft_core::file::{File, Mode};
use weft_core::op::Op;
use weft_core::request::{Attachment, RequestId};
use weft_core::window::Window;
use weft_core::{Comparison, Group, Info, Rank, Result, Session, error};

use crate::constants::*;
use crate::handles::{Object, REQUEST_TAG, tagged};

pub fn int<T>(value: T) -> Result<T> {
    Ok(value)
}

pub use {int as pointer, int as thread_level};
pub use {int as registration, int as source_order, int as ticks};
pub use {int as cvar_handle, int as enumeration, int as pvar_handle, int as pvar_session};

pub fn logical(value: bool) -> Result<c_int> {
    Ok(value.into())
}

pub fn size<R: TryFrom<usize>>(value: usize) -> Result<R> {
    R::try_from(value)
        .map_err(|_| error!(ValueTooLarge, "the result, {value}, does not fit; use the call's _c form"))
}

pub use {size as byte_size, size as dimensions, size as length, size as window_size};

pub fn disp_unit<R: TryFrom<usize>>(unit: isize) -> Result<R> {
    size(unit as usize)
}

pub fn count_or_undefined<R: TryFrom<usize> + From<c_int>>(value: Option<usize>) -> Result<R> {
    Ok(value.and_then(|value| R::try_from(value).ok()).unwrap_or(MPI_UNDEFINED.into()))
}

pub use {count_or_undefined as large_count_or_undefined, count_or_undefined as length_or_undefined};

pub fn index(position: impl Into<Option<usize>>) -> Result<c_int> {
    count_or_undefined(position.into())
}

pub fn address(value: isize) -> Result<i64> {
    Ok(value as i64)
}

pub use {address as byte_offset, address as large_offset};

#[inline(always)]
pub fn rank_number(rank: Rank) -> c_int {
    match rank {
        Rank::Of(rank) => rank as c_int,
        Rank::Any => MPI_ANY_SOURCE,
        Rank::Null => MPI_PROC_NULL,
        Rank::Root => MPI_ROOT,
        Rank::Undefined => MPI_UNDEFINED,
    }
}

pub fn rank(rank: Rank) -> Result<c_int> {
    Ok(rank_number(rank))
}

pub fn comparison(comparison: Comparison) -> Result<c_int> {
    Ok(match comparison {
        Comparison::Identical => MPI_IDENT,
        Comparison::Congruent => MPI_CONGRUENT,
        Comparison::Similar => MPI_SIMILAR,
        Comparison::Unequal => MPI_UNEQUAL,
    })
}

pub fn topology(topology: Option<Rc<Topology>>) -> Result<c_int> {
    Ok(match topology.as_deref() {
        Some(Topology::Grid(_)) => MPI_CART,
        Some(Topology::Graph(_)) => MPI_GRAPH,
        Some(Topology::Distributed { .. }) => MPI_DIST_GRAPH,
        None => MPI_UNDEFINED,
    })
}

pub fn combiner(combiner: Combiner) -> Result<c_int> {
    Ok(match combiner {
        Combiner::Named => MPI_COMBINER_NAMED,
        Combiner::Dup => MPI_COMBINER_DUP,
        Combiner::Contiguous => MPI_COMBINER_CONTIGUOUS,
        Combiner::Vector(Unit::Extents) => MPI_COMBINER_VECTOR,
        Combiner::Vector(Unit::Bytes) => MPI_COMBINER_HVECTOR,
        Combiner::Indexed(Unit::Extents) => MPI_COMBINER_INDEXED,
        Combiner::Indexed(Unit::Bytes) => MPI_COMBINER_HINDEXED,
        Combiner::IndexedBlock(Unit::Extents) => MPI_COMBINER_INDEXED_BLOCK,
        Combiner::IndexedBlock(Unit::Bytes) => MPI_COMBINER_HINDEXED_BLOCK,
        Combiner::Struct => MPI_COMBINER_STRUCT,
        Combiner::Subarray => MPI_COMBINER_SUBARRAY,
        Combiner::Darray => MPI_COMBINER_DARRAY,
        Combiner::Resized => MPI_COMBINER_RESIZED,
        Combiner::FortranInteger => MPI_COMBINER_F90_INTEGER,
        Combiner::FortranReal => MPI_COMBINER_F90_REAL,
        Combiner::FortranComplex => MPI_COMBINER_F90_COMPLEX,
    })
}

/// Gives the program a handle to an object, or the null handle for `None`.
fn object<T: Object>(object: impl Into<Option<Rc<T>>>) -> Result<Handle> {
    object.into().map_or(Ok(T::NULL), T::hand_out)
}

macro_rules! objects {
    ($($kind:ident: $type:ty),*) => {
        $(pub fn $kind(it: impl Into<Option<Rc<$type>>>) -> Result<Handle> { object(it) })*
    };
}

objects!(comm: Comm, datatype: Datatype, errhandler: Errhandler, op: Op, info: Info, session: Session);
objects!(win: Window, file: File);

pub fn file_offset(offset: u64) -> Result<i64> {
    i64::try_from(offset).map_err(|_| error!(ValueTooLarge, "the offset, {offset}, does not fit in 63 bits"))
}

/// Each access mode of a file, as the ABI's bit and as the core's.
pub const FILE_MODES: [(c_int, u16); 9] = [
    (MPI_MODE_RDONLY, Mode::READ_ONLY),
    (MPI_MODE_WRONLY, Mode::WRITE_ONLY),
    (MPI_MODE_RDWR, Mode::READ_WRITE),
    (MPI_MODE_CREATE, Mode::CREATE),
    (MPI_MODE_EXCL, Mode::EXCLUSIVE),
    (MPI_MODE_DELETE_ON_CLOSE, Mode::DELETE_ON_CLOSE),
    (MPI_MODE_UNIQUE_OPEN, Mode::UNIQUE_OPEN),
    (MPI_MODE_SEQUENTIAL, Mode::SEQUENTIAL),
    (MPI_MODE_APPEND, Mode::APPEND),
];

pub fn amode(mode: Mode) -> Result<c_int> {
    Ok(FILE_MODES.iter().filter(|(_, flag)| mode.has(*flag)).map(|(bit, _)| bit).sum())
}

pub fn group(group: Rc<Group>) -> Result<Handle> {
    if group.size() == 0 { Ok(MPI_GROUP_EMPTY) } else { group.hand_out() }
}

pub fn message(message: impl Into<Option<Rc<Claimed>>>) -> Result<Handle> {
    match message.into() {
        Some(message) if message.status.source == Rank::Null => Ok(MPI_MESSAGE_NO_PROC),
        message => object::<Claimed>(message),
    }
}

#[inline(always)]
pub fn request(request: RequestId) -> Result<Handle> {
    tagged(REQUEST_TAG, request.0)
}

pub fn keyval(keyval: Option<Rc<Keyval>>) -> Result<c_int> {
    object::<Keyval>(keyval)
}

/// Returns an attribute's value as C sees it, which for Fortran's integers is their address.
pub fn attribute_word(value: &AttributeValue) -> usize {
    match value {
        AttributeValue::Pointer(pointer) => *pointer,
        AttributeValue::Address(value) => Rc::as_ptr(value).expose_provenance(),
        AttributeValue::Integer(value) => Rc::as_ptr(value).expose_provenance(),
    }
}

pub fn attribute(value: AttributeValue) -> Result<usize> {
    Ok(attribute_word(&value))
}

/// Encodes the address of a detached buffer.
pub fn detached(attachment: Option<Attachment>) -> Result<usize> {
    Ok(match attachment {
        Some(Attachment::Fixed { address, .. }) => address,
        Some(Attachment::Automatic) => MPI_BUFFER_AUTOMATIC as usize,
        None => 0,
    })
}
