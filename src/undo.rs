//! `weft remove` and `weft rollback`.

use std::collections::BTreeSet;

use serde_json::json;

use crate::cli::PrefixArg;
use crate::error::{Error, Result};
use crate::manifest::{Manifest, Variant};
use crate::output::Output;
use crate::prefix::Prefix;
use crate::select;

#[derive(clap::Args)]
pub struct RemoveArgs {
    /// A variant's name, or STACK/VERSION for all the variants of that version
    #[arg(required = true, value_name = "NAME")]
    names: Vec<String>,
    #[command(flatten)]
    prefix: PrefixArg,
}

pub fn remove(args: RemoveArgs, output: &Output) -> Result<()> {
    let prefix = Prefix::new(&args.prefix.prefix)?;
    let (mut lock, mut manifest) = prefix.lock_installed()?;
    let mut names = BTreeSet::new();
    for name in &args.names {
        names.extend(named(&manifest, name)?);
    }
    let mut transaction = lock.begin();
    for name in &names {
        transaction.swap_folder(&manifest.remove(name)?.path);
    }
    if let Some(name) = select::user_choice().filter(|name| names.contains(name)) {
        return Err(Error::failed(format!("{name} is your own default, so it cannot be removed"))
            .help("first choose another with `weft select NAME`, or none with `weft select --unset`"));
    }
    transaction.commit("remove", &mut manifest)?;
    output.report(&json!({ "removed": names }), || {
        names.iter().map(|name| format!("removed {name}\n")).collect()
    })
}

fn named(manifest: &Manifest, name: &str) -> Result<Vec<String>> {
    let is_version = |variant: &&Variant| name.split_once('/') == Some((&variant.stack, &variant.version));
    match manifest.variants.iter().filter(is_version).map(|variant| variant.name.clone()).collect::<Vec<_>>()
    {
        names if names.is_empty() => Ok(vec![manifest.variant(name)?.name.clone()]),
        names => Ok(names),
    }
}

pub fn rollback(args: PrefixArg, output: &Output) -> Result<()> {
    let prefix = Prefix::new(&args.prefix)?;
    let undone = prefix.lock_existing()?.roll_back()?;
    output.report(&json!({ "undone": undone }), || {
        format!("Undid the last {undone} in {}. Rolling back again redoes it.", prefix.root().display())
    })
}
