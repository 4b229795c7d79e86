//! The user's choice of scheduler and launcher, by option or by the variables of Hydra and Intel MPI.

use serde::{Deserialize, Serialize};

use super::{Allocation, SCHEDULERS, named, ssh, unread, variable};
use crate::Result;

/// What the options say about the scheduler and the launcher. A spawned job inherits it.
#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub struct Choices {
    /// The value of `-launcher`.
    pub launcher: Option<String>,
    /// The value of `-launcher-exec`.
    pub command: Option<String>,
    /// The value of `-bootstrap-exec-args`.
    pub arguments: Option<String>,
    /// The value of `-rmk`.
    pub scheduler: Option<String>,
    /// The allocation once it is read. Spawned jobs need it, since only the first host has the scheduler's files.
    allocation: Option<Allocation>,
}

/// The variables that stand for `-launcher`, `-launcher-exec` and `-bootstrap-exec-args`.
const LAUNCHER: [&str; 3] = ["HYDRA_LAUNCHER", "HYDRA_BOOTSTRAP", "I_MPI_HYDRA_BOOTSTRAP"];
const COMMAND: [&str; 3] = ["HYDRA_LAUNCHER_EXEC", "HYDRA_BOOTSTRAP_EXEC", "I_MPI_HYDRA_BOOTSTRAP_EXEC"];
const ARGUMENTS: [&str; 2] = ["HYDRA_LAUNCHER_EXTRA_ARGS", "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS"];
const SCHEDULER: [&str; 2] = ["HYDRA_RMK", "I_MPI_HYDRA_RMK"];
pub const FORK: &str = "fork";

/// The choices with the variables' defaults, split into words.
pub struct Resolved {
    pub launcher: Option<String>,
    pub command: Option<Vec<String>>,
    pub arguments: Vec<String>,
    pub notices: Vec<String>,
}

impl Choices {
    /// Returns the job's allocation, and reads it from the scheduler the first time.
    pub fn allocation(&mut self) -> Result<Allocation> {
        let allocation = match (self.allocation.take(), given("-rmk", &self.scheduler, &SCHEDULER).next()) {
            (Some(inherited), _) => inherited,
            (None, None) => Allocation::detect()?,
            (None, Some((source, name))) => allocation_of(&name).map_err(super::within(source))?,
        };
        Ok(self.allocation.insert(allocation).clone())
    }

    pub(super) fn resolve(&self) -> Result<Resolved> {
        let mut launcher = None;
        let mut notices = Vec::new();
        // Slurm exports `slurm` into every job, so in a variable that is nobody's choice.
        let mut names = given("-launcher", &self.launcher, &LAUNCHER);
        match names.find(|(_, name)| self.launcher.is_some() || name != "slurm") {
            Some((_, name)) if launchers().any(|known| known == name) => launcher = Some(name),
            Some((source, name)) => {
                let known = Vec::from_iter(launchers()).join(", ");
                if self.launcher.is_some() {
                    return Err(format!("{source}: {name:?} is not one of {known}"));
                }
                notices.push(format!("ignoring {source}={name}, which is not one of {known}"));
            }
            None => {}
        }
        // The program and options that a site has set for its launcher do not fit another.
        let of_site = LAUNCHER.into_iter().find_map(variable);
        let is_other = self.launcher.is_some() && of_site.is_some() && self.launcher != of_site;
        let (commands, arguments) =
            if is_other { (&[][..], &[][..]) } else { (&COMMAND[..], &ARGUMENTS[..]) };
        let command = given("-launcher-exec", &self.command, commands).next();
        let command = command.map(|(source, text)| split_command(source, &text)).transpose()?;
        // Slurm exports this option too. It is for srun alone, which gets it as a variable.
        let mut arguments = given("-bootstrap-exec-args", &self.arguments, arguments)
            .map(|(source, text)| (source, text.replace("--external-launcher", "")));
        let arguments = arguments.find(|(_, text)| !text.trim().is_empty());
        let arguments = arguments.map(|(source, text)| split_command(source, &text)).transpose()?;
        Ok(Resolved { launcher, command, arguments: arguments.unwrap_or_default(), notices })
    }
}

/// Returns the values of an option and of the variables that stand for it, each with where it came from.
fn given(
    option: &'static str,
    value: &Option<String>,
    variables: &'static [&'static str],
) -> impl Iterator<Item = (&'static str, String)> {
    let set = variables.iter().filter_map(|&name| Some((name, variable(name)?)));
    value.clone().map(|value| (option, value)).into_iter().chain(set)
}

fn launchers() -> impl Iterator<Item = &'static str> {
    let of_schedulers = SCHEDULERS.into_iter().flat_map(|scheduler| scheduler.names);
    ssh::NAMES.iter().chain(of_schedulers).copied().chain([FORK])
}

fn allocation_of(name: &str) -> Result<Allocation> {
    if name == "user" {
        return Ok(Allocation::default());
    }
    let (title, allocation) = match (named(name), unread::named(name)) {
        (Some(scheduler), _) => (scheduler.title, Allocation::read_from(scheduler)?),
        (None, Some(other)) => (other.title, other.read()?),
        (None, None) => {
            return Err(format!("{name:?} is not one of slurm, lsf, sge, pbs, flux, ll, cobalt, user"));
        }
    };
    Ok(allocation
        .unwrap_or_else(|| Allocation::unread(format!("it is no job of {title}, which was asked for"))))
}

pub fn split_command(source: &str, text: &str) -> Result<Vec<String>> {
    let words = shlex::split(text).filter(|words| !words.is_empty());
    words.ok_or_else(|| format!("{text:?} is not a command; check its quotes in {source}"))
}

/// Returns the words of the command that a setting holds.
pub fn command_in(setting: &'static weft_settings::Setting) -> Result<Vec<String>> {
    split_command(setting.name, &setting.text().map_err(|invalid| invalid.to_string())?)
}
