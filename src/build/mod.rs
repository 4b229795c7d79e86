//! The build stage: builds the cells that are not up to date, and installs them in one transaction.

mod adopted;
mod autotools;
mod bundled;
mod cuda;
mod download;
pub mod embedded;
mod fortran;
mod glibc;
mod java;
mod library;
mod log;
pub mod mpich_family;
mod open_mpi;
mod pkg_config;
mod preload;
mod relocate;
mod report;
mod runpath;
mod source;
mod static_library;
mod unasked;

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use crate::config::Config;
use crate::defaults::Notices;
use crate::error::{Context, Error, Result};
use crate::manifest::{Built, Installed, Manifest};
use crate::output;
use crate::plan::stack::Method;
use crate::plan::{Job, Plan, State};
use crate::prefix::{Prefix, Transaction};
use crate::probe::Workspace;
use crate::probe::c::Driver;
use crate::templates::Templates;
use crate::{files, parallel};
use log::Log;
use report::Outcome;
pub use report::{Report, Verdict};

#[derive(Default, clap::Args)]
#[group(id = "build")]
pub struct Options {
    /// How many compilers to run at once [default: one for each core]
    #[arg(short, long, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
    /// Also remove the installed variants that the configuration does not name
    #[arg(long)]
    pub prune: bool,
}

/// The job, folders and log of one variant that is being built.
struct Builder<'a> {
    job: &'a Job,
    prefix: &'a Prefix,
    templates: &'a Templates,
    /// The folder for intermediate files.
    work: &'a Path,
    /// Becomes the variant's folder.
    folder: &'a Path,
    log: &'a Log,
    /// This build's share of the cores.
    cores: usize,
    /// Shows which phase a long build is in.
    progress: &'a dyn Fn(&str),
}

impl Builder<'_> {
    /// Returns a tool in the compiler's environment, which leaves nothing outside `work`.
    fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.job.compiler.shell.command(program);
        command.current_dir(self.work).env("TMPDIR", self.work);
        command
    }

    /// Lends `folder` and the log to probes of the compiler.
    fn in_folder<T>(&self, folder: &Path, work: impl FnOnce(Workspace) -> T) -> T {
        work(Workspace { compiler: &self.job.compiler, folder, run: &|command| self.log.run(command) })
    }

    /// Returns the C compiler with the flags that it accepts. A compiler is tried once, for all its variants.
    fn c_driver(&self) -> Result<&Driver> {
        let probed = self.job.compiler.c_driver.get_or_init(|| self.in_folder(self.work, Driver::probe));
        probed.as_ref().map_err(Clone::clone)
    }
}

/// Builds the cells that are not up to date, and installs them. A cell that fails is reported, keeps its previous build
/// if it has one, and does not stop the others.
pub fn build(config: &Config, prefix: &Prefix, options: &Options) -> Result<Report> {
    // All that can be wrong with the configuration is found before anything is written.
    let mut manifest = Manifest::read(prefix.root())?.unwrap_or_default();
    manifest.take_settings(config)?;
    let templates = Templates::new(&manifest.templates)?;
    let mut plan = Plan::new(config, &manifest)?;
    plan.compare(&manifest, prefix.root());
    download::check_archives(config, &plan.to_build())?;
    crate::plan::namesakes::warn(config);
    for name in &plan.unused {
        output::note(format_args!("warning: the library {name} is in no stack's `uses`, so it is left out"));
    }

    let mut lock = prefix.lock()?;
    lock.keep(config.history.keep)?;
    let before = Manifest::read(prefix.root())?.unwrap_or_default();
    let mut manifest = before.clone();
    manifest.take_settings(config)?;
    plan.compare(&manifest, prefix.root());
    let is_foreign = |cell: &&crate::plan::Cell| cell.state == State::New;
    let mut folders = plan
        .cells
        .iter()
        .filter(is_foreign)
        .flat_map(|cell| &cell.job)
        .map(|job| prefix.root().join(&job.variant.path));
    if let Some(folder) =
        folders.find(|folder| folder.read_dir().is_ok_and(|mut entries| entries.next().is_some()))
    {
        return Err(Error::failed(format!("{} is in the way", folder.display()))
            .help("weft did not install it; move it away, or use another prefix"));
    }

    let mut transaction = lock.begin();
    let removed = if options.prune { plan.kept.clone() } else { Vec::new() };
    for name in &removed {
        transaction.swap_folder(&manifest.remove(name)?.path);
    }
    let jobs = plan.to_build();
    let cores = options.jobs.map_or_else(parallel::cores, usize::from);
    let bar = output::progress("Building", jobs.len());
    let results = parallel::map(&jobs, cores, |job| {
        bar.set_message(job.variant.name.clone());
        let result = attempt(job, prefix, &transaction, &templates, (cores / jobs.len()).max(1), &bar);
        bar.inc(1);
        result
    });
    bar.finish_and_clear();
    library::forget_others(prefix, &plan)?;

    let mut outcomes = HashMap::new();
    for (job, (outcome, built)) in jobs.iter().zip(results) {
        if let Some(built) = built {
            transaction.swap_folder(&job.variant.path);
            manifest.variants.retain(|old| old.name != job.variant.name);
            manifest.variants.push(crate::manifest::Variant { built, ..job.variant.clone() });
        }
        outcomes.insert(&job.variant.name, outcome);
    }
    let wanted: BTreeMap<_, _> =
        plan.cells.iter().flat_map(|cell| &cell.job).map(|job| (&job.variant.name, &job.variant)).collect();
    for installed in &mut manifest.variants {
        if let Some(wanted) = wanted.get(&installed.name).filter(|wanted| wanted.inputs == installed.inputs) {
            installed.description = wanted.description.clone();
            installed.env = wanted.env.clone();
        }
    }
    let variants: Vec<Outcome> = wanted
        .into_keys()
        .map(|name| outcomes.remove(name).unwrap_or_else(|| Outcome::new(name, Verdict::UpToDate)))
        .collect();
    // A run that built nothing that it set out to is no change.
    let has = |verdict| variants.iter().any(|outcome| outcome.result == verdict);
    let commits = has(Verdict::Built) || !has(Verdict::Failed);
    let changed = commits && transaction.commit("build", &mut manifest)?;
    let removed = if commits { removed } else { Vec::new() };
    let notices = if commits { Notices::between(&before, &manifest) } else { Notices::default() };
    Ok(Report { prefix: prefix.root().into(), changed, variants, removed, notices })
}

/// Builds one variant into `transaction`'s staging area.
fn attempt(
    job: &Job,
    prefix: &Prefix,
    transaction: &Transaction,
    templates: &Templates,
    cores: usize,
    bar: &indicatif::ProgressBar,
) -> (Outcome, Option<Built>) {
    let start = Instant::now();
    let name = &job.variant.name;
    let log_path = prefix.state("logs").join(format!("{name}.log"));
    let result = Log::create(&log_path).and_then(|log| {
        // Named at random, so that the compilers of a killed build cannot write into this one.
        let scratch = transaction.scratch();
        let work = std::fs::create_dir_all(&scratch)
            .and_then(|()| tempfile::tempdir_in(&scratch))
            .cannot("create", &scratch)?;
        let folder = work.path().join("variant");
        std::fs::create_dir(&folder).cannot("create", &folder)?;
        let progress =
            &|phase: &str| bar.set_message(format!("{name}: {phase}; its log is {}", log_path.display()));
        let builder = Builder {
            job,
            prefix,
            templates,
            work: work.path(),
            folder: &folder,
            log: &log,
            cores,
            progress,
        };
        let remarks = library::build_all(&builder)?;
        let built = match &job.stack.method {
            Method::Bundled(runtime) => bundled::build(&builder, runtime),
            Method::Adopted { home, features, .. } => adopted::build(&builder, home, features),
            Method::Source(source) => source::build(&builder, source),
        };
        let mut built = Built { files: inventory(&folder)?, ..built? };
        built.remarks.extend(remarks);
        let staged = transaction.staged(&job.variant.path);
        files::create_parent(&staged)?;
        std::fs::rename(&folder, &staged).cannot("create", &staged)?;
        Ok(built)
    });
    let mut outcome = Outcome::new(name, if result.is_ok() { Verdict::Built } else { Verdict::Failed });
    outcome.seconds = start.elapsed().as_secs_f64();
    outcome.log = Some(log_path).filter(|path| path.exists());
    match &result {
        Ok(built) => outcome.remarks = built.remarks.clone(),
        Err(error) => outcome.error = Some(error.to_string()),
    }
    (outcome, result.ok())
}

fn inventory(folder: &Path) -> Result<BTreeMap<PathBuf, Installed>> {
    let mut files = BTreeMap::new();
    for entry in walkdir::WalkDir::new(folder) {
        let entry = entry.cannot("read", folder)?;
        let path = entry.path();
        let installed = match entry.metadata().cannot("read", path)? {
            found if found.is_dir() => continue,
            found if found.is_symlink() => Installed::Link { target: path.read_link().cannot("read", path)? },
            found => Installed::File { size: found.len(), sha256: files::sha256_of_file(path)? },
        };
        files.insert(path.strip_prefix(folder).unwrap_or(path).into(), installed);
    }
    Ok(files)
}
