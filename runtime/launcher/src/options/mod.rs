//! Reads the command line. Peers' options take one dash and several values, which rules out the usual parsers.

mod placing;
mod showing;
mod table;
#[cfg(test)]
mod tests;
mod variables;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use showing::Displays;
use table::Meaning;
pub use table::help;
use weft_settings::Setting;

use crate::Result;
use crate::binding::{Binding, memory};
use crate::hosts::{self, Host, count};
use crate::mapping::{By, Listing, Mapping, rank_map};
use crate::output::{Output, Pattern, Streams};
use crate::scheduler::Choices;

/// What a command line asks for.
pub enum Request {
    Run(Box<Options>),
    Help,
    Version,
}

/// Options that can be given for one program or for all.
#[derive(Debug, Default)]
pub struct Scoped {
    pub count: Option<u32>,
    pub hosts: Vec<Host>,
    pub listing: Listing,
    pub directory: Option<PathBuf>,
    pub search_path: Option<OsString>,
    pub variables: Vec<(OsString, OsString)>,
    pub inherit: Option<Inherit>,
    pub app_number: Option<u32>,
}

/// Which of `mpiexec`'s variables the ranks get.
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub enum Inherit {
    All,
    Only(Vec<String>),
}

/// A job as its command line and the launchers' variables describe it.
#[derive(Debug, Default)]
pub struct Options {
    /// Each program's own options and its command.
    pub programs: Vec<(Scoped, Vec<OsString>)>,
    pub global: Scoped,
    /// The hosts of a job that has neither a list nor an allocation.
    pub by_default: Scoped,
    pub mapping: Mapping,
    pub binding: Binding,
    pub launch: Choices,
    pub label: bool,
    pub output: Output,
    pub displays: Displays,
    pub streams: Streams,
    pub input_rank: Option<u32>,
    pub timeout: Option<Duration>,
    pub universe_size: Option<u32>,
    pub restart: Option<PathBuf>,
    pub quiet: bool,
    /// The options and variables that are meant for another MPI, for a notice.
    pub ignored: Vec<String>,
    /// Options for the whole job that were written as if for one program.
    pub widened: BTreeSet<String>,
    /// For a spawned world, where its parents wait and how many ranks the hosts have already.
    pub parent_port: Option<Vec<u8>>,
    pub taken: Vec<(String, u32)>,
    pub asked: Asked,
}

/// What has been read but can be settled only when everything has.
#[derive(Debug, Default)]
pub struct Asked {
    mapping: bool,
    ranking: bool,
    timeout: bool,
    ordered_cpu_list: bool,
    /// Whether something was spelt as Open MPI's manual spells it.
    as_open_mpi: bool,
    parameters: Vec<(String, String)>,
}

/// Reads a command line, with this process's variables.
pub fn parse(arguments: Vec<OsString>) -> Result<Request> {
    let matters =
        |name: &OsStr| variables::STARTS.iter().any(|start| name.as_bytes().starts_with(start.as_bytes()));
    let text = |word: OsString| word.to_string_lossy().into_owned();
    let variables = std::env::vars_os().filter(|(name, _)| matters(name));
    parse_with(arguments, variables.map(|(name, value)| (text(name), text(value))).collect())
}

/// Reads a command line, with these variables in place of the environment.
pub fn parse_with(arguments: Vec<OsString>, variables: BTreeMap<String, String>) -> Result<Request> {
    let mut request = parse_words(arguments)?;
    if let Request::Run(options) = &mut request {
        options.read_variables(variables)?;
        options.settle_placing()?;
    }
    Ok(request)
}

fn parse_words(arguments: Vec<OsString>) -> Result<Request> {
    let mut options = Options { input_rank: Some(0), ..Options::default() };
    let mut words = VecDeque::from(arguments);
    let mut local = Scoped::default();
    let mut has_read_file = false;
    let mut said = BTreeSet::new();
    while let Some(word) = words.pop_front() {
        if word == "--" || !word.as_bytes().starts_with(b"-") {
            if word != "--" {
                words.push_front(word);
            }
            let command: Vec<_> =
                std::iter::from_fn(|| words.pop_front().filter(|word| word != ":")).collect();
            if command.is_empty() {
                return Err(no_program());
            }
            if options.restart.is_some() {
                return Err(NOT_FOR_RESTART.into());
            }
            options.programs.push((std::mem::take(&mut local), command));
            if words.is_empty() {
                return Ok(Request::Run(Box::new(options)));
            }
            continue;
        }

        let (name, attached) = split_assignment(&word);
        let name = name.to_string_lossy();
        let (flag, global) = table::find(&name).ok_or_else(|| unknown(&name))?;
        let values = take_values(flag, attached, &mut words).ok_or_else(|| {
            format!("write this option as: {name} {}", flag.values.join(" ")).trim_end().to_owned()
        })?;
        let is_new = flag.meaning.is_about_placing() && said.insert((flag.global, values.clone()));
        if is_new && !options.programs.is_empty() {
            options.widened.insert(name.to_string());
        }
        match flag.meaning {
            Meaning::Help => return Ok(Request::Help),
            Meaning::Version => return Ok(Request::Version),
            Meaning::ConfigFile if std::mem::replace(&mut has_read_file, true) => {
                Err("it can be given only once; put every program in one file".into())
            }
            Meaning::ConfigFile => append_programs(values[0].as_ref(), &mut words),
            meaning => options.apply(&name, meaning, &values, (!global).then_some(&mut local)),
        }
        .map_err(|problem| format!("{name}: {problem}"))?;
    }
    match options.restart {
        None => Err(no_program()),
        Some(_) if local.count.is_some() || !options.programs.is_empty() => Err(NOT_FOR_RESTART.into()),
        Some(_) => {
            options.global.hosts.extend(local.hosts);
            Ok(Request::Run(Box::new(options)))
        }
    }
}

const NOT_FOR_RESTART: &str =
    "--restart resumes the programs and ranks that were saved; give neither a program nor -n";

fn no_program() -> String {
    "no program to run; try mpiexec -n 4 ./program, or see mpiexec --help".into()
}

fn unknown(name: &str) -> String {
    let guess = table::nearest(name).map(|known| format!("did you mean {known}? ")).unwrap_or_default();
    format!("unknown option {name}; {guess}mpiexec --help lists them")
}

fn take_values(
    flag: &table::Flag,
    attached: Option<&OsStr>,
    words: &mut VecDeque<OsString>,
) -> Option<Vec<OsString>> {
    let mut values: Vec<OsString> = attached.into_iter().map(Into::into).collect();
    while values.len() < flag.values.len() {
        // Hydra also takes NAME=VALUE as one word.
        if let (Meaning::Set, Some((name, Some(value)))) =
            (flag.meaning, values.first().map(|v| split_assignment(v)))
        {
            return Some(vec![name.into(), value.into()]);
        }
        values.push(words.pop_front()?);
    }
    (values.len() == flag.values.len()).then_some(values)
}

fn split_assignment(word: &OsStr) -> (&OsStr, Option<&OsStr>) {
    let mut halves = word.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
    (halves.next().unwrap_or_default(), halves.next())
}

/// Appends the words of a file with one program a line, joined by `:`.
fn append_programs(file: &Path, words: &mut VecDeque<OsString>) -> Result<()> {
    let lines = hosts::read_lines(file, |line| {
        let words = shlex::split(line).ok_or("a quote is not closed")?;
        Ok((!words.is_empty()).then_some(words))
    })?;
    words.extend(lines.join(&":".to_owned()).into_iter().map(OsString::from));
    Ok(())
}

fn seconds(text: &str) -> Result<Option<Duration>> {
    let duration =
        text.parse().ok().filter(|&seconds| seconds < 1e9).and_then(|s| Duration::try_from_secs_f64(s).ok());
    let duration = duration.ok_or_else(|| format!("{text:?} is not a number of seconds"))?;
    Ok((!duration.is_zero()).then_some(duration))
}

impl Scoped {
    /// Adds the hosts of a file, and notes whose dialect it is in.
    pub fn read_hosts(&mut self, file: &Path) -> Result<()> {
        let (hosts, has_keys) = hosts::read_any_file(file)?;
        self.hosts.extend(hosts);
        self.listing = if has_keys { Listing::OpenMpiFile } else { Listing::File };
        Ok(())
    }
}

impl Options {
    fn apply(
        &mut self,
        name: &str,
        meaning: Meaning,
        values: &[OsString],
        local: Option<&mut Scoped>,
    ) -> Result<()> {
        let scope = local.unwrap_or(&mut self.global);
        let value = values.first().cloned().unwrap_or_default();
        let text = &*value.to_string_lossy().into_owned();
        let has_two_dashes = name.starts_with("--");
        if let Meaning::MapBy(spelling) | Meaning::BindTo(spelling) = meaning {
            self.asked.as_open_mpi |= has_two_dashes || spelling != "{}";
        }
        match meaning {
            Meaning::Count => scope.count = Some(count(text)?),
            Meaning::Host | Meaning::OpenMpiHost => {
                scope.hosts.extend(hosts::parse_list(text)?);
                if meaning == Meaning::OpenMpiHost || name == "--host" {
                    scope.listing = Listing::OpenMpiList;
                }
            }
            Meaning::HostFile => scope.read_hosts(value.as_ref())?,
            Meaning::WorkingDirectory => scope.directory = Some(value.into()),
            Meaning::SearchPath => scope.search_path = Some(value),
            Meaning::Set | Meaning::Export if split_assignment(&value).0.is_empty() => {
                return Err("the variable has no name".into());
            }
            Meaning::Set => scope.variables.push((value, values[1].clone())),
            Meaning::Export => match split_assignment(&value) {
                (name, Some(given)) => scope.variables.push((name.into(), given.into())),
                (name, None) => scope.variables.extend(std::env::var_os(name).map(|own| (name.into(), own))),
            },
            Meaning::InheritAll => scope.inherit = Some(Inherit::All),
            Meaning::InheritNone | Meaning::InheritOnly => {
                scope.inherit = Some(Inherit::Only(text.split(',').map(Into::into).collect()));
            }
            Meaning::PerEntry => self.mapping.choose(By::Entry(count(text)?)),
            Meaning::RoundRobin => self.mapping.choose(By::Turn),
            Meaning::OrderHosts if ["ascending", "descending"].contains(&text) => {
                self.mapping.largest_first = Some(text == "descending");
            }
            Meaning::OrderHosts => return Err("write ascending or descending".into()),
            Meaning::MapBy(spelling) => self.map_by(&spelling.replace("{}", text))?,
            Meaning::BindTo(spelling) => self.bind_to(&spelling.replace("{}", text))?,
            Meaning::Display(spelling) => self.display(&spelling.replace("{}", text))?,
            Meaning::Output(spelling) => self.direct_output(&spelling.replace("{}", text))?,
            Meaning::RankBy => self.rank_by(text)?,
            Meaning::RankFile => self.read_rank_file(value.as_ref())?,
            Meaning::HostOfEach => self.mapping.choose(By::Positions(rank_map::parse(text)?)),
            Meaning::CpuBind => self.pin_by_option(text)?,
            Meaning::MemoryBind => self.bind_memory(text)?,
            Meaning::GpusPerRank if text.eq_ignore_ascii_case("auto") => self.binding.gpus_per_rank = None,
            Meaning::GpusPerRank if text == "0" => self.binding.gpus_per_rank = Some(0),
            Meaning::GpusPerRank => self.binding.gpus_per_rank = Some(count(text)?),
            Meaning::RankMap => self.displays.rank_map = true,
            Meaning::DoNotLaunch => self.displays.is_all = true,
            Meaning::Starter => self.launch.launcher = Some(text.into()),
            Meaning::StarterCommand => self.launch.command = Some(text.into()),
            Meaning::StarterArguments => self.launch.arguments = Some(text.into()),
            Meaning::Scheduler => self.launch.scheduler = Some(text.into()),
            Meaning::Interface => self.set(&weft_settings::TCP_INTERFACES, text),
            Meaning::Prefix if is_own_prefix(value.as_ref()) => {}
            Meaning::Prefix => self.ignored.push(format!("{name} {text}")),
            Meaning::LinePrefix => self.output.prefix = Some(Pattern::parse(value.as_bytes())?),
            Meaning::OutputFiles => self.output_to_files(&value),
            Meaning::OutputFolder => self.output_to_folder(&value),
            Meaning::OutputPattern(stream) => self.output_to_pattern(stream, &value)?,
            Meaning::Buffering => self.buffer_output(text)?,
            Meaning::ExitCodes => self.output.lists_exit_codes = true,
            Meaning::Input => self.give_input(text)?,
            Meaning::Timeout => {
                self.timeout = seconds(text)?;
                self.asked.timeout = true;
            }
            Meaning::UniverseSize if text.eq_ignore_ascii_case("system") => self.universe_size = None,
            Meaning::UniverseSize if text.eq_ignore_ascii_case("infinite") => {
                self.ignored.push(format!("{name} {text}"))
            }
            Meaning::UniverseSize => self.universe_size = Some(count(text)?),
            Meaning::Restart => self.restart = Some(value.into()),
            Meaning::Quiet => self.quiet = true,
            Meaning::Parameter => {
                self.asked.parameters.push((text.into(), values[1].to_string_lossy().into()))
            }
            Meaning::Foreign => self.ignored.push(name.into()),
            Meaning::AlwaysOn | Meaning::ConfigFile | Meaning::Version | Meaning::Help => {}
        }
        Ok(())
    }

    /// Gives the ranks one of Weft's settings.
    fn set(&mut self, setting: &Setting, value: &str) {
        self.global.variables.push((setting.name.into(), value.into()));
    }

    fn bind_memory(&mut self, text: &str) -> Result<()> {
        match text {
            // Linux has no such policy.
            "nexttouch" => self.ignored.push("-membind nexttouch".into()),
            _ => self.binding.memory = memory::Policy::parse(text)?,
        }
        Ok(())
    }
}

fn is_own_prefix(folder: &Path) -> bool {
    let own = std::env::current_exe().unwrap_or_default();
    folder.canonicalize().is_ok_and(|folder| Some(&*folder) == own.ancestors().nth(2))
}
