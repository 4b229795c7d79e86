//! `weft release`: build, compare, verify, package and write the notes.

use std::fs;
use std::path::{Path, PathBuf};

use serde::Serialize;
use weft_modules::quote;

use crate::config::Config;
use crate::error::{Context, Error, Result};
use crate::manifest::Manifest;
use crate::notes::changes::{Changes, Previous};
use crate::output::{self, Output};
use crate::prefix::Prefix;
use crate::{build, files, list, notes, package, verify};

#[derive(clap::Args)]
pub struct Args {
    /// The configuration [default: ./weft.toml, else what this machine has]
    config: Option<PathBuf>,
    /// The folder for the release: root, packages and notes
    #[arg(long, value_name = "DIR", default_value = "dist")]
    out: PathBuf,
    /// The previous release, to find the changes from and to check the version against
    #[arg(long, value_name = "DIR")]
    previous: Option<PathBuf>,
    /// Also write the verification results to this file as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
}

/// Each stage's own report; `null` for one that was not reached.
#[derive(Default, Serialize)]
struct Report {
    released: bool,
    build: Option<build::Report>,
    verification: Option<verify::Report>,
    packages: Option<package::Report>,
    notes: Option<notes::Report>,
}

pub fn run(args: Args, output: &Output) -> Result<()> {
    // Whatever is wrong with the request is found before anything is written.
    let config = Config::load(args.config.as_deref())?;
    let prefix = Prefix::new(&args.out.join("root"))?;
    let previous = args.previous.as_ref().map(|folder| Previous::open(folder, &prefix)).transpose()?;
    if let Some(previous) = &previous {
        let checked = previous.check_precedes(&config.distribution.version);
        checked.map_err(|error| config.source.blame(&["distribution", "version"], error))?;
    }
    package::source_date()?;
    package::check_key(&config)?;
    package::targets::check_release(&config, &prefix)?;

    let mut report = Report::default();
    let outcome = stages(&args, &config, &prefix, previous, output, &mut report);
    report.released = outcome.is_ok();
    if report.build.is_some() {
        output.report(&report, || outcome.clone().unwrap_or_default())?;
    }
    outcome.map(drop)
}

/// Runs the stages in order, and returns the text that ends the command's output.
fn stages(
    args: &Args,
    config: &Config,
    prefix: &Prefix,
    previous: Option<Previous>,
    output: &Output,
    report: &mut Report,
) -> Result<String> {
    let say = |text: String| if output.json { Ok(()) } else { output::print(text.trim_end()) };
    let built = report.build.insert(build::build(
        config,
        prefix,
        &build::Options { prune: true, ..Default::default() },
    )?);
    say(built.to_string())?;
    built.check()?;

    let (_lock, manifest) = prefix.lock_installed()?;
    let changes = previous.map(|previous| Changes::between(&previous, prefix.root(), &manifest));
    if let Some(changes) = &changes {
        changes.check_announced(&manifest.distribution.version)?;
    }
    Changes::record(changes.as_ref(), prefix, &manifest)?;

    let options = verify::Options { junit: args.junit.clone(), ..Default::default() };
    let verified = report.verification.insert(verify::verify(prefix, &manifest, &options)?);
    say(verified.to_string())?;

    // An earlier release in this folder must not pass for this one, nor be lost if this one fails.
    let [packages, notes, superseded] = ["packages", "notes", "superseded"].map(|name| args.out.join(name));
    if packages.join(package::CHECKSUMS).exists() {
        remove_released(&superseded)?;
        [&notes, &packages].into_iter().try_for_each(|folder| move_released(folder, &superseded))?;
    }
    remove_released(&notes)?;
    let earlier = args.previous.as_ref().map(|folder| folder.join("packages"));
    // The notes come last, so that they say what happened, and a killed release leaves none.
    let packaged = verified.check().and_then(|()| {
        let shipped = notes::for_packages(prefix.root(), &manifest, changes.as_ref())?;
        package::package(prefix.root(), &manifest, shipped, &packages, &[], earlier.as_deref())
    });
    let failure = packaged.as_ref().err().map(Error::cause);
    let written = notes::write(prefix.root(), &manifest, changes.as_ref(), failure, &notes);
    report.notes = match written {
        Ok(written) => Some(written),
        Err(error) => {
            remove_released(&packages)?;
            return Err(packaged.err().unwrap_or(error));
        }
    };
    let packaged = report.packages.insert(packaged?);
    remove_released(&superseded)?;
    Ok(closing(prefix, &manifest, &args.out, packaged.files.len()))
}

/// Returns the files in `folder` that a release wrote. Anything else there is somebody's own.
fn released_files(folder: &Path) -> Vec<String> {
    let sums = fs::read_to_string(folder.join(package::CHECKSUMS)).unwrap_or_default();
    let is_package = |name: &str| {
        [package::CHECKSUMS, package::CHECKSUMS_SIGNATURE].contains(&name)
            || sums.lines().any(|line| line.get(66..) == Some(name))
    };
    let names = fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .flat_map(|entry| entry.file_name().into_string());
    names.filter(|name| is_package(name) || notes::is_notes_file(name)).collect()
}

fn move_released(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to).cannot("create", to)?;
    let move_one = |name: &String| fs::rename(from.join(name), to.join(name)).cannot("move", from.join(name));
    released_files(from).iter().try_for_each(move_one)?;
    remove_released(from)
}

fn remove_released(folder: &Path) -> Result<()> {
    released_files(folder).iter().try_for_each(|name| files::remove(&folder.join(name)))?;
    // It stays if it holds anything else.
    let _ = fs::remove_dir(folder);
    Ok(())
}

fn closing(prefix: &Prefix, manifest: &Manifest, out: &Path, package_files: usize) -> String {
    let distribution = &manifest.distribution;
    let row = |what: &str, path: PathBuf, remark: String| {
        vec![format!("  {what}"), path.display().to_string(), remark]
    };
    let places = output::table(&[
        row("Installed", out.join("root"), output::count(manifest.variants.len(), "variant")),
        row("Packages", out.join("packages"), output::count(package_files, "file")),
        row("Notes", out.join("notes"), format!("start with {}", notes::PAGE)),
    ]);
    let mut text = format!("\nReleased {} {}:\n{places}", distribution.name, distribution.version);
    let listed = list::variants(prefix, manifest);
    let plainest = |it: &&list::Listed| {
        (!it.default, it.stack != "weft", it.cuda != "none", !it.compiler.starts_with("gcc"), it.fabric)
    };
    if let Some(variant) = listed.iter().min_by_key(plainest) {
        let example = quote::sh(&prefix.root().join(verify::SOURCES).join("hello.c").to_string_lossy());
        let lines = format!("{}\nmpicc {example} -o hello\nmpiexec -n 4 ./hello", variant.load_lines());
        text += &format!("\nTo try it:\n  {}\n", lines.replace('\n', "\n  "));
        text += &format!(
            "\nWithout the module command, replace the first two lines with:\n  . {}",
            quote::sh(&variant.mpivars.to_string_lossy())
        );
    }
    text
}
