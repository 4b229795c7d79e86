//! `weft build`.

use std::path::PathBuf;

use crate::build::{Options, Verdict, build};
use crate::config::Config;
use crate::error::Result;
use crate::list;
use crate::manifest::Manifest;
use crate::output::Output;
use crate::prefix::Prefix;

#[derive(clap::Args)]
pub struct Args {
    /// The configuration [default: ./weft.toml, else the embedded default]
    config: Option<PathBuf>,
    /// The folder to install the distribution in
    #[arg(long, value_name = "DIR")]
    prefix: PathBuf,
    #[command(flatten)]
    options: Options,
}

pub fn run(args: Args, output: &Output) -> Result<()> {
    let config = Config::load(args.config.as_deref())?;
    let prefix = Prefix::new(&args.prefix)?;
    let report = build(&config, &prefix, &args.options)?;
    let manifest = Manifest::read(prefix.root())?.unwrap_or_default();
    output.report(&report, || {
        let is_fresh =
            |name: &str| report.variants.iter().any(|new| new.name == name && new.result == Verdict::Built);
        match list::variants(&prefix, &manifest).iter().find(|variant| is_fresh(variant.name)) {
            Some(example) => format!(
                "{report}\nTo use {}:\n  {}",
                example.name,
                example.load_lines().replace('\n', "\n  ")
            ),
            None => report.to_string(),
        }
    })?;
    report.check()
}
