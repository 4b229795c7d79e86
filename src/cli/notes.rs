//! `weft notes`.

use std::path::PathBuf;

use crate::error::{Error, Result};
use crate::notes::changes::{Changes, Previous};
use crate::notes::{FOLDER, write};
use crate::output::Output;
use crate::prefix::{Prefix, PrefixArg};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    prefix: PrefixArg,
    /// The previous release, or its prefix, to find the changes from
    #[arg(long, value_name = "DIR")]
    previous: Option<PathBuf>,
    /// The folder to write the notes in [default: notes, in the prefix]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn run(args: Args, output: &Output) -> Result<()> {
    let prefix = Prefix::new(&args.prefix.prefix)?;
    let previous = args.previous.map(|folder| Previous::open(&folder, &prefix)).transpose()?;
    let (_lock, manifest) = prefix.open()?;
    let changes = previous.map(|previous| Changes::between(&previous, prefix.root(), &manifest));
    let changes = changes.or_else(|| Changes::recorded(&prefix, &manifest));
    if args.out.is_none() && !crate::prefix::is_ours(prefix.root()) {
        let error =
            Error::usage(format!("{} is read-only or was installed from packages", prefix.root().display()));
        return Err(error.help("write the notes elsewhere, with --out DIR"));
    }
    let out = args.out.unwrap_or_else(|| prefix.root().join(FOLDER));
    let report = write(prefix.root(), &manifest, changes.as_ref(), None, &out)?;
    output.report(&report, || report.to_string())
}
