//! Each place and way of taking part has a blocking form, and a nonblocking or a split one or both.

use std::rc::Rc;

use weft_core::Result;
use weft_core::file::Direction::{self, Read, Write};
use weft_core::file::Place::{At, Individual, Shared};
use weft_core::file::{Access, Buffer, File};
use weft_core::request::RequestId;

use super::point_to_point::report;
use crate::decode::Location;
use crate::views::Statuses;

const ALONE: bool = false;
const TOGETHER: bool = true;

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

form!(blocking file_read_at: Read, ALONE, At(offset));
form!(nonblocking file_iread_at: Read, ALONE, At(offset));
form!(blocking file_write_at: Write, ALONE, At(offset));
form!(nonblocking file_iwrite_at: Write, ALONE, At(offset));

form!(blocking file_read_at_all: Read, TOGETHER, At(offset));
form!(nonblocking file_iread_at_all: Read, TOGETHER, At(offset));
form!(split file_read_at_all_begin: Read, TOGETHER, At(offset));
form!(blocking file_write_at_all: Write, TOGETHER, At(offset));
form!(nonblocking file_iwrite_at_all: Write, TOGETHER, At(offset));
form!(split file_write_at_all_begin: Write, TOGETHER, At(offset));

form!(blocking file_read: Read, ALONE, Individual);
form!(nonblocking file_iread: Read, ALONE, Individual);
form!(blocking file_write: Write, ALONE, Individual);
form!(nonblocking file_iwrite: Write, ALONE, Individual);

form!(blocking file_read_all: Read, TOGETHER, Individual);
form!(nonblocking file_iread_all: Read, TOGETHER, Individual);
form!(split file_read_all_begin: Read, TOGETHER, Individual);
form!(blocking file_write_all: Write, TOGETHER, Individual);
form!(nonblocking file_iwrite_all: Write, TOGETHER, Individual);
form!(split file_write_all_begin: Write, TOGETHER, Individual);

form!(blocking file_read_shared: Read, ALONE, Shared);
form!(nonblocking file_iread_shared: Read, ALONE, Shared);
form!(blocking file_write_shared: Write, ALONE, Shared);
form!(nonblocking file_iwrite_shared: Write, ALONE, Shared);

form!(blocking file_read_ordered: Read, TOGETHER, Shared);
form!(split file_read_ordered_begin: Read, TOGETHER, Shared);
form!(blocking file_write_ordered: Write, TOGETHER, Shared);
form!(split file_write_ordered_begin: Write, TOGETHER, Shared);

fn end(file: &File, direction: Direction, status: Statuses) -> Result<()> {
    report(file.end(direction)?, status)
}

pub fn end_read(file: Rc<File>, _: Location, status: Statuses) -> Result<()> {
    end(&file, Read, status)
}

pub fn end_write(file: Rc<File>, _: Location, status: Statuses) -> Result<()> {
    end(&file, Write, status)
}
