//! `weft verify`.

use crate::error::Result;
use crate::output::Output;
use crate::prefix::{Prefix, PrefixArg};
use crate::verify::{Options, verify};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    prefix: PrefixArg,
    #[command(flatten)]
    options: Options,
}

pub fn run(args: Args, output: &Output) -> Result<()> {
    let prefix = Prefix::new(&args.prefix.prefix)?;
    let (_lock, manifest) = prefix.open()?;
    let report = verify(&prefix, &manifest, &args.options)?;
    output.report(&report, || report.table(|_| true))?;
    report.check()
}
