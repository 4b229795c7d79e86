//! Reads the command line. Peers' options take one dash and several values, which rules out the usual parsers.

mod table;

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use table::Meaning;
pub use table::help;

use crate::Result;
use crate::binding::{Binding, Level, Width};
use crate::hosts::{self, Host, count};
use crate::scheduler::Choices;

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
    pub directory: Option<PathBuf>,
    pub search_path: Option<OsString>,
    pub variables: Vec<(OsString, OsString)>,
    pub inherit: Option<Inherit>,
    pub app_number: Option<u32>,
}

#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub enum Inherit {
    All,
    Only(Vec<String>),
}

#[derive(Debug, Default)]
pub struct Options {
    /// Each program's own options and its command.
    pub programs: Vec<(Scoped, Vec<OsString>)>,
    pub global: Scoped,
    pub per_host: Option<u32>,
    pub round_robin: bool,
    pub binding: Binding,
    pub launch: Choices,
    pub label: bool,
    pub input_rank: Option<u32>,
    pub timeout: Option<Duration>,
    pub universe_size: Option<u32>,
    pub restart: Option<PathBuf>,
    pub quiet: bool,
    pub ignored: Vec<String>,
    /// For a spawned world, where its parents wait and how many ranks the hosts have already.
    pub parent_port: Option<Vec<u8>>,
    pub taken: Vec<(String, u32)>,
}

pub fn parse(arguments: Vec<OsString>) -> Result<Request> {
    let mut options = Options { input_rank: Some(0), ..Options::default() };
    if let Some(text) = std::env::var("MPIEXEC_TIMEOUT").ok().filter(|text| !text.is_empty()) {
        options.timeout = seconds(&text).map_err(|problem| format!("MPIEXEC_TIMEOUT: {problem}"))?;
    }
    let mut words = VecDeque::from(arguments);
    let mut local = Scoped::default();
    let mut has_read_file = false;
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
        match flag.meaning {
            Meaning::Help => return Ok(Request::Help),
            Meaning::Version => return Ok(Request::Version),
            Meaning::ConfigFile if std::mem::replace(&mut has_read_file, true) => {
                Err("it can be given only once; put every program in one file".into())
            }
            Meaning::ConfigFile => read_programs(values[0].as_ref()).map(|read| words.extend(read)),
            meaning => options.apply(meaning, &values, (!global).then_some(&mut local)),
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

/// The words of a file with one program a line, joined by `:`.
fn read_programs(file: &Path) -> Result<Vec<OsString>> {
    let lines = hosts::read_lines(file, |line| {
        let words = shlex::split(line).ok_or("a quote is not closed")?;
        Ok((!words.is_empty()).then_some(words))
    })?;
    Ok(lines.join(&":".to_owned()).into_iter().map(Into::into).collect())
}

fn seconds(text: &str) -> Result<Option<Duration>> {
    let duration =
        text.parse().ok().filter(|&seconds| seconds < 1e9).and_then(|s| Duration::try_from_secs_f64(s).ok());
    let duration = duration.ok_or_else(|| format!("{text:?} is not a number of seconds"))?;
    Ok((!duration.is_zero()).then_some(duration))
}

impl Options {
    fn apply(&mut self, meaning: Meaning, values: &[OsString], local: Option<&mut Scoped>) -> Result<()> {
        let scope = local.unwrap_or(&mut self.global);
        let value = values.first().cloned().unwrap_or_default();
        let text = &*value.to_string_lossy().into_owned();
        match meaning {
            Meaning::Count => scope.count = Some(count(text)?),
            Meaning::Host => scope.hosts.extend(hosts::parse_list(text)?),
            Meaning::HostFile => scope.hosts.extend(hosts::read_file(value.as_ref())?),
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
            Meaning::PerHost => self.per_host = Some(count(text)?),
            Meaning::OnePerHost => self.per_host = Some(1),
            Meaning::PerSocket => self.map_by(&format!("ppr:{text}:socket"))?,
            Meaning::RoundRobin => self.round_robin = true,
            Meaning::MapBy => self.map_by(&text.to_lowercase())?,
            Meaning::BindTo => self.bind_to(&text.to_lowercase())?,
            Meaning::CoresPerRank => self.binding.units_per_rank = Some(count(text)?),
            Meaning::GpusPerRank if text.eq_ignore_ascii_case("auto") => self.binding.gpus_per_rank = None,
            Meaning::GpusPerRank if text == "0" => self.binding.gpus_per_rank = Some(0),
            Meaning::GpusPerRank => self.binding.gpus_per_rank = Some(count(text)?),
            Meaning::ReportBindings => self.binding.report = true,
            Meaning::Starter => self.launch.launcher = Some(text.into()),
            Meaning::StarterCommand => self.launch.command = Some(text.into()),
            Meaning::StarterArguments => self.launch.arguments = Some(text.into()),
            Meaning::Scheduler => self.launch.scheduler = Some(text.into()),
            Meaning::Label => self.label = true,
            Meaning::Input if text == "none" => self.input_rank = None,
            Meaning::Input => {
                self.input_rank =
                    Some(text.parse().map_err(|_| format!("{text:?} is neither a rank nor none"))?);
            }
            Meaning::Timeout => self.timeout = seconds(text)?,
            Meaning::UniverseSize => self.universe_size = Some(count(text)?),
            Meaning::Restart => self.restart = Some(value.into()),
            Meaning::Quiet => self.quiet = true,
            Meaning::Foreign => self.ignored.push(format!("--mca {text}")),
            Meaning::AlwaysOn | Meaning::ConfigFile | Meaning::Version | Meaning::Help => {}
        }
        Ok(())
    }

    fn map_by(&mut self, text: &str) -> Result<()> {
        let mut parts = text.split([':', ',']).peekable();
        let each = parts.next_if_eq(&"ppr").map(|_| count(parts.next().unwrap_or_default())).transpose()?;
        match parts.next().unwrap_or_default() {
            "node" if each.is_some() => self.per_host = each,
            "node" => self.round_robin = true,
            "" | "slot" | "core" | "hwthread" if each.is_none() => {}
            unit => {
                let level = Level::parse(unit, "slot, node")?;
                self.binding.deal = Some((level, each.unwrap_or(1)));
                self.per_host = each.map(|each| each.saturating_mul(level.count_here())).or(self.per_host);
            }
        }
        for modifier in parts {
            match modifier.strip_prefix("pe=") {
                Some(cores) => self.binding.units_per_rank = Some(count(cores)?),
                None if ["oversubscribe", "span", "hwtcpus", "corecpus"].contains(&modifier) => {}
                None => return Err(format!("{modifier:?} is not PE=N or OVERSUBSCRIBE")),
            }
        }
        Ok(())
    }

    fn bind_to(&mut self, text: &str) -> Result<()> {
        let (unit, modifier) = text.split_once(':').unwrap_or((text, ""));
        self.binding.width =
            if unit == "none" { Width::Unbound } else { Width::Unit(Level::parse(unit, "none")?) };
        if !["", "overload-allowed", "if-supported"].contains(&modifier) {
            self.binding.units_per_rank = Some(count(modifier)?);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn options(line: &str) -> Result<Options> {
        match parse(line.split(' ').map(Into::into).collect())? {
            Request::Run(options) => Ok(*options),
            _ => Err("not a job".into()),
        }
    }

    #[test]
    fn both_peers_spellings_mean_the_same() {
        let open_mpi =
            options("--np=4 -x A=b=c -H a:2,b -N 2 --map-by :OVERSUBSCRIBE,PE=2 --bind-to core x -n");
        let hydra = options("-n 4 -genv A b=c -host a:2,b -ppn 2 -bind-to core:2 -- x -n");
        assert_eq!(format!("{:?}", open_mpi.unwrap()), format!("{:?}", hydra.unwrap()));
    }

    #[test]
    fn a_refusal_names_the_option_and_the_cure() {
        for (line, expected) in [
            ("-n 0 x", "-n: \"0\" is not a number from 1"),
            ("-n 99999999999 x", "-n: \"99999999999\" is not a number from 1"),
            ("-n", "write this option as: -n N"),
            ("-l=1 x", "write this option as: -l"),
            ("-n 2", "no program"),
            ("x : : y", "no program"),
            ("--hostfiel h x", "did you mean -hostfile?"),
            ("--bind-to cor x", "hwthread, core"),
            ("--timeout soon x", "not a number of seconds"),
            ("-x =1 x", "no name"),
            ("-host -oProxyCommand=x x", "not a host name"),
        ] {
            let message = options(line).unwrap_err();
            assert!(message.contains(expected), "{line}: {message}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_programs_arguments_are_never_read_as_options(arguments in proptest::collection::vec("-{0,2}[a-z=]{0,4}", 0..6)) {
            let command: Vec<OsString> = ["x".to_owned()].into_iter().chain(arguments).map(Into::into).collect();
            let Ok(Request::Run(options)) = parse(command.clone()) else { panic!() };
            prop_assert_eq!(&options.programs[0].1, &command);
        }

        #[test]
        fn any_value_is_taken_or_refused_by_name(
            name in "-(n|x|genv|host|map-by|bind-to|timeout|stdin|npersocket)",
            value in "(ppr:|core:|pe=)?[a-z0-9:=,.-]{0,12}",
        ) {
            if let Err(message) = options(&format!("{name} {value} x y")) {
                prop_assert!(message.starts_with(&name), "{}", message);
            }
        }
    }
}
