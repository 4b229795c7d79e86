//! Reads and writes of files. Each way of positioning, independent or collective, has a blocking form, and a
//! nonblocking or a split one or both.

use std::rc::Rc;

use weft_core::Result;
use weft_core::file::Direction::{self, Read, Write};
use weft_core::file::Place::{At, Individual, Shared};
use weft_core::file::{Access, Buffer, File};
use weft_core::request::RequestId;

use super::point_to_point::report;
use crate::decode::Location;
use crate::views::Statuses;

const INDEPENDENT: bool = false;
const COLLECTIVE: bool = true;

macro_rules! form {
    ($form:ident $name:ident: $direction:ident, $collective:ident, $place:ident $(($offset:ident))?) => {
        form!($form $name($($offset: i64,)?) |buffer| {
            Access { direction: $direction, place: $place $(($offset))?, collective: $collective, buffer }
        });
    };
    (blocking $name:ident($($offset:tt)*) $access:expr) => {
        pub fn $name(file: Rc<File>, $($offset)* buffer: Buffer, status: Statuses) -> Result<()> {
            report(file.run(&$access(buffer)), status)
        }
    };
    (nonblocking $name:ident($($offset:tt)*) $access:expr) => {
        pub fn $name(file: Rc<File>, $($offset)* buffer: Buffer) -> Result<RequestId> {
            file.start($access(buffer))
        }
    };
    (split $name:ident($($offset:tt)*) $access:expr) => {
        pub fn $name(file: Rc<File>, $($offset)* buffer: Buffer) -> Result<()> {
            file.begin(&$access(buffer))
        }
    };
}

form!(blocking file_read_at: Read, INDEPENDENT, At(offset));
form!(nonblocking file_iread_at: Read, INDEPENDENT, At(offset));
form!(blocking file_write_at: Write, INDEPENDENT, At(offset));
form!(nonblocking file_iwrite_at: Write, INDEPENDENT, At(offset));

form!(blocking file_read_at_all: Read, COLLECTIVE, At(offset));
form!(nonblocking file_iread_at_all: Read, COLLECTIVE, At(offset));
form!(split file_read_at_all_begin: Read, COLLECTIVE, At(offset));
form!(blocking file_write_at_all: Write, COLLECTIVE, At(offset));
form!(nonblocking file_iwrite_at_all: Write, COLLECTIVE, At(offset));
form!(split file_write_at_all_begin: Write, COLLECTIVE, At(offset));

form!(blocking file_read: Read, INDEPENDENT, Individual);
form!(nonblocking file_iread: Read, INDEPENDENT, Individual);
form!(blocking file_write: Write, INDEPENDENT, Individual);
form!(nonblocking file_iwrite: Write, INDEPENDENT, Individual);

form!(blocking file_read_all: Read, COLLECTIVE, Individual);
form!(nonblocking file_iread_all: Read, COLLECTIVE, Individual);
form!(split file_read_all_begin: Read, COLLECTIVE, Individual);
form!(blocking file_write_all: Write, COLLECTIVE, Individual);
form!(nonblocking file_iwrite_all: Write, COLLECTIVE, Individual);
form!(split file_write_all_begin: Write, COLLECTIVE, Individual);

form!(blocking file_read_shared: Read, INDEPENDENT, Shared);
form!(nonblocking file_iread_shared: Read, INDEPENDENT, Shared);
form!(blocking file_write_shared: Write, INDEPENDENT, Shared);
form!(nonblocking file_iwrite_shared: Write, INDEPENDENT, Shared);

form!(blocking file_read_ordered: Read, COLLECTIVE, Shared);
form!(split file_read_ordered_begin: Read, COLLECTIVE, Shared);
form!(blocking file_write_ordered: Write, COLLECTIVE, Shared);
form!(split file_write_ordered_begin: Write, COLLECTIVE, Shared);

fn end(file: &File, direction: Direction, status: Statuses) -> Result<()> {
    report(file.end(direction)?, status)
}

pub fn end_read(file: Rc<File>, _: Location, status: Statuses) -> Result<()> {
    end(&file, Read, status)
}

pub fn end_write(file: Rc<File>, _: Location, status: Statuses) -> Result<()> {
    end(&file, Write, status)
}
