use std::ffi::c_int;
use std::rc::Rc;

use weft_core::{Info, Result};

/// The three languages' statuses have one layout.
#[cfg(not(feature = "standard"))]
pub fn copy_status(from: crate::views::Statuses, to: crate::views::Statuses) -> Result<()> {
    let status = from.get()?;
    to.required("the status to fill")?.update(0, |raw| *raw = status);
    Ok(())
}

pub fn abi_get_version() -> Result<(c_int, c_int)> {
    #[cfg(feature = "standard")]
    return Ok((crate::constants::MPI_ABI_VERSION, crate::constants::MPI_ABI_SUBVERSION));
    #[cfg(not(feature = "standard"))]
    return Ok((-1, -1));
}

pub fn abi_get_info() -> Result<Option<Rc<Info>>> {
    let sizes = ["mpi_aint_size", "mpi_count_size", "mpi_offset_size"].map(|key| (key, "8"));
    Ok(cfg!(feature = "standard").then(|| Info::of(sizes)))
}
