//! `weft init`: a commented configuration from what this machine has.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::json;

use crate::config::Fabric;
use crate::error::{Error, Result};
use crate::output::{self, Output};
use crate::templates::Templates;
use crate::{build, files, probe};

#[derive(clap::Args)]
pub struct Args {
    /// The file to write
    #[arg(default_value = "weft.toml")]
    config: PathBuf,
    /// Print the configuration instead
    #[arg(long, conflicts_with_all = ["config", "force"])]
    stdout: bool,
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
}

pub fn run(args: Args, output: &Output) -> Result<()> {
    if !args.stdout && !args.force && args.config.exists() {
        return Err(Error::usage(format!("{} already exists", args.config.display()))
            .help("add --force to replace it, or --stdout to see what would be written"));
    }
    let compilers = probe::compiler::on_path(true);
    let toolkits: BTreeMap<String, PathBuf> = probe::cuda::installed()
        .into_iter()
        .map(|(root, version)| (format!("cuda{version}"), root))
        .collect();
    let fabrics = [
        (Fabric::Tcp, true),
        (Fabric::Verbs, probe::has_rdma_device() || probe::mpi::system_has("libibverbs.so.1")),
        (Fabric::Ofi, probe::mpi::system_has("libfabric.so.1")),
    ];
    let fabrics: Vec<Fabric> =
        fabrics.into_iter().filter(|&(_, found)| found).map(|(fabric, _)| fabric).collect();

    let string = |text: &str| toml::Value::from(text).to_string();
    let list = |fabrics: &[Fabric]| {
        toml::Value::from(fabrics.iter().map(|fabric| fabric.name()).collect::<Vec<_>>()).to_string()
    };
    let served = build::bundled::fabrics();
    let usable: Vec<Fabric> = fabrics.iter().copied().filter(|fabric| served.contains(fabric)).collect();
    let values = json!({
        "compilers": compilers.iter().map(|(name, found)| json!({
            "name": name, "cc": found.cc, "cxx": found.cxx, "fc": found.fc,
        })).collect::<Vec<_>>(),
        "toolkits": toolkits.iter().map(|(name, root)| json!({
            "name": string(name), "root": string(&root.to_string_lossy()),
        })).collect::<Vec<_>>(),
        "jdk": probe::jdk::installed().map(|jdk| string(&jdk.home.to_string_lossy())),
        "served": list(&served),
        "found": list(&usable),
    });
    let text = Templates::new(&Default::default())?.render("weft.toml", &values)?;
    if args.stdout {
        return output::print(&text);
    }
    files::replace(&std::path::absolute(&args.config).unwrap_or(args.config.clone()), text)?;
    let (compilers, toolkits): (Vec<_>, Vec<_>) =
        (compilers.into_keys().collect(), toolkits.into_keys().collect());
    let report = json!({ "config": args.config.to_string_lossy(), "compilers": compilers, "cuda": toolkits, "fabrics": fabrics });
    output.report(&report, || {
        format!(
            "Wrote {} with {} and {}. `weft plan` shows what it builds.",
            args.config.display(),
            output::count(compilers.len(), "compiler"),
            output::count(toolkits.len(), "CUDA toolkit")
        )
    })
}
