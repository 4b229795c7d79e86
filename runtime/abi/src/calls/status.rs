//! Reads and writes the fields of a status.

use std::ffi::c_int;
use std::rc::Rc;

use weft_core::datatype::Datatype;
use weft_core::{Result, Status, error};

use crate::views::{RawStatus, Statuses};

pub fn get_count(status: Statuses, datatype: Rc<Datatype>) -> Result<Option<usize>> {
    let bytes = status.get()?.get().bytes;
    let size = datatype.size();
    Ok(bytes.is_multiple_of(size).then(|| bytes.checked_div(size).unwrap_or(0)))
}

pub fn get_elements(status: Statuses, datatype: Rc<Datatype>) -> Result<Option<usize>> {
    Ok(datatype.elements_in(status.get()?.get().bytes))
}

pub fn test_cancelled(status: Statuses) -> Result<bool> {
    Ok(status.get()?.get().cancelled)
}

fn change(status: Statuses, change: impl FnOnce(&mut RawStatus)) -> Result<()> {
    status.update(0, change);
    Ok(())
}

pub fn status_set_elements(status: Statuses, datatype: Rc<Datatype>, count: usize) -> Result<()> {
    let bytes = datatype.bytes_of(count).filter(|bytes| *bytes <= isize::MAX as usize);
    let bytes =
        bytes.ok_or_else(|| error!(Count, "{count} elements are more bytes than 63 bits can count"))?;
    change(status, |raw| raw.set(Status { bytes, ..raw.get() }))
}

pub fn status_set_cancelled(status: Statuses, cancelled: bool) -> Result<()> {
    change(status, |raw| raw.set(Status { cancelled, ..raw.get() }))
}

macro_rules! fields {
    ($($field:ident: $get:ident, $set:ident;)*) => {$(
        pub fn $get(status: Statuses) -> Result<c_int> { Ok(status.get()?.$field) }
        pub fn $set(status: Statuses, value: c_int) -> Result<()> { change(status, |raw| raw.$field = value) }
    )*};
}

fields! {
    source: status_get_source, status_set_source;
    tag: status_get_tag, status_set_tag;
    error: status_get_error, status_set_error;
}
