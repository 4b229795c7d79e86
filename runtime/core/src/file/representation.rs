//! Data representations. Data that needs converting passes through a copy of the whole transfer.

use std::rc::Rc;

use super::{Buffer, Direction};
use crate::datatype::{Datatype, Measure, external32};
use crate::{Result, Span, ensure, error};

#[derive(Clone)]
pub enum Representation {
    Native,
    /// This has the same bytes as the native one.
    Internal,
    External32,
    Custom(Rc<Custom>),
}

/// What `MPI_Register_datarep` was given. Without a converter, the bytes are the native ones.
pub struct Custom {
    pub name: Vec<u8>,
    pub read: Option<Converter>,
    pub write: Option<Converter>,
    pub size_of: Box<Measure>,
}

/// A user's conversion function.
pub struct Converter {
    /// The most elements that one call can count.
    pub most: usize,
    pub convert: Box<dyn Fn(Conversion) -> Result<()>>,
}

/// `count` basic elements of the buffer, from element `position` on, and their bytes as the file has them.
pub struct Conversion<'a> {
    pub buffer: &'a Buffer,
    pub position: usize,
    pub count: usize,
    pub stored: &'a mut [u8],
}

impl Representation {
    pub const PREDEFINED: [Representation; 3] =
        [Representation::Native, Representation::Internal, Representation::External32];

    pub fn name(&self) -> &[u8] {
        match self {
            Representation::Native => b"native",
            Representation::Internal => b"internal",
            Representation::External32 => b"external32",
            Representation::Custom(custom) => &custom.name,
        }
    }

    fn converts(&self) -> bool {
        !matches!(self, Representation::Native | Representation::Internal)
    }

    /// Returns the datatype as it lies in a file.
    pub(super) fn layout(&self, datatype: &Rc<Datatype>) -> Result<Rc<Datatype>> {
        match self {
            Representation::Native | Representation::Internal => Ok(datatype.clone()),
            Representation::External32 => datatype.stored(&|basic| Ok(external32::size(basic))),
            Representation::Custom(custom) => datatype.stored(&*custom.size_of),
        }
    }
}

/// A user's buffer, with its bytes as the file has them.
pub(super) struct Staged<'a> {
    pub bytes: Span,
    buffer: &'a Buffer,
    direction: Direction,
    /// The representation and the buffer's datatype in it, unless `bytes` is the buffer itself.
    converted: Option<(&'a Representation, Rc<Datatype>)>,
}

impl<'a> Staged<'a> {
    pub fn new(representation: &'a Representation, buffer: &'a Buffer, direction: Direction) -> Result<Self> {
        let Buffer { span, datatype, .. } = buffer;
        if !representation.converts() || span.is_empty() {
            return Ok(Staged { bytes: span.clone(), buffer, direction, converted: None });
        }
        let (layout, count) = (representation.layout(datatype)?, span.len() / datatype.size());
        let len = layout.size().checked_mul(count).filter(|len| *len <= isize::MAX as usize);
        let len =
            len.ok_or_else(|| error!(Count, "the converted data would be longer than 63 bits can count"))?;
        let bytes = Span::zeroed(len);
        match (direction, representation) {
            (Direction::Read, _) => {}
            (_, Representation::Custom(custom)) => convert(custom, direction, buffer, &layout, &bytes)?,
            _ => bytes.write(0, &span.lend(|packed| external32::encode(datatype, count, packed))),
        }
        Ok(Staged { bytes, buffer, direction, converted: Some((representation, layout)) })
    }

    /// Delivers what was read, and returns how many bytes of the buffer the `moved` bytes of the file stand for.
    pub fn finish(self, moved: usize) -> Result<usize> {
        let Some((representation, layout)) = &self.converted else { return Ok(moved) };
        let Buffer { span, datatype, .. } = self.buffer;
        // The end of the file may cut an element.
        let whole = (0..=moved).rev().find_map(|len| Some((len, layout.elements_in(len)?)));
        let (len, elements) = whole.unwrap_or_default();
        let native = datatype.stored(&|basic| Ok(basic.size()))?.bytes_of(elements).unwrap_or(0);
        let stored = self.bytes.slice(0..len);
        match (self.direction, representation) {
            (Direction::Write, _) => {}
            (_, Representation::Custom(custom)) => {
                convert(custom, self.direction, self.buffer, layout, &stored)?
            }
            _ => {
                let count = native.div_ceil(datatype.size());
                span.write(
                    0,
                    &stored.lend(|external| external32::decode(datatype, count, external))[..native],
                );
            }
        }
        Ok(native)
    }
}

fn convert(
    custom: &Custom,
    direction: Direction,
    buffer: &Buffer,
    layout: &Datatype,
    stored: &Span,
) -> Result<()> {
    let converter = if direction == Direction::Read { &custom.read } else { &custom.write };
    let Some(Converter { most, convert }) = converter else {
        ensure!(
            layout.size() == buffer.datatype.size(),
            Conversion,
            "the representation changes the size of the data, so it needs a conversion function"
        );
        let (from, to) =
            if direction == Direction::Read { (stored, &buffer.span) } else { (&buffer.span, stored) };
        to.copy_from(from);
        return Ok(());
    };
    let elements = layout.elements_in(stored.len()).unwrap_or(0);
    for position in (0..elements).step_by(*most) {
        let count = (elements - position).min(*most);
        let [start, end] = [position, position + count].map(|at| layout.bytes_of(at).unwrap_or(0));
        let call = |stored: &mut [u8]| convert(Conversion { buffer, position, count, stored });
        stored.slice(start..end).lend_mut(|stored| call(stored).map(|()| end - start))?;
    }
    Ok(())
}
