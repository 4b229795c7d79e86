//! `weft abi-diff`.

use std::path::{Path, PathBuf};
use std::thread;

use weft_abi_diff::{Abi, Severity, compare};

use crate::error::{Error, Result};
use crate::output::{self, Output};

#[derive(clap::Args)]
pub struct Args {
    /// The prefix of the MPI that programs were built with
    old: PathBuf,
    /// The prefix of the MPI that they are to run on
    new: PathBuf,
}

pub fn run(args: Args, output: &Output) -> Result<()> {
    // Status 1 is kept for a break, so that a script never takes a wrong path for one.
    let read = |prefix: &Path| Abi::read(prefix, &[]).map_err(|error| Error::usage(error.to_string()));
    let (old, new) = thread::scope(|scope| {
        let old = scope.spawn(|| read(&args.old));
        let new = read(&args.new);
        (old.join().expect("reading a prefix does not panic"), new)
    });
    let report = compare(&old?, &new?);
    output.report(&report, || report.to_string())?;
    match report.of(Severity::Break).count() {
        0 => Ok(()),
        breaks => Err(Error::failed(format!(
            "{} for programs built with {}",
            output::count(breaks, "break"),
            args.old.display()
        ))
        .help("release this as a new major version, and rebuild those programs")),
    }
}
