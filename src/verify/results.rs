//! The record of what verification found. Everything that the notes claim comes from here.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::catalog;
use super::host::Host;
use crate::config::flows::{self, NamedFlow};
use crate::config::verify::{Language, Transport};
use crate::error::{Context, Error, Result};
use crate::manifest::{Manifest, Origin, Variant};
use crate::probe::mpi::is_mpi_library;
use crate::{files, output};

const FORMAT: u32 = 1;
/// The record's place in a prefix.
pub(super) const FILE: &str = "verification/results.json";
/// The ratio of times that marks a measurement as disturbed. No change of protocol makes a larger message this many
/// times faster.
const OUT_OF_LINE: f64 = 5.0;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Passed,
    Failed,
    #[default]
    NotRun,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(["passed", "failed", "not run"][*self as usize])
    }
}

/// What one flow did on one variant.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct FlowResult {
    pub flow: String,
    pub description: String,
    pub status: Status,
    /// Why it failed or was not run.
    pub reason: Option<String>,
    /// The known issue that lets a release go on despite this failure.
    pub known_issue: Option<String>,
    pub seconds: f64,
    pub ranks: u32,
    pub language: Option<Language>,
    /// The transport that the flow forced.
    pub transport: Option<Transport>,
    pub carriers: Vec<Carrier>,
    /// The MPI libraries that its processes loaded.
    pub libraries: BTreeSet<PathBuf>,
    pub measurements: Vec<Measurement>,
    /// The latency of plain verbs on the same hosts.
    pub fabric_latency_us: Option<f64>,
    /// Where a failure lies, by the fabric probe.
    pub cause: Option<Cause>,
    /// How many hosts it tried in pairs.
    pub hosts: usize,
    pub host_faults: Vec<HostFault>,
    /// The flow's log, relative to the prefix.
    pub log: Option<PathBuf>,
    pub host: Option<Host>,
    pub launcher: Option<String>,
    /// What loaded the variant: a module tool, or `mpivars.sh`.
    pub loader: Option<String>,
    pub date: Option<String>,
    /// The hash of the variant's files and the flow's definition. The result stands while they do.
    pub inputs: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Fabric,
    Mpi,
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Cause::Fabric => "plain verbs do no better, so the fault is in the fabric",
            Cause::Mpi => "plain verbs work, so the fault is in the MPI or its settings",
        })
    }
}

/// A host that fails or is slow, or two that are so only with each other.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct HostFault {
    pub hosts: Vec<String>,
    pub slow: bool,
    pub reason: String,
    pub cause: Option<Cause>,
}

impl HostFault {
    /// The most that a report names. The record has them all.
    pub const NAMED: usize = 20;

    pub fn place(&self) -> String {
        self.hosts.join(" with ")
    }

    /// Names the faults in a line, if there are any.
    pub fn summary(faults: &[HostFault], hosts: usize) -> Option<String> {
        let list = |(title, slow): (&str, bool)| {
            let mut places = faults.iter().filter(|fault| fault.slow == slow).map(HostFault::place);
            let mut named = Vec::from_iter(places.by_ref().take(HostFault::NAMED));
            named
                .extend(Some(places.count()).filter(|more| *more > 0).map(|more| format!("and {more} more")));
            (!named.is_empty()).then(|| format!("{title}: {}", named.join(", ")))
        };
        let lists = Vec::from_iter([("failing", false), ("slow", true)].into_iter().filter_map(list));
        (!lists.is_empty()).then(|| format!("of {}, {}", output::count(hosts, "host"), lists.join("; ")))
    }
}

/// A transport that carried some of a flow's traffic.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Carrier {
    pub transport: String,
    pub device: Option<String>,
    pub emulated: bool,
    pub bytes: u64,
}

impl fmt::Display for Carrier {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.transport)?;
        if let Some(device) = &self.device {
            write!(f, " on {device}")?;
        }
        f.write_str(if self.emulated { " (emulated)" } else { "" })
    }
}

/// The latency and bandwidth at one message size.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    pub bytes: u64,
    pub latency_us: f64,
    pub bandwidth_mb_s: f64,
    /// The program found that other work held its processors.
    #[serde(default)]
    pub disturbed: bool,
}

impl FlowResult {
    pub fn not_run(flow: &NamedFlow, reason: impl Into<String>) -> Self {
        FlowResult {
            flow: flow.name.clone(),
            description: flow.flow.description.clone().unwrap_or_else(|| "A flow of the site's own".into()),
            reason: Some(reason.into()),
            language: flow.flow.language.map(Language::whole),
            transport: flow.flow.transport,
            ..FlowResult::default()
        }
    }

    /// Forgets when it ran and what it measured.
    pub fn keep_only_outcome(&mut self) {
        self.seconds = 0.0;
        self.date = None;
        self.measurements.clear();
        self.fabric_latency_us = None;
        self.carriers.iter_mut().for_each(|carrier| carrier.bytes = carrier.bytes.min(1));
    }

    /// Whether it failed, and no known issue excuses that.
    pub fn stops_release(&self) -> bool {
        self.status == Status::Failed && self.known_issue.is_none()
    }

    pub fn verdict(&self) -> String {
        format!("{}{}", self.status, if self.known_issue.is_some() { " (known issue)" } else { "" })
    }

    /// Returns the transports that carried the data, such as "shm, verbs on rxe0 (emulated)"; empty where the MPI does
    /// not say.
    pub fn carried_by(&self) -> String {
        self.carriers.iter().map(Carrier::to_string).collect::<Vec<_>>().join(", ")
    }

    /// Whether `point` says more about the host's load than about the MPI. A larger message that took far
    /// less time shows that too, where the program could not tell, as in a virtual machine.
    pub fn disturbs(&self, point: &Measurement) -> bool {
        let times = |it: &Measurement| [it.latency_us, it.bytes as f64 / it.bandwidth_mb_s];
        let mut larger = self.measurements.iter().filter(|other| other.bytes > point.bytes);
        point.disturbed
            || larger.any(|other| {
                times(point).into_iter().zip(times(other)).any(|(own, its)| own > OUT_OF_LINE * its)
            })
    }

    pub fn is_disturbed(&self) -> bool {
        self.measurements.iter().any(|point| self.disturbs(point))
    }

    /// Returns the latency of its shortest message.
    pub fn latency_us(&self) -> Option<f64> {
        self.measurements.iter().min_by_key(|point| point.bytes).map(|point| point.latency_us)
    }

    /// Returns the reason, or else what carried the data, and how its latency compares with the fabric's.
    pub fn detail(&self) -> String {
        if let Some(reason) = &self.reason {
            return reason.clone();
        }
        let over =
            Some(self.carried_by()).filter(|it| !it.is_empty()).map(|carriers| format!(" over {carriers}"));
        let mut parts = Vec::from_iter(match self.hosts {
            0 => over.map(|over| output::count(self.ranks as usize, "rank") + &over),
            hosts => Some(output::count(hosts, "host") + &over.unwrap_or_default()),
        });
        let latencies = self.latency_us().zip(self.fabric_latency_us);
        parts.extend(
            latencies
                .map(|(own, fabric)| format!("latency {own:.2} us, beside {fabric:.2} us of plain verbs")),
        );
        parts.join("; ")
    }
}

/// The results of all of one variant's flows.
#[derive(Debug, Clone, Serialize)]
pub struct VariantResults {
    pub variant: String,
    pub flows: Vec<FlowResult>,
}

impl VariantResults {
    pub fn count(&self, status: Status) -> usize {
        self.flows.iter().filter(|result| result.status == status).count()
    }
}

/// Counts the results, as in "12 passed, 0 failed, 1 not run".
pub fn tally<'a>(variants: impl IntoIterator<Item = &'a VariantResults> + Clone) -> String {
    let total = |status| variants.clone().into_iter().map(|variant| variant.count(status)).sum::<usize>();
    [Status::Passed, Status::Failed, Status::NotRun]
        .map(|status| format!("{} {status}", total(status)))
        .join(", ")
}

/// The stored results of a prefix.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    format: u32,
    /// The results, by variant, then by flow.
    pub results: BTreeMap<String, BTreeMap<String, FlowResult>>,
}

impl Record {
    pub fn read(root: &Path) -> Result<Record> {
        let path = root.join(FILE);
        if !path.exists() {
            return Ok(Record::default());
        }
        let afresh = |error: Error| error.help("remove it, and run `weft verify` again");
        let record: Record =
            serde_json::from_str(&files::read_text(&path)?).cannot("read", &path).map_err(afresh)?;
        if record.format > FORMAT {
            return Err(afresh(Error::failed(format!("{} is from a newer weft", path.display()))));
        }
        Ok(record)
    }

    pub fn write(&mut self, root: &Path) -> Result<()> {
        self.format = FORMAT;
        files::replace(&root.join(FILE), output::to_json(self)?)
    }

    /// Returns a result for each flow of each of the manifest's variants, in its order. One that is missing or out of
    /// date counts as not run.
    pub fn standing(&self, root: &Path, manifest: &Manifest) -> Vec<VariantResults> {
        let flows = flows::all(&manifest.verify);
        let of_variant = |variant: &Variant| {
            let fingerprint = fingerprint(root, variant);
            let of_flow = |flow: &NamedFlow| match self
                .results
                .get(&variant.name)
                .and_then(|all| all.get(&flow.name))
            {
                None => FlowResult::not_run(flow, "`weft verify` has not run it"),
                Some(result) if result.inputs != inputs(manifest, &fingerprint, flow) => {
                    FlowResult::not_run(flow, "the variant or the flow has changed since it was verified")
                }
                Some(result) => with_known_issue(result.clone(), manifest, variant),
            };
            let has_run = |flow: &NamedFlow| {
                self.results.get(&variant.name).is_some_and(|all| all.contains_key(&flow.name))
            };
            let counts = |flow: &&NamedFlow| {
                catalog::applies(flow, variant) && (!catalog::is_optional(flow) || has_run(flow))
            };
            let flows = flows.iter().filter(counts).map(of_flow).collect();
            VariantResults { variant: variant.name.clone(), flows }
        };
        manifest.variants.iter().map(of_variant).collect()
    }
}

/// Adds to a failure the known issue that excuses it, if there is one.
pub fn with_known_issue(result: FlowResult, manifest: &Manifest, variant: &Variant) -> FlowResult {
    let mut issues = manifest.notes.known_issue.iter();
    let issue =
        issues.find(|issue| result.status == Status::Failed && variant.is_excused_by(issue, &result.flow));
    FlowResult { known_issue: issue.map(|issue| issue.text.clone()), ..result }
}

/// Returns the hash of all that a flow's result depends on.
pub fn inputs(manifest: &Manifest, fingerprint: &str, flow: &NamedFlow) -> String {
    let settings = &manifest.verify;
    let shared = (&settings.launcher, &settings.launchers, settings.ranks, &settings.env);
    let own = (&flow.flow, &flow.suite, settings.skip.get(&flow.name));
    let host_launcher = settings.host_launcher.as_deref().filter(|_| flow.flow.each_host).unwrap_or_default();
    files::sha256(serde_json::json!([fingerprint, shared, own]).to_string() + host_launcher)
}

/// Returns the hash of what is on the disk now, which a manifest cannot vouch for.
pub fn fingerprint(root: &Path, variant: &Variant) -> String {
    let folder = root.join(&variant.path);
    let walk = |folder: &Path| walkdir::WalkDir::new(folder).sort_by_file_name();
    let mut paths: Vec<PathBuf> =
        walk(&folder).into_iter().flatten().map(|entry| entry.into_path()).collect();
    if let Origin::Adopted { prefix } = &variant.origin {
        let libraries = walk(&prefix.join(&variant.built.library_folder)).max_depth(1).into_iter().flatten();
        let tools = ["bin/mpicc", "bin/mpiexec"].map(|tool| prefix.join(tool));
        let all = libraries.map(|entry| entry.into_path()).filter(|path| is_mpi_library(path)).chain(tools);
        paths.extend(all.flat_map(|path| path.canonicalize()).collect::<BTreeSet<_>>());
    }
    let describe = |path: &PathBuf| {
        let content = path
            .read_link()
            .map(|target| target.display().to_string())
            .or_else(|_| files::sha256_of_file(path));
        format!("{} {}\n", path.strip_prefix(&folder).unwrap_or(path).display(), content.unwrap_or_default())
    };
    files::sha256(variant.inputs.clone() + &paths.iter().map(describe).collect::<String>())
}
