//! The archives behind `mpicc -static`.

use object::Object;

use super::Builder;
use crate::error::{Context, Result};
use crate::files;

/// The linker script that merges sections. With a section for each function, the sections' names would be a third of
/// the archive.
const MERGE: &str = "SECTIONS {
    .text 0 : { *(.text .text.*) }
    .rodata 0 : { *(.rodata .rodata.*) }
    .data.rel.ro 0 : { *(.data.rel.ro .data.rel.ro.*) }
    .gcc_except_table 0 : { *(.gcc_except_table .gcc_except_table.*) }
}";

/// Makes the static twin of the installed library `soname` from the same `inputs`, in the work folder.
///
/// It is one object in which only that library's exports are global. Rust's standard library is inside,
/// and would otherwise collide with the copy in any other Rust archive of the program.
pub(super) fn install(builder: &Builder, soname: &str, inputs: &[&str]) -> Result<()> {
    let shared = builder.folder.join("lib").join(soname);
    let bytes = files::read(&shared)?;
    let exports = object::File::parse(&*bytes).and_then(|file| file.exports()).cannot("read", &shared)?;
    let listed = |before: &str| -> String {
        exports.iter().map(|export| format!("{before}{}\n", String::from_utf8_lossy(export.name()))).collect()
    };
    files::write(&builder.work.join("roots"), listed("-u "))?;
    files::write(&builder.work.join("merge.ld"), MERGE)?;
    files::write(&builder.work.join("globals"), listed(""))?;

    let objects = inputs.iter().filter(|input| !input.starts_with('-'));
    let prelink =
        ["-r", "-Tmerge.ld", "--gc-sections", "--force-group-allocation", "-z", "noexecstack", "@roots"];
    builder.log.run(builder.command("ld").args(prelink).args(objects).args(["-o", "weft.o"]))?;
    builder.log.run(builder.command("objcopy").args([
        "--keep-global-symbols=globals",
        "--strip-unneeded",
        "weft.o",
    ]))?;
    let archive = shared.with_extension("").with_extension("a");
    builder.log.run(builder.command("ar").arg("rcsD").arg(archive).arg("weft.o"))
}
