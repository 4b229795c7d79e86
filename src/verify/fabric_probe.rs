//! Builds and finds the program in `fabric-probe/`, whose source `weft` carries.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::config::flows::embed;
use crate::error::{Context, Error, Result};
use crate::files;

/// The folder, in a prefix, that cargo installs it under.
const HOME: &str = "verification";
const PROGRAM: &str = "bin/weft-fabric-probe";
const SOURCES: &[(&str, &str)] = embed!(
    "fabric-probe",
    "",
    ["Cargo.lock", "Cargo.toml", "src/link.rs", "src/main.rs", "src/meeting.rs", "src/ports.rs"]
);
const NEEDS: &str = "it needs cargo, CMake, pkg-config, libclang and the headers of libibverbs, libnl-3 and \
                     libnl-route-3; or build it on another host, and give it with --probe";

#[derive(Default, clap::Args)]
pub struct ProbeOptions {
    /// First build the fabric probe, which tells a broken fabric from a broken MPI, and keep it for later runs
    #[arg(long)]
    build_probe: bool,
    /// Use this fabric probe, which was built elsewhere
    #[arg(long, value_name = "FILE", conflicts_with = "build_probe")]
    probe: Option<PathBuf>,
}

impl ProbeOptions {
    /// Returns the probe, if there is one: this user's in `out`, or else that of the prefix in `root`.
    pub fn probe(&self, out: &Path, root: &Path) -> Result<Option<PathBuf>> {
        if let Some(path) = &self.probe {
            return path.canonicalize().map(Some).cannot("find", path).map_err(Error::into_usage);
        }
        if self.build_probe {
            build(&out.join(HOME))?;
        }
        Ok([out, root].map(|folder| folder.join(HOME).join(PROGRAM)).into_iter().find(|path| path.is_file()))
    }
}

fn build(home: &Path) -> Result<()> {
    let source = tempfile::tempdir().context(|| "cannot make a temporary folder".into())?;
    for (name, text) in SOURCES {
        files::write(&source.path().join(name), text)?;
    }
    let mut cargo = Command::new("cargo");
    cargo.args(["install", "--locked", "--force", "--no-track", "--path"]).arg(source.path());
    // Otherwise cargo advises the user to put the folder on PATH.
    let path = std::env::var_os("PATH").unwrap_or_default();
    let path = std::env::join_paths(std::env::split_paths(&path).chain([home.join("bin")])).unwrap_or(path);
    let cause = match cargo.arg("--root").arg(home).env("PATH", path).stdout(std::io::stderr()).status() {
        Ok(status) if status.success() => return Ok(()),
        Ok(status) => format!("cargo ended with {status}"),
        Err(cause) => format!("cannot run cargo: {cause}"),
    };
    Err(Error::failed(format!("cannot build the fabric probe: {cause}")).help(NEEDS))
}
