//! `weft` under the name `mpi-selector`, with the options of OFED's command.

use std::io::IsTerminal;
use std::path::PathBuf;

use clap::{ArgGroup, Parser};
use weft_modules::selector::COMMAND;

use super::{Level, Scope, Selector};
use crate::error::{Context, Error, Result};
use crate::output::{self, Output};
use crate::prefix::Prefix;

/// Chooses the MPI that login shells get
#[derive(Parser)]
#[command(name = COMMAND, version, group = ArgGroup::new("action").required(true))]
pub struct Cli {
    /// List the MPIs that can be chosen
    #[arg(long, group = "action")]
    list: bool,
    /// Choose an MPI
    #[arg(long, value_name = "NAME", group = "action")]
    set: Option<String>,
    /// Choose no MPI
    #[arg(long, group = "action")]
    unset: bool,
    /// Show the choice, and whether it is the user's or the system's
    #[arg(long, group = "action")]
    query: bool,
    /// Offer another MPI under this name
    #[arg(long, value_name = "NAME", group = "action", requires = "source_dir")]
    register: Option<String>,
    /// The folder of that MPI's mpivars.sh and mpivars.csh
    #[arg(long, value_name = "DIR", requires = "register")]
    source_dir: Option<PathBuf>,
    /// Stop offering a registered MPI
    #[arg(long, value_name = "NAME", group = "action")]
    unregister: Option<String>,
    #[command(flatten)]
    scope: Scope,
    /// Replace a choice or a registration without asking
    #[arg(long)]
    yes: bool,
    /// The folder that holds the distribution
    #[arg(
        long,
        value_name = "DIR",
        env = "WEFT_PREFIX",
        hide_env_values = true,
        default_value = crate::packaged::own_prefix().unwrap_or("/opt/weft")
    )]
    prefix: PathBuf,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

pub fn run() -> Result<()> {
    let cli = crate::home::parse_arguments::<Cli>();
    let selector = Selector(Prefix::new(&cli.prefix)?);
    let level = cli.scope.level();
    let before = selector.choices();
    let confirm = |what: String| if cli.yes { Ok(()) } else { ask(&what) };
    if let Some(name) = &cli.set {
        let present = if level == Level::System { &before.system } else { &before.user };
        selector.check_available(name)?;
        if let Some(old) = present.as_ref().filter(|old| *old != name) {
            confirm(format!("the choice of {old}"))?;
        }
        selector.choose(level, Some(name))?;
    } else if let (Some(name), Some(folder)) = (&cli.register, &cli.source_dir) {
        if before.available.contains(name) {
            confirm(format!("the registration of {name}"))?;
        }
        selector.register(name, folder)?;
    } else if let Some(name) = &cli.unregister {
        selector.unregister(name)?;
    } else if cli.unset {
        selector.choose(level, None)?;
    }

    let choices = selector.choices();
    Output { json: cli.json }.report(&choices, || {
        if cli.list {
            return choices.available.iter().map(|name| format!("{name}\n")).collect();
        }
        let levels = [("user", &choices.user, cli.scope.system), ("system", &choices.system, cli.scope.user)];
        let mut wanted = levels.into_iter().filter(|&(.., hidden)| cli.query && !hidden);
        wanted
            .find_map(|(level, name, _)| Some(format!("default:{}\nlevel:{level}", name.as_ref()?)))
            .unwrap_or_default()
    })
}

/// Asks a person, never a script.
fn ask(what: &str) -> Result<()> {
    if !std::io::stdin().is_terminal() {
        return Ok(());
    }
    output::note(format_args!("Replace {what}? [y/N]"));
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer).context(|| "cannot read the answer".into())?;
    if answer.starts_with(['y', 'Y']) { Ok(()) } else { Err(Error::failed("nothing was changed")) }
}
