//! Packing and unpacking, in native form and in `external32`.

use std::rc::Rc;

use weft_core::comm::Comm;
use weft_core::datatype::{Datatype, external32};
use weft_core::{Result, Span, ensure, error};

/// Returns the `len` bytes of a packed buffer from `position`, and the position after them.
fn window(packed: &Span, position: usize, len: usize) -> Result<(Span, usize)> {
    let room = packed.len().saturating_sub(position);
    ensure!(
        position <= packed.len() && len <= room,
        Truncate,
        "{len} bytes are needed from position {position}, and the packed buffer has {room}"
    );
    Ok((packed.slice(position..position + len), position + len))
}

fn times(count: usize, size: usize) -> Result<usize> {
    count
        .checked_mul(size)
        .ok_or_else(|| error!(ValueTooLarge, "{count} elements are more bytes than can be counted"))
}

pub fn pack(data: Span, packed: Span, position: usize, _: Rc<Comm>) -> Result<usize> {
    let (window, end) = window(&packed, position, data.len())?;
    window.copy_from(&data);
    Ok(end)
}

pub fn unpack(packed: Span, position: usize, data: Span, _: Rc<Comm>) -> Result<usize> {
    let (window, end) = window(&packed, position, data.len())?;
    data.copy_from(&window);
    Ok(end)
}

pub fn pack_size(count: usize, datatype: Rc<Datatype>, _: Rc<Comm>) -> Result<usize> {
    times(count, datatype.size())
}

fn require_external32(representation: &[u8]) -> Result<()> {
    ensure!(representation == b"external32", UnsupportedDatarep, "datarep must be \"external32\"");
    Ok(())
}

fn count_in(data: &Span, datatype: &Datatype) -> usize {
    data.len().checked_div(datatype.size()).unwrap_or(0)
}

pub fn pack_external(
    representation: &[u8],
    data: Span,
    datatype: Rc<Datatype>,
    packed: Span,
    position: usize,
) -> Result<usize> {
    require_external32(representation)?;
    let external = external32::encode(&datatype, count_in(&data, &datatype), &data.to_vec());
    let (window, end) = window(&packed, position, external.len())?;
    window.write(0, &external);
    Ok(end)
}

pub fn unpack_external(
    representation: &[u8],
    packed: Span,
    position: usize,
    data: Span,
    datatype: Rc<Datatype>,
) -> Result<usize> {
    let count = count_in(&data, &datatype);
    let (window, end) =
        window(&packed, position, pack_external_size(representation, count, datatype.clone())?)?;
    data.write(0, &external32::decode(&datatype, count, &window.to_vec()));
    Ok(end)
}

pub fn pack_external_size(representation: &[u8], count: usize, datatype: Rc<Datatype>) -> Result<usize> {
    require_external32(representation)?;
    times(count, external32::size(&datatype))
}
