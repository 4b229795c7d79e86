//! The verify stage: runs the flows on each variant, through its own module, and records the results.

mod allocation;
pub mod catalog;
mod diagnosis;
mod evidence;
mod fabric_probe;
mod flow;
pub mod folder;
pub mod host;
mod junit;
mod pairs;
mod process;
pub mod results;
mod step;
mod survey;

use std::fmt;
use std::path::PathBuf;

use serde::Serialize;

use crate::config::flows;
use crate::error::{Context, Error, Result};
use crate::files;
use crate::manifest::Manifest;
use crate::output;
use crate::prefix::Prefix;
use crate::shell::Shell;
pub use flow::SOURCES;
use flow::Subject;
use process::Supervisor;
use results::{FlowResult, HostFault, Status, VariantResults};

#[derive(Default, clap::Args)]
pub struct Options {
    /// Verify only this variant, or this stack's; may be repeated
    #[arg(long = "variant", value_name = "NAME")]
    pub variants: Vec<String>,
    /// Run only this flow; may be repeated
    #[arg(long = "flow", value_name = "NAME")]
    pub flows: Vec<String>,
    /// Also write the results to this file as JUnit XML
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    #[command(flatten)]
    pub hosts: allocation::HostOptions,
    #[command(flatten)]
    pub probe: fabric_probe::ProbeOptions,
}

/// The report of `weft verify`.
#[derive(Serialize)]
pub struct Report {
    /// What the logs' paths are relative to.
    prefix: PathBuf,
    pub variants: Vec<VariantResults>,
}

/// Runs the chosen flows on the chosen variants, and records the results. The caller has opened or locked the prefix.
pub fn verify(prefix: &Prefix, manifest: &Manifest, options: &Options) -> Result<Report> {
    let root = prefix.root();
    let settings = &manifest.verify;
    let mut flows = flows::all(settings);
    let names = manifest.variants.iter().flat_map(|variant| [&variant.name, &variant.stack]);
    check_choices("variant or stack", &options.variants, names.collect())?;
    check_choices("flow", &options.flows, flows.iter().map(|flow| &flow.name).collect())?;
    let chosen = |choices: &[String], name: &String| choices.is_empty() || choices.contains(name);
    flows.retain(|flow| chosen(&options.flows, &flow.name));
    let needs_hosts = flows.iter().any(|flow| flow.flow.each_host);
    if options.hosts.are_named() && !needs_hosts {
        let error = Error::usage("none of the chosen flows tries each host");
        return Err(error.help("add --flow every-host, or leave out --hosts and --hostfile"));
    }

    let (out, _lock) = folder::take(root, manifest)?;
    let out = out.as_path();
    let _shared = (out == root).then(|| prefix.share_new_files());
    if out != root {
        output::note(format_args!("Results and logs go in {}", out.join("verification").display()));
    }
    for (name, text) in catalog::SOURCES {
        files::write(&out.join(SOURCES).join(name), text)?;
    }
    let hosts = &if needs_hosts { options.hosts.hosts(&out.join(SOURCES))? } else { Vec::new() };
    let probe = options.probe.probe(out, root)?;
    let probe = probe.as_deref();
    if options.flows.is_empty() && hosts.is_empty() {
        flows.retain(|flow| {
            !catalog::is_optional(flow) || flow.name == catalog::FABRIC_PROBE && probe.is_some()
        });
    }
    let work: Vec<(_, Vec<_>)> = (manifest.variants.iter())
        .filter(|variant| {
            chosen(&options.variants, &variant.name) || chosen(&options.variants, &variant.stack)
        })
        .map(|variant| (variant, flows.iter().filter(|flow| catalog::applies(flow, variant)).collect()))
        .collect();

    // Forgotten first, so that a run that is cut short leaves no earlier pass standing in for its own.
    let mut record = folder::record(root, manifest)?;
    record.results.retain(|name, _| manifest.variant(name).is_ok());
    for (variant, flows) in &work {
        let earlier = record.results.entry(variant.name.clone()).or_default();
        earlier.retain(|name, _| flows.iter().all(|flow| flow.name != *name));
    }
    record.write(out)?;

    let supervisor = &Supervisor::start().context(|| "cannot watch over the flows' processes".into())?;
    let bar = output::progress("Verifying", work.iter().map(|(_, flows)| flows.len()).sum());
    let mut variants = Vec::new();
    for (variant, flows) in work {
        let shell = (variant.libraries.iter())
            .try_for_each(|library| crate::probe::library::check_present(library, &variant.home(root)))
            .and_then(|()| Shell::for_variant(prefix.root(), manifest, variant));
        let subject = Subject { root, out, settings, variant, shell, supervisor, hosts, probe };
        let fingerprint = results::fingerprint(root, variant);
        let mut done = Vec::new();
        // One at a time: some flows measure, and every flow's ranks want the cores.
        for flow in flows {
            bar.set_message(format!("{} {}", variant.name, flow.name));
            let inputs = results::inputs(manifest, &fingerprint, flow);
            let result = FlowResult { inputs, ..diagnosis::compare(subject.run(flow)?, &done) };
            record.results.entry(variant.name.clone()).or_default().insert(flow.name.clone(), result.clone());
            done.push(results::with_known_issue(result, manifest, variant));
            bar.inc(1);
        }
        record.write(out)?;
        variants.push(VariantResults { variant: variant.name.clone(), flows: done });
    }
    bar.finish_and_clear();
    if let Some(path) = &options.junit {
        files::write(path, junit::render(&variants))?;
    }
    Ok(Report { prefix: out.into(), variants })
}

fn check_choices(kind: &str, chosen: &[String], known: Vec<&String>) -> Result<()> {
    match chosen.iter().find(|name| !known.contains(name)) {
        Some(name) => Err(Error::usage(format!("there is no {kind} named `{name}`")).choices(name, known)),
        None => Ok(()),
    }
}

impl Report {
    /// Fails if any flow failed that is not a known issue.
    pub fn check(&self) -> Result<()> {
        let failures =
            self.variants.iter().flat_map(|variant| &variant.flows).filter(|flow| flow.stops_release());
        match failures.count() {
            0 => Ok(()),
            count => Err(Error::failed(format!("{} failed", output::count(count, "flow"))).help(
                "read the logs named above; to release anyway, list each flow under [[notes.known_issue]]",
            )),
        }
    }

    /// Returns each variant's tally, and a line for each flow that is `shown`.
    pub fn table(&self, shown: fn(&FlowResult) -> bool) -> String {
        let mut text = String::new();
        for variant in &self.variants {
            let mut rows = Vec::new();
            for result in variant.flows.iter().filter(|result| shown(result)) {
                rows.push(vec![format!("  {}", result.flow), result.verdict(), result.detail()]);
                let fault = |fault: &HostFault| {
                    let cause =
                        fault.cause.filter(|_| result.cause.is_none()).map(|cause| format!("; {cause}"));
                    format!("{}: {}{}", fault.place(), fault.reason, cause.unwrap_or_default())
                };
                let faults = result.host_faults.iter().take(HostFault::NAMED).map(fault);
                let log = result.log.iter().filter(|_| result.status == Status::Failed);
                let log = log.map(|log| self.prefix.join(log).display().to_string());
                rows.extend(faults.chain(log).map(|line| vec!["".into(), "".into(), line]));
            }
            text += &format!("{}: {}\n{}", variant.variant, results::tally([variant]), output::table(&rows));
            let disturbed = variant.flows.iter().filter(|result| result.is_disturbed());
            let disturbed = Vec::from_iter(disturbed.map(|result| &*result.flow)).join(", ");
            if !disturbed.is_empty() {
                text += &format!("  The notes mark figures that a busy host disturbed, in: {disturbed}\n");
            }
        }
        text
    }
}

/// The short form: only what did not pass.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.table(|result| result.status != Status::Passed))
    }
}
