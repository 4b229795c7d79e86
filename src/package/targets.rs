//! Whether a distribution can serve its targets: as far as a plan tells, and again from what was built.

use super::retarget::{self, Target};
use crate::config::{self, Config};
use crate::elf::{Glibc, OLDEST_GLIBC};
use crate::error::{Context, Error, Result};
use crate::manifest::{Manifest, Origin};
use crate::package_format::contents::Package;
use crate::plan::{Job, Plan};
use crate::prefix::Prefix;
use crate::shell::capture_text;

/// Checks a release's targets, before it builds anything in `prefix`.
pub fn check_release(config: &Config, prefix: &Prefix) -> Result<()> {
    if config.package.targets.is_empty() {
        return Ok(());
    }
    let mut manifest = Manifest::read(prefix.root())?.unwrap_or_default();
    manifest.take_settings(config)?;
    check_plan(config, &Plan::new(config, &manifest)?)
}

/// Names everything that cannot serve a target, and points at the first such target.
pub fn check_plan(config: &Config, plan: &Plan) -> Result<()> {
    let settings = &config.package;
    if settings.targets.is_empty() {
        return Ok(());
    }
    let jobs = Vec::from_iter(plan.cells.iter().flat_map(|cell| &cell.job));
    let mut compiled = Vec::new();
    for job in &jobs {
        let variant = &job.variant;
        let stack = matches!(variant.origin, Origin::Source { .. }).then_some(&variant.stack);
        let libraries = variant.libraries.iter().filter(|library| library.is_built());
        if let Some(name) = stack.into_iter().chain(libraries.map(|library| &library.name)).next() {
            compiled.push((name, compilers_glibc(job)?));
        }
    }
    let oldest: Glibc = OLDEST_GLIBC.parse().map_err(Error::failed)?;

    let mut problems = Vec::new();
    for (name, system) in settings.target_systems() {
        let has = format!("the target {name} has {}", system.glibc);
        if system.glibc < oldest {
            let error = Error::failed(format!("weft and its runtime need glibc {oldest}, but {has}"));
            problems.push((name, error.help(format!("take {name} out of `targets`"))));
            continue;
        }
        for (stack, glibc) in compiled.iter().filter(|(_, glibc)| system.glibc < *glibc) {
            let error =
                Error::failed(format!("{stack} would be compiled for this host's glibc {glibc}, but {has}"));
            let fix = format!(
                "build on {}, or in a container of it, or take {name} out of `targets`",
                system.title
            );
            problems.push((name, error.help(fix)));
        }
        let served = settings.chosen_formats(&[]).into_iter().flat_map(|format| Target::of(settings, format));
        for target in served.filter(|target| target.name == name) {
            let programs = jobs.iter().flat_map(|job| retarget::system_programs(&job.variant.compiler));
            problems.extend(programs.filter_map(|program| Some((name, target.candidate(&program).err()?))));
        }
    }

    let Some((name, first)) = problems.first() else { return Ok(()) };
    let mut lines: Vec<String> = Vec::new();
    for line in problems.iter().map(|(_, error)| error.to_string()) {
        if !lines.contains(&line) {
            lines.push(line);
        }
    }
    let error = if lines.len() == 1 { first.clone() } else { Error::usage(lines.join("\n")) };
    let index = settings.targets.iter().position(|target| target == name).unwrap_or_default();
    Err(config.source.blame(&["package", "targets", &index.to_string()], error))
}

/// Returns the glibc whose headers the compiler reads: the build host's, unless it has a sysroot.
fn compilers_glibc(job: &Job) -> Result<Glibc> {
    let compiler = &job.compiler;
    let cc = &job.variant.compiler.cc;
    let mut command = compiler.shell.command(cc);
    command.args(&compiler.cflags).args(["-E", "-dM", "-include", "features.h", "-x", "c", "/dev/null"]);
    let failed = || format!("cannot tell which glibc {} compiles for", cc.display());
    let macros = capture_text(&mut command).context(failed)?;
    let minor =
        macros.lines().find_map(|line| line.strip_prefix("#define __GLIBC_MINOR__ ")?.trim().parse().ok());
    Ok(Glibc(2, minor.ok_or_else(|| Error::failed(failed()))?))
}

/// What only the built files show.
pub fn check_package(settings: &config::Package, package: &Package) -> Result<()> {
    let Some(needed) = package.linkage.glibc() else { return Ok(()) };
    if let Some((name, system)) =
        settings.target_systems().into_iter().find(|(_, system)| system.glibc < needed)
    {
        return Err(Error::failed(format!(
            "{} needs glibc {needed}, but the target {name} has {}",
            package.name, system.glibc
        ))
        .help(format!("build the distribution on {}, or take it out of `targets`", system.title)));
    }
    match (package.runtime, settings.oldest_runtime()) {
        (Some(needed), Some((name, has))) if has < needed => Err(Error::failed(format!(
            "{} needs the run-time libraries of GCC {needed}, but the target {name} has those of GCC {has}",
            package.name
        ))
        .help(format!("build with GCC {has} or with a compiler that the site installs there, or take {name} out of `targets`"))),
        _ => Ok(()),
    }
}
