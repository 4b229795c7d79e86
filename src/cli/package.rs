//! `weft package`.

use std::path::PathBuf;

use crate::error::Result;
use crate::notes;
use crate::notes::changes::Changes;
use crate::output::Output;
use crate::package::package;
use crate::package_format::Format;
use crate::prefix::{Prefix, PrefixArg};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    prefix: PrefixArg,
    /// The folder to write the packages in
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Write only these formats
    #[arg(long = "format", value_name = "FORMAT", value_delimiter = ',')]
    formats: Vec<Format>,
}

pub fn run(args: Args, output: &Output) -> Result<()> {
    let prefix = Prefix::new(&args.prefix.prefix)?;
    let (_lock, manifest) = prefix.open()?;
    let changes = Changes::recorded(&prefix, &manifest);
    let notes = notes::for_packages(prefix.root(), &manifest, changes.as_ref())?;
    let report = package(prefix.root(), &manifest, notes, &args.out, &args.formats, None)?;
    output.report(&report, || report.to_string())
}
