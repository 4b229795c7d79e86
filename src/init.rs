//! `weft init`: a commented configuration from what this machine has.

use std::path::PathBuf;

use serde_json::json;

use weft_settings::transports::Rdma;

use crate::config::{self, Fabric, SiteModule};
use crate::error::{Error, Result};
use crate::output::{self, Output};
use crate::templates::Templates;
use crate::{files, probe};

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
    let site = probe::site_modules::find();
    let has_modules = !site.compilers.is_empty() || !site.toolkits.is_empty();
    let compilers = if site.compilers.is_empty() { probe::compiler::on_path(true) } else { site.compilers };
    let mut toolkits = site.toolkits;
    if toolkits.is_empty() {
        let unnamed = |(root, version)| (format!("cuda{version}"), config::Cuda { root, module: None });
        toolkits = probe::cuda::installed().into_iter().map(unnamed).collect();
    }
    let fabrics = Vec::from_iter(Fabric::BUNDLED.iter().copied().filter(|fabric| is_found(*fabric)));

    let string = |text: &str| toml::Value::from(text).to_string();
    let list = |fabrics: &[Fabric]| {
        toml::Value::from(fabrics.iter().map(|fabric| fabric.name()).collect::<Vec<_>>()).to_string()
    };
    let strings = |texts: Vec<String>| toml::Value::from(texts).to_string();
    let module = |module: &Option<SiteModule>| match SiteModule::chain(module) {
        [] => None,
        [name] => Some(string(name)),
        chain => Some(strings(chain.into())),
    };
    let key = |name: &str| if name.contains('.') { string(name) } else { name.into() };
    let site_path = site.path.iter().map(|folder| folder.to_string_lossy().into()).collect();

    let values = json!({
        "compilers": compilers.iter().map(|(name, found)| json!({
            "name": key(name), "cc": string(&found.cc), "cxx": found.cxx.as_deref().map(string),
            "fc": found.fc.as_deref().map(string), "module": module(&found.module),
        })).collect::<Vec<_>>(),
        "toolkits": toolkits.iter().map(|(name, found)| json!({
            "name": key(name), "root": string(&found.root.to_string_lossy()), "module": module(&found.module),
        })).collect::<Vec<_>>(),
        "layout": site.layout,
        "site_path": has_modules.then(|| strings(site_path)),
        "site_mpis": (!site.mpis.is_empty()).then(|| strings(site.mpis.into_iter().collect())),
        "jdk": probe::jdk::installed().map(|jdk| string(&jdk.home.to_string_lossy())),
        "served": list(Fabric::BUNDLED),
        "found": list(&fabrics),
    });
    let text = Templates::new(&Default::default())?.render("weft.toml", &values)?;
    if args.stdout {
        return output::print(&text);
    }
    files::replace(&std::path::absolute(&args.config).unwrap_or(args.config.clone()), text)?;
    let (compilers, toolkits): (Vec<_>, Vec<_>) =
        (compilers.into_keys().collect(), toolkits.into_keys().collect());
    let report = json!({ "config": args.config.to_string_lossy(), "compilers": compilers, "cuda": toolkits, "fabrics": fabrics, "site_layout": site.layout });
    let origin = match site.layout {
        Some(layout) => format!(", from the site's {layout} modules"),
        None if has_modules => ", from the site's modules".into(),
        None => String::new(),
    };
    output.report(&report, || {
        format!(
            "Wrote {} with {} and {}{origin}. `weft plan` shows what it builds.",
            args.config.display(),
            output::count(compilers.len(), "compiler"),
            output::count(toolkits.len(), "CUDA toolkit")
        )
    })
}

/// Whether this host shows a sign of `fabric`: the device that it needs, or its essential library if it has one.
fn is_found(fabric: Fabric) -> bool {
    let Some(transport) = fabric.transport() else { return false };
    transport.rdma == Rdma::Required && probe::has_rdma_device()
        || transport.libraries.first().is_none_or(|(library, _)| probe::mpi::system_has(library))
}
