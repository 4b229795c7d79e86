//! `weft plan`.

use std::path::PathBuf;

use crate::config::Config;
use crate::error::Result;
use crate::manifest::Manifest;
use crate::output::Output;
use crate::package;
use crate::plan::{Plan, forecast, grid, namesakes};
use crate::prefix::Prefix;

#[derive(clap::Args)]
pub struct Args {
    /// The configuration [default: ./weft.toml, else the embedded default]
    config: Option<PathBuf>,
    /// Compare with what is installed in this folder
    #[arg(long, value_name = "DIR")]
    prefix: Option<PathBuf>,
    /// Show what `weft build --prune` would do
    #[arg(long, requires = "prefix")]
    prune: bool,
}

pub fn run(args: Args, output: &Output) -> Result<()> {
    let config = Config::load(args.config.as_deref())?;
    let prefix = args.prefix.as_deref().map(Prefix::new).transpose()?;
    let installed = prefix.as_ref().map(|prefix| Manifest::read(prefix.root())).transpose()?;
    let installed = installed.flatten().unwrap_or_default();
    let mut manifest = installed.clone();
    manifest.take_settings(&config)?;
    let mut plan = Plan::new(&config, &manifest)?;
    namesakes::warn(&config);
    package::targets::check_plan(&config, &plan)?;
    if let Some(prefix) = &prefix {
        plan.compare(&manifest, prefix.root());
    }
    let forecast = forecast::Forecast::new(plan, &installed, manifest, args.prune)?;
    output.report(&forecast, || grid::render(&forecast.plan) + &forecast.to_string())
}
