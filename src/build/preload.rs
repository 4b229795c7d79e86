//! The files by which `mpiexec` puts another MPI's program on a variant.

use weft_loading::program::HOOKED;
use weft_loading::variant::{CUDA, FOLDER, HOOKS, STUB_PREFIX};
use weft_loading::{names, stub};

use super::{Builder, embedded, glibc};
use crate::error::{Context, Result};
use crate::files;
use crate::probe::mpi::libraries;

/// Serves every name that is in `lib` by now.
pub(super) fn install(builder: &Builder) -> Result<()> {
    let lib = builder.folder.join("lib");
    let folder = lib.join(FOLDER);
    // A name without a number says nothing of its ABI.
    for name in libraries(&lib).iter().filter(|name| names::is_mpi(name.as_bytes()) && !name.ends_with(".so"))
    {
        let real = lib.join(name).read_link().unwrap_or_else(|_| name.into());
        let real = format!("$ORIGIN/../{}", real.display());
        files::write_program(
            &folder.join([STUB_PREFIX, name].concat()),
            stub::stub(name.as_bytes(), real.as_bytes()),
        )?;
    }
    if builder.job.variant.cuda.is_some() {
        files::write(&folder.join(CUDA), "This file tells mpiexec that the variant takes CUDA's buffers.\n")?;
    }

    files::write(&builder.work.join("preload.a"), embedded::PRELOAD)?;
    files::write(
        &builder.work.join("preload.map"),
        format!("{{ global: {}; local: *; }};\n", HOOKED.join("; ")),
    )?;
    // The site's flags stay out, since they could make every program load a sanitizer or a compiler's runtime.
    let mut cc = builder.command(&builder.job.compiler.record.cc);
    cc.args(&builder.c_driver()?.shared).args(["-nodefaultlibs", "-o", HOOKS]);
    cc.args(HOOKED.map(|name| format!("-Wl,-u,{name}"))).args([
        "preload.a",
        "-Wl,--as-needed",
        "-ldl",
        "-lc",
    ]);
    cc.arg("-Wl,--version-script=preload.map,--gc-sections,--strip-all");
    glibc::link(builder, cc.arg("-Wl,-z,defs,-z,now,-z,relro,-z,noexecstack"))?;
    std::fs::rename(builder.work.join(HOOKS), folder.join(HOOKS)).cannot("create", folder.join(HOOKS))
}
