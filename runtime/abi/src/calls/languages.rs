//! Conversions between languages, and the queries of the ABI.

use std::ffi::c_int;
use std::rc::Rc;

use weft_core::{Info, Result, Span, ensure, error};

/// Converts a status by copying it, since C and both Fortran interfaces have one layout.
#[cfg(not(abi = "standard"))]
pub fn copy_status(from: crate::views::Statuses, to: crate::views::Statuses) -> Result<()> {
    let status = from.get()?;
    to.required("the status to fill")?.update(0, |raw| *raw = status);
    Ok(())
}

pub fn abi_get_version() -> Result<(c_int, c_int)> {
    #[cfg(abi = "standard")]
    return Ok((crate::constants::MPI_ABI_VERSION, crate::constants::MPI_ABI_SUBVERSION));
    #[cfg(not(abi = "standard"))]
    return Ok((-1, -1));
}

pub fn abi_get_info() -> Result<Option<Rc<Info>>> {
    let sizes = ["mpi_aint_size", "mpi_count_size", "mpi_offset_size"].map(|key| (key, "8"));
    Ok(Some(Info::of(sizes)))
}

/// The sizes of Fortran's default kinds, which the predefined datatypes have in every variant.
const FORTRAN_SIZES: [(&str, &str); 4] =
    [("logical", "4"), ("integer", "4"), ("real", "4"), ("double_precision", "8")];
const OPTIONAL_TYPES: &str = "logical1 logical2 logical4 logical8 logical16 integer1 integer2 integer4 integer8 \
    integer16 real2 real4 real8 real16 complex4 complex8 complex16 complex32 double_complex";

pub fn abi_get_fortran_info() -> Result<Option<Rc<Info>>> {
    let sizes = FORTRAN_SIZES.map(|(name, size)| (format!("mpi_{name}_size"), size));
    let types = OPTIONAL_TYPES.split(' ').map(|name| (format!("mpi_{name}_supported"), "true"));
    let pairs: Vec<_> = sizes.into_iter().chain(types).collect();
    Ok(Some(Info::of(pairs.iter().map(|(key, value)| (key.as_str(), *value)))))
}

pub fn abi_set_fortran_info(_info: Rc<Info>) -> Result<()> {
    Err(error!(Abi, "the sizes of Fortran's types are set already; MPI_Abi_get_fortran_info gives them"))
}

pub fn abi_get_fortran_booleans(size: usize, truth: Span, falsehood: Span) -> Result<bool> {
    ensure!(
        matches!(size, 1 | 2 | 4 | 8 | 16),
        Arg,
        "logical_size is {size}; a LOGICAL has 1, 2, 4, 8 or 16 bytes"
    );
    truth.write(0, &i128::from(crate::system::weft_variant_fortran_true).to_le_bytes()[..size]);
    falsehood.write(0, &[0; 16][..size]);
    Ok(true)
}

pub fn abi_set_fortran_booleans(_size: usize, _truth: Span, _falsehood: Span) -> Result<()> {
    Err(error!(Abi, ".TRUE. and .FALSE. are set already; MPI_Abi_get_fortran_booleans gives them"))
}
