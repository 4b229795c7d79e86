//! The libraries by which a variant of the bundled runtime runs programs built with Open MPI 4 and 5.

use weft_api::kit::{self, Library};

use super::{Builder, bundled, embedded, glibc};
use crate::error::Result;
use crate::files;

const CXX_LIBRARY: &str = "libmpi_cxx.so.40";

pub(super) fn install(builder: &Builder) -> Result<()> {
    let [header, in_fortran] = kit::open_mpi_headers();
    files::write(&builder.folder.join(header.path), &header.text)?;
    files::write(&builder.folder.join(in_fortran.path), in_fortran.text)?;
    bundled::link(builder, Library::OpenMpi, embedded::OPEN_MPI, &["variant.o"], &[], &[])?;

    let source = include_str!("../../runtime/cxx/open_mpi.c");
    let source = source
        .replace("#include <mpi.h>", &header.text)
        .replace("#include \"constants.h\"", &cxx_constants());
    files::write(&builder.work.join("cxx.c"), source)?;
    let driver = builder.c_driver()?;
    builder.in_folder(builder.work, |workspace| driver.compile(workspace, "cxx.c"))?;
    let mut cc = builder.command(&builder.job.compiler.record.cc);
    cc.args(&driver.shared).args(&builder.job.compiler.cflags).args(["-o", CXX_LIBRARY, "cxx.o"]);
    cc.arg(
        builder
            .folder
            .strip_prefix(builder.work)
            .unwrap_or(builder.folder)
            .join("lib")
            .join(Library::OpenMpi.soname()),
    );
    cc.arg(format!("-Wl,-soname,{CXX_LIBRARY},-z,relro,-z,noexecstack,--enable-new-dtags,-rpath,$ORIGIN"));
    glibc::link(builder, &mut cc)?;
    bundled::move_to_lib(builder, CXX_LIBRARY)
}

/// Returns a macro that applies another to each constant of the `MPI::` classes: its symbol, its table's, and its
/// value.
fn cxx_constants() -> String {
    let rows = include_str!("../../runtime/cxx/constants.txt").lines().filter(|row| !row.starts_with('#'));
    let each = rows.filter_map(|row| row.split_once(' ')).flat_map(|(class, names)| {
        names.split_whitespace().map(move |name| {
            let (name, in_c) = name.split_once('=').unwrap_or((name, name));
            format!(" X(_ZN3MPI{}{name}E, _ZTVN3MPI{}{class}E, MPI_{in_c})", name.len(), class.len())
        })
    });
    format!("#define CONSTANTS(X){}", each.collect::<String>())
}
