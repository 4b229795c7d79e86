//! The command line that starts a proxy on another host.

use std::ffi::OsString;

use crate::{Result, VERSION};

/// The first argument of a proxy's command line. The head's version follows, then the host's name unless Slurm gives
/// it, then any processors that it must keep to.
pub const FLAG: &str = "--weft-proxy";

/// Returns the words that every such command begins with.
pub fn proxy_command() -> Result<[OsString; 3]> {
    let program =
        std::env::current_exe().map_err(|error| format!("cannot find mpiexec's own file: {error}"))?;
    Ok([program.into(), FLAG.into(), VERSION.into()])
}

/// Returns what follows those words for one host's proxy.
pub fn arguments(name: &str, processors: &[u32]) -> Vec<String> {
    let processors = Vec::from_iter(processors.iter().map(u32::to_string)).join(",");
    [name.to_owned(), processors].into_iter().filter(|word| !word.is_empty()).collect()
}

/// Returns the message for a proxy's command line that is wrong.
pub fn misused() -> String {
    format!("{FLAG} is only for mpiexec's own use")
}
