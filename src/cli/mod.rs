//! The one table of subcommands, behind parsing, `--help`, the man pages and the completions.

mod build;
mod describe;
mod notes;
mod package;
mod plan;
mod release;
mod verify;

use std::path::Path;

use clap::{Parser, Subcommand};
use weft_modules::selector;

use crate::error::Result;
use crate::output::Output;
use crate::prefix::PrefixArg;
use crate::select::ofed;

/// Builds a cluster's whole MPI stack from one TOML file
#[derive(Parser)]
#[command(name = "weft", version, after_help = "Exit status: 0 success, 1 the job failed, 2 bad usage.")]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print the report as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Write a commented weft.toml from the compilers, CUDA toolkits and fabrics found here
    Init(crate::init::Args),
    /// Show the variant matrix, what is up to date and why a cell is excluded
    Plan(plan::Args),
    /// Build and install every variant and its modulefiles
    Build(build::Args),
    /// List the installed variants
    List(crate::list::Args),
    /// Run the verification flows on each variant, and record the results
    Verify(verify::Args),
    /// Write the packages, their checksums and a bill of materials
    Package(package::Args),
    /// Write the release notes from the recorded results
    Notes(notes::Args),
    /// Build, verify, package and write the notes
    Release(release::Args),
    /// Give the variants to Spack, to EasyBuild or to containers
    Export(crate::export::Args),
    /// Compare the binary interfaces of two MPI prefixes, and exit 1 on a break
    AbiDiff(crate::abi_diff::Args),
    /// Measure the runtime's thresholds on this host, and write the best as site defaults
    Tune(crate::tune::Args),
    /// Choose the default MPI, for one user or for the system
    Select(crate::select::Args),
    /// Remove variants and their modulefiles
    Remove(crate::undo::RemoveArgs),
    /// List the changes to a prefix: who made each, when, and what it did
    History(PrefixArg),
    /// Undo the last change to a prefix, or go back to an earlier one: files, modules, default and cache
    Rollback(crate::undo::RollbackArgs),
    /// Check that the wrappers, launcher, headers and libraries in this shell are all one MPI
    Doctor(crate::doctor::Args),
    /// Explain what the ranks of a running job are waiting for
    Inspect(crate::inspect::Args),
    /// Save a running job, or resume a saved one
    Checkpoint(crate::checkpoint::Args),
    /// Print the JSON Schema of weft.toml
    Schema,
    /// List or print the templates that a site can replace
    Template(describe::TemplateArgs),
    /// Print a shell's completion script
    Completions(describe::CompletionsArgs),
    /// Print or write the man pages
    Man(describe::ManArgs),
}

pub fn run() -> Result<()> {
    if std::env::args_os().next().is_some_and(|called_as| Path::new(&called_as).ends_with(selector::COMMAND))
    {
        return ofed::run();
    }
    let cli = crate::home::parse_arguments::<Cli>();
    let output = &Output { json: cli.json };
    match cli.command {
        Command::Init(args) => crate::init::run(args, output),
        Command::Plan(args) => plan::run(args, output),
        Command::Build(args) => build::run(args, output),
        Command::List(args) => crate::list::run(args, output),
        Command::Verify(args) => verify::run(args, output),
        Command::Package(args) => package::run(args, output),
        Command::Notes(args) => notes::run(args, output),
        Command::Release(args) => release::run(args, output),
        Command::Export(args) => crate::export::run(args, output),
        Command::AbiDiff(args) => crate::abi_diff::run(args, output),
        Command::Tune(args) => crate::tune::run(args, output),
        Command::Select(args) => crate::select::run(args, output),
        Command::Remove(args) => crate::undo::remove(args, output),
        Command::History(args) => crate::undo::history(args, output),
        Command::Rollback(args) => crate::undo::rollback(args, output),
        Command::Doctor(args) => crate::doctor::run(args, output),
        Command::Inspect(args) => crate::inspect::run(args, output),
        Command::Checkpoint(args) => crate::checkpoint::run(args, output),
        Command::Schema => describe::schema(),
        Command::Template(args) => describe::template(args, output),
        Command::Completions(args) => describe::completions(args),
        Command::Man(args) => describe::man(args),
    }
}
