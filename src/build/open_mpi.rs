//! The libraries by which a variant of the bundled runtime runs programs built with Open MPI 4 and 5.

use weft_api::kit::{self, Library};

use super::{Site, bundled, embedded, glibc};
use crate::error::Result;
use crate::files;

const CXX_LIBRARY: &str = "libmpi_cxx.so.40";

pub(super) fn install(site: &Site) -> Result<()> {
    let [header, in_fortran] = kit::open_mpi_headers();
    files::write(&site.folder.join(header.path), &header.text)?;
    files::write(&site.folder.join(in_fortran.path), in_fortran.text)?;
    bundled::link(site, Library::OpenMpi, embedded::OPEN_MPI, &["variant.o"], &[], &[])?;

    let source = include_str!("../../runtime/cxx/open_mpi.c");
    let source = source
        .replace("#include <mpi.h>", &header.text)
        .replace("#include \"constants.h\"", &cxx_constants());
    files::write(&site.work.join("cxx.c"), source)?;
    let driver = site.c_driver()?;
    site.in_folder(site.work, |workspace| driver.compile(workspace, "cxx.c"))?;
    let mut cc = site.command(&site.job.compiler.record.cc);
    cc.args(&driver.shared).args(&site.job.compiler.cflags).args(["-o", CXX_LIBRARY, "cxx.o"]);
    cc.arg(
        site.folder
            .strip_prefix(site.work)
            .unwrap_or(site.folder)
            .join("lib")
            .join(Library::OpenMpi.soname()),
    );
    cc.arg(format!("-Wl,-soname,{CXX_LIBRARY},-z,relro,-z,noexecstack,--enable-new-dtags,-rpath,$ORIGIN"));
    glibc::link(site, &mut cc)?;
    bundled::move_to_lib(site, CXX_LIBRARY)
}

/// A macro that applies another to each constant of the `MPI::` classes: its symbol, its table's, and its value.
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
