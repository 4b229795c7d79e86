//! `weft tune`: measures the runtime's thresholds on this host, and writes the best as the site's defaults.

mod defaults;
mod experiments;

use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::config::Config;
use crate::error::{Context, Error, Result};
use crate::files;
use crate::manifest::{Family, Manifest, Variant};
use crate::output::{self, Output};
use crate::prefix::{Prefix, PrefixArg};
use crate::shell::{Shell, capture_text};
use experiments::{EXPERIMENTS, Experiment, Timing, winner};

const PROGRAM: &str = include_str!("../../templates/tune.c");
const SECONDS_PER_RUN: &str = "300";

#[derive(clap::Args)]
pub struct Args {
    /// The configuration that gets the defaults
    #[arg(default_value = "weft.toml")]
    config: PathBuf,
    #[command(flatten)]
    prefix: PrefixArg,
    /// The variant to measure; by default the first of the bundled runtime
    #[arg(long, value_name = "NAME")]
    variant: Option<String>,
    /// The ranks of the collectives; by default one for each processor
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(2..=4096))]
    ranks: Option<u32>,
    /// How often each value is timed
    #[arg(long, value_name = "N", default_value_t = 7, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Measure and report, but write nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Serialize)]
struct Report<'a> {
    variant: &'a str,
    ranks: u32,
    settings: Vec<Finding>,
    /// The configuration, if it was changed.
    written: Option<&'a Path>,
}

#[derive(Serialize)]
struct Finding {
    name: &'static str,
    before: String,
    chosen: String,
    /// The timing of each value. It is empty if there were too few ranks.
    timings: Vec<Timing>,
}

/// A variant, and the program that was compiled with it.
struct Bench {
    shell: Shell,
    folder: tempfile::TempDir,
    ranks: u32,
    rounds: u32,
}

pub fn run(args: Args, output: &Output) -> Result<()> {
    let prefix = Prefix::new(&args.prefix.prefix)?;
    let (_lock, manifest) = prefix.open()?;
    let variant = choose(&manifest, args.variant.as_deref())?;
    let config = Config::load((!args.dry_run || args.config.exists()).then_some(&args.config))?;
    let site = config.stack.get(&variant.stack).map(|stack| &stack.env);
    if site.is_none() && !config.stack.is_empty() && !args.dry_run {
        let error = config.source.error(&["stack"], format!("there is no stack {}", variant.stack));
        return Err(error.help("name the configuration that this prefix was built from"));
    }

    let processors = std::thread::available_parallelism().map_or(2, |count| count.get().max(2) as u32);
    let shell = Shell::for_variant(prefix.root(), &manifest, variant)?;
    let mut bench = Bench::new(shell, args.ranks.unwrap_or(processors), args.rounds)?;
    let bar = output::progress("Tuning", EXPERIMENTS.len());
    let mut settings = Vec::new();
    for experiment in EXPERIMENTS {
        let name = experiment.setting.name;
        bar.set_message(name);
        let before = site.and_then(|site| site.get(name)).map_or(experiment.setting.default, String::as_str);
        let timings = bench.compare(experiment, before)?;
        let chosen = if timings.is_empty() { before.into() } else { winner(&timings).value.clone() };
        // Later experiments run as jobs will.
        bench.shell.set(name, &chosen);
        settings.push(Finding { name, before: before.into(), chosen, timings });
        bar.inc(1);
    }
    drop(bar);

    let changed = settings.iter().filter(|it| it.chosen != it.before);
    let changes = Vec::from_iter(changed.map(|it| (it.name, it.chosen.as_str())));
    let written = (!changes.is_empty() && !args.dry_run).then_some(args.config.as_path());
    if let Some(path) = written {
        defaults::write(path, &variant.stack, &changes)?;
    }
    let report = Report { variant: &variant.name, ranks: bench.ranks, settings, written };
    output.report(&report, || report.text())
}

fn choose<'a>(manifest: &'a Manifest, name: Option<&str>) -> Result<&'a Variant> {
    let is_bundled = |variant: &&Variant| variant.family == Family::Weft;
    let found = match name {
        Some(name) => Some(manifest.variant(name)?).filter(is_bundled),
        None => manifest.variants.iter().find(is_bundled),
    };
    found.ok_or_else(|| {
        Error::usage("only the bundled runtime can be tuned").help("build one of its variants, and name that")
    })
}

impl Bench {
    fn new(mut shell: Shell, ranks: u32, rounds: u32) -> Result<Bench> {
        let folder = tempfile::tempdir().cannot("create a folder in", std::env::temp_dir())?;
        files::write(&folder.path().join("tune.c"), PROGRAM)?;
        capture_text(shell.command("mpicc").current_dir(&folder).args(["-O2", "tune.c", "-o", "tune"]))
            .context(|| "cannot compile the measuring program".into())?;
        shell.set("WEFT_TRANSPORTS", "shm");
        shell.set("MPIEXEC_TIMEOUT", SECONDS_PER_RUN);
        Ok(Bench { shell, folder, ranks, rounds })
    }

    /// Times each of an experiment's values. The values take turns, so that a slow spell of the host falls on all.
    /// `before` comes first.
    fn compare(&self, experiment: &Experiment, before: &str) -> Result<Vec<Timing>> {
        if experiment.fewest_ranks.is_some_and(|fewest| self.ranks < fewest) {
            return Ok(Vec::new());
        }
        let others = experiment.candidates.iter().copied().filter(|value| *value != before);
        let untimed = |value: &str| Timing {
            value: value.into(),
            microseconds: vec![f64::MAX; experiment.sizes.len()],
        };
        let mut timings = Vec::from_iter([before].into_iter().chain(others).map(untimed));
        for _ in 0..self.rounds {
            for Timing { value, microseconds } in &mut timings {
                let times = self.time(experiment, value)?;
                microseconds.iter_mut().zip(times).for_each(|(best, time)| *best = best.min(time));
            }
        }
        Ok(timings)
    }

    fn time(&self, experiment: &Experiment, value: &str) -> Result<Vec<f64>> {
        let Experiment { setting, operation, sizes, fewest_ranks, .. } = experiment;
        let failure = || format!("the measurement with {}={value} failed", setting.name);
        let mut mpiexec = self.shell.command("mpiexec");
        mpiexec.current_dir(&self.folder).env(setting.name, value);
        mpiexec.args(["-n", &fewest_ranks.map_or(2, |_| self.ranks).to_string(), "./tune", operation]);
        let printed =
            capture_text(mpiexec.args(sizes.iter().map(|size| (size << 10).to_string()))).context(failure)?;
        let times = Vec::from_iter(printed.lines().filter_map(|line| line.parse().ok()));
        (times.len() == sizes.len()).then_some(times).ok_or(printed).context(failure)
    }
}

impl Report<'_> {
    fn text(&self) -> String {
        let row = |Finding { name, before, chosen, timings }: &Finding| {
            let ratios = timings.iter().map(|it| format!("{} {:.2}", it.value, it.relative_to(&timings[0])));
            let ratios =
                if timings.is_empty() { "too few ranks".into() } else { Vec::from_iter(ratios).join(", ") };
            vec![name.to_string(), before.clone(), chosen.clone(), ratios]
        };
        let heading = ["SETTING", "WAS", "BEST", "RELATIVE TIME OF EACH VALUE"].map(String::from).into();
        let table =
            output::table(&Vec::from_iter([heading].into_iter().chain(self.settings.iter().map(row))));
        match self.written {
            Some(path) => {
                format!("{table}Wrote {}. Run `weft build` to put it in the modules.", path.display())
            }
            None => format!("{table}Nothing was written."),
        }
    }
}
