//! Runs one flow on one variant, and judges it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Instant;

use super::catalog;
use super::evidence;
use super::host::Host;
use super::pairs::Trials;
use super::process::Supervisor;
use super::results::{FlowResult, Status};
use super::step::{Attempt, Step, last_line, one_line};
use crate::config::flows::NamedFlow;
use crate::config::verify::{Flow, Language, Transport, Verify};
use crate::error::{Context, Result};
use crate::files;
use crate::manifest::{Family, Jdk, Variant};
use crate::packaged::is_packaged;
use crate::probe::mpi::is_mpi_library;
use crate::shell::Shell;

/// The place in a prefix of the sources that flows compile.
pub const SOURCES: &str = "verification/sources";
const DEFAULT_LAUNCHER: &str = "mpiexec -n $RANKS";
/// What starts a flow on given hosts. Hydra's options serve every MPI but Open MPI.
const DEFAULT_HOST_LAUNCHER: &str = "mpiexec -n $RANKS -ppn 1 -hosts $HOSTS";
const OPEN_MPI_HOST_LAUNCHER: &str = "mpiexec -n $RANKS --map-by node --host $HOSTS";
const DEFAULT_RANKS: u32 = 4;
const DEFAULT_TIMEOUT: u32 = 120;
/// What a launcher needs to find the allocation that `weft` runs in.
const SCHEDULER_VARIABLES: &[&str] =
    &["SLURM_", "PBS_", "LSB_", "LSF_", "FLUX_", "SGE_", "PE_HOSTFILE", "JOB_ID", "SSH_AUTH_SOCK"];
/// The variables that let Open MPI run anywhere. Open MPI otherwise refuses root, and more ranks than cores.
const OPEN_MPI_CONSENT: &[(&str, &str)] = &[
    ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
    ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
    ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
    ("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"),
];
/// Makes other MPIs use TCP even between ranks of one host.
const FORCE_TCP: &[(&str, &str)] = &[
    ("MPIR_CVAR_NOLOCAL", "1"),
    ("OMPI_MCA_pml", "ob1"),
    ("OMPI_MCA_btl", "self,tcp"),
    ("UCX_TLS", "self,tcp"),
];

/// One variant under verification.
pub struct Subject<'a> {
    pub root: &'a Path,
    /// What the logs and work go under: the prefix, unless it is only read.
    pub out: &'a Path,
    pub settings: &'a Verify,
    pub variant: &'a Variant,
    /// A shell with the variant loaded. A variant whose module does not load fails every flow.
    pub shell: Result<Shell>,
    pub supervisor: &'a Supervisor,
    /// The hosts of the allocation or the list, if there is one.
    pub hosts: &'a [String],
    pub probe: Option<&'a Path>,
}

/// How a flow fell short of a pass, and why.
type Shortfall = (Status, String);

/// Runs the commands that come before `run`.
fn prepare(flow: &Flow, attempt: &mut Attempt) -> Result<Option<Shortfall>> {
    if let Some(script) = &flow.needs {
        let step = attempt.step("needs", script)?;
        match step.trouble {
            Some(trouble) if step.was_ended => return Ok(Some((Status::Failed, trouble))),
            Some(trouble) => return Ok(Some((Status::NotRun, last_line(&step.output).unwrap_or(trouble)))),
            None => {}
        }
    }
    let Some(script) = &flow.build else { return Ok(None) };
    Ok(attempt.step("build", script)?.failure(&[]).map(|reason| (Status::Failed, reason)))
}

impl Subject<'_> {
    /// Runs one flow. An error is verification's own, never the flow's.
    pub fn run(&self, named: &NamedFlow) -> Result<FlowResult> {
        if let Some(reason) = self.obstacle(named) {
            return Ok(FlowResult::not_run(named, reason));
        }
        let shell = match &self.shell {
            Ok(shell) => shell,
            Err(error) => {
                let reason = one_line(&error.to_string());
                return Ok(FlowResult { status: Status::Failed, ..FlowResult::not_run(named, reason) });
            }
        };
        let settings = self.settings;
        let flow = &named.flow;
        let launcher = settings.launchers.get(&self.variant.stack).or(settings.launcher.as_ref());
        let ranks = match flow.ranks {
            None if flow.each_host => 2,
            own => own.or(settings.ranks).map_or(DEFAULT_RANKS, Into::into),
        };
        let log = Path::new("verification/logs").join(&self.variant.name).join(format!("{}.log", named.name));
        // Where compute nodes can see it, and not in a temporary folder, which they cannot.
        let work = self.out.join("verification/work").join(&self.variant.name).join(&named.name);
        files::remove(&work)?;
        files::create_parent(&work.join(evidence::LOADER_LOG))?;
        files::write(&self.out.join(&log), "")?;
        let mut attempt = Attempt {
            supervisor: self.supervisor,
            shell: self.environment(shell.clone(), named, ranks),
            launcher: launcher.map_or(DEFAULT_LAUNCHER, |launcher| launcher.trim()),
            work,
            log: File::options().read(true).append(true).open(self.out.join(&log)).cannot("open", &log)?,
            start: Instant::now(),
            timeout: flow.timeout.or(settings.timeout).map_or(DEFAULT_TIMEOUT, Into::into),
        };
        let blank = FlowResult {
            ranks,
            log: Some(log),
            host: Some(Host::here()),
            launcher: Some(attempt.launcher.into()),
            loader: Some(shell.loader.into()),
            date: Some(jiff::Timestamp::now().strftime("%F").to_string()),
            ..FlowResult::not_run(named, "")
        };
        let mut result = match prepare(flow, &mut attempt)? {
            Some((status, reason)) => FlowResult { status, reason: Some(reason), ..blank },
            None => self.attempt(flow, &mut attempt, &blank)?,
        };
        let of_hosts = result.host_faults.iter_mut().map(|fault| &mut fault.reason);
        for reason in result.reason.iter_mut().chain(of_hosts) {
            for folder in [self.out, self.root] {
                *reason = reason.replace(&format!("{}/", folder.display()), "");
            }
        }
        result.seconds = attempt.start.elapsed().as_millis() as f64 / 1000.0;
        if result.status != Status::Failed {
            files::remove(&attempt.work)?;
        }
        Ok(result)
    }

    /// Why the flow cannot run, as far as the manifest tells.
    fn obstacle(&self, named: &NamedFlow) -> Option<String> {
        let variant = self.variant;
        if let Some(reason) = self.settings.skip.get(&named.name) {
            return Some(format!("skipped by the configuration: {reason}"));
        }
        if named.name == catalog::EVERY_HOST && self.hosts.is_empty() {
            return Some("there is no allocation of several hosts; name some with --hosts".into());
        }
        if named.name == catalog::FABRIC_PROBE && self.probe.is_none() {
            return Some("the probe is not built; `weft verify --build-probe` builds it".into());
        }
        if let Some(reason) =
            named.flow.language.and_then(|language| catalog::why_not_compiled(language, variant))
        {
            return Some(reason);
        }
        // Packages only recommend their compilers. Without C's nothing can be verified, so that stays a failure.
        let compiler = match named.flow.language {
            Some(Language::Cxx) => variant.compiler.cxx.clone(),
            Some(Language::Fortran | Language::FortranHeader) => variant.compiler.fc.clone(),
            Some(Language::Java) => variant.built.jdk.as_ref().map(Jdk::javac),
            Some(Language::C) | None => None,
        };
        let is_absent = |path: &PathBuf| {
            is_packaged(self.root)
                && Shell::clean()
                    .command(path)
                    .arg("--version")
                    .output()
                    .map_or(true, |ran| ran.status.code() == Some(127))
        };
        if let Some(absent) = compiler.filter(is_absent) {
            return Some(format!("the compiler {} is not installed", absent.display()));
        }
        if let Some(suite) = named.suite.as_ref().filter(|suite| !suite.is_dir()) {
            return Some(format!("the suite is not in {}", suite.display()));
        }
        let transport = named.flow.transport?;
        if variant.family == Family::Weft {
            let served = variant.built.transports.iter().any(|name| name == transport.name());
            return (!served).then(|| format!("the runtime has no {} transport", transport.title()));
        }
        (transport != Transport::Tcp)
            .then(|| format!("{} does not report which transport carried the data", variant.family.title()))
    }

    fn environment(&self, mut shell: Shell, named: &NamedFlow, ranks: u32) -> Shell {
        let variant = self.variant;
        for (name, value) in std::env::vars_os() {
            if SCHEDULER_VARIABLES.iter().any(|start| name.to_string_lossy().starts_with(start)) {
                shell.variables.entry(name).or_insert(value);
            }
        }
        for &(name, value) in OPEN_MPI_CONSENT.iter().filter(|_| variant.family == Family::OpenMpi) {
            shell.variables.entry(name.into()).or_insert(value.into());
        }
        self.settings.env.iter().for_each(|(name, value)| shell.set(name, value));
        shell.set("RANKS", ranks.to_string());
        shell.set("VARIANT", &variant.name);
        shell.set("MPI_FAMILY", variant.family.title().to_lowercase().replace(' ', ""));
        for (name, path) in [
            ("WEFT", std::env::current_exe().ok().as_ref()),
            ("MPI_PREFIX", Some(&variant.home(self.root))),
            ("FLOW_SOURCES", Some(&self.out.join(SOURCES))),
            ("FABRIC_PROBE", self.probe.map(Path::to_owned).as_ref()),
            ("CONFIG_DIR", self.settings.folder.as_ref()),
            ("SUITE_DIR", named.suite.as_ref()),
            ("CC", Some(&variant.compiler.cc)),
            ("CXX", variant.compiler.cxx.as_ref()),
            ("FC", variant.compiler.fc.as_ref()),
        ] {
            if let Some(path) = path {
                shell.set(name, path);
            }
        }
        let folder = self.root.join(&variant.path);
        let libraries = variant.libraries.iter().map(|it| it.home(&folder).join(&it.library_folder));
        shell.set("MPI_LIBRARY_PATH", std::env::join_paths(libraries).unwrap_or_default());
        shell
    }

    /// Runs a flow that is built, and returns `blank` with what it showed.
    fn attempt(&self, flow: &Flow, attempt: &mut Attempt, blank: &FlowResult) -> Result<FlowResult> {
        let bundled = self.variant.family == Family::Weft;
        let shell = &mut attempt.shell;
        match flow.transport {
            Some(transport) if bundled => shell.set("WEFT_TRANSPORTS", transport.name()),
            Some(_) => FORCE_TCP.iter().for_each(|(name, value)| shell.set(name, value)),
            None => {}
        }
        shell.set("WEFT_REPORT", "transports");
        let judge = |step: &Step, folder: &Path| self.judge(flow, step, folder, blank.clone());
        if !flow.each_host {
            evidence::log_libraries(shell, &attempt.work);
            return Ok(judge(&attempt.step("run", &flow.run)?, &attempt.work));
        }
        let launcher = self.host_launcher(shell);
        let trials = Trials { attempt, script: &flow.run, judge, results: Vec::new() };
        if self.hosts.is_empty() { trials.anywhere() } else { trials.on_hosts(self.hosts, &launcher) }
    }

    /// Returns the command that starts a flow on given hosts.
    fn host_launcher(&self, shell: &Shell) -> String {
        if let Some(line) = &self.settings.host_launcher {
            return line.trim().into();
        }
        if self.variant.family != Family::OpenMpi {
            return DEFAULT_HOST_LAUNCHER.into();
        }
        // Open MPI gives other hosts only the variables that it is told to.
        let own = self.settings.env.keys().map(String::as_str);
        let names = own.chain(["LD_LIBRARY_PATH"]).filter(|name| shell.get(name).is_some());
        let names = names.chain(["LD_DEBUG", "LD_DEBUG_OUTPUT"]).flat_map(shlex::try_quote);
        names.fold(OPEN_MPI_HOST_LAUNCHER.into(), |line, name| format!("{line} -x {name}"))
    }

    /// Adds to `result` what the `run` step showed, with its loader's logs in `folder`.
    fn judge(&self, flow: &Flow, step: &Step, folder: &Path, mut result: FlowResult) -> FlowResult {
        let source = if self.variant.family == Family::Weft { "weft" } else { "kernel" };
        result.libraries = evidence::loaded_libraries(folder);
        result.carriers = evidence::carriers(&step.output, source);
        result.reason = self
            .foreign_library(&result)
            .or(step.failure(&flow.reject))
            .or(self.unproven(flow, step, &result));
        result.status = if result.reason.is_some() { Status::Failed } else { Status::Passed };
        if result.reason.is_none() {
            result.measurements = evidence::measurements(&step.output);
        }
        result
    }

    fn foreign_library(&self, result: &FlowResult) -> Option<String> {
        let home = self.variant.home(self.root);
        let foreign = result.libraries.iter().find(|library| !evidence::belongs_to(library, &home))?;
        Some(format!("it loaded {}, which is not this variant's", foreign.display()))
    }

    /// What a run that exited well has still failed to show.
    fn unproven(&self, flow: &Flow, step: &Step, result: &FlowResult) -> Option<String> {
        if let Some(text) = flow.expect.iter().find(|text| !evidence::mentions(&step.output, text)) {
            return Some(format!("it did not print \"{text}\""));
        }
        if flow.loads_library && result.libraries.is_empty() && self.has_shared_library() {
            return Some("it never loaded this variant's MPI library".into());
        }
        let transport = flow.transport?.name();
        let mut used = result.carriers.iter().filter(|carrier| carrier.bytes > 0).peekable();
        match used.peek() {
            None => Some(format!("nothing shows that {transport} carried the data")),
            Some(_) => used
                .find(|carrier| carrier.transport != transport)
                .map(|other| format!("{other} carried data that was meant for {transport}")),
        }
    }

    fn has_shared_library(&self) -> bool {
        let folder = self.variant.home(self.root).join(&self.variant.built.library_folder);
        let mut entries = fs::read_dir(folder).into_iter().flatten().flatten();
        self.variant.family == Family::Weft || entries.any(|entry| is_mpi_library(entry.path()))
    }
}
