//! Makes a rank load this variant's MPI library, and says so when it loads another.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use weft_loading::choice::Choice;
use weft_loading::environment::{LIBRARY_PATH, Variables, with_variant_first};
use weft_loading::names::is_mpi;
use weft_loading::notice::{Kind, Notice};
use weft_loading::program::{Program, holds_open_mpi, plan};
use weft_loading::variant::Variant;
use weft_loading::{STAY, text};
use weft_settings::PROGRAM_MPI;

use super::uplink::Uplink;
use crate::job::Job;
use crate::protocol::{Ending, Report, Stage};

type Environment = BTreeMap<OsString, OsString>;

/// What is known of a program before it starts.
#[derive(Clone, Default)]
pub struct Prediction {
    notice: Option<Notice>,
    /// Whether the user has asked for the program's own MPI.
    stays: bool,
    /// Whether it may come to use an MPI with nothing there to see it.
    is_unwatched: bool,
}

/// Sets the loader's variables for the program in `file`, which starts in `folder`.
pub fn choose(job: &Job, file: &Path, folder: &Path, environment: &mut Environment) -> Prediction {
    let Some(libraries) = &job.libraries else { return Prediction::default() };
    let variant = Variant { libraries: libraries.as_os_str().as_bytes().into() };
    let library_path = with_variant_first(&variant, variables(environment).library_path);
    set(environment, LIBRARY_PATH, library_path);

    let file = file.as_os_str().as_bytes();
    let folder = folder.as_os_str().as_bytes();
    let ranks = job.host_of_rank.len();
    let program = Program::at(file, folder);
    let mut variables = variables(environment);
    // The setting is mpiexec's own, so it holds even where an option withholds it from the ranks.
    if !environment.contains_key(OsStr::new(PROGRAM_MPI.name)) {
        let forwarded = job.forwarded.iter().any(|(name, value)| name == PROGRAM_MPI.name && value == "own");
        variables.stays = forwarded || PROGRAM_MPI.text().is_ok_and(|value| value == "own");
    }
    let plan = plan(&variant, &program, &variables, folder);
    let is_unknown = matches!(plan.choice, Choice::NoMpi);
    let notice = match &program {
        Program::Dynamic(object) | Program::Static(object)
            if is_unknown && ranks > 1 && holds_open_mpi(object) =>
        {
            Some(Notice::of_built_in_open_mpi(file, ranks))
        }
        _ => Notice::of(&plan.choice, file, ranks),
    };
    let stays = variables.stays;
    for (name, value) in plan.edit.changes(&variant, &variables) {
        set(environment, name, value);
    }
    Prediction { notice, stays, is_unwatched: stays && is_unknown && plan.is_open }
}

fn variables(environment: &Environment) -> Variables<'_> {
    Variables::read(|name| environment.get(OsStr::from_bytes(name)).map(|value| value.as_bytes()))
}

fn set(environment: &mut Environment, name: &[u8], value: Vec<u8>) {
    let name = OsStr::from_bytes(name);
    if value.is_empty() {
        environment.remove(name);
    } else {
        environment.insert(name.into(), OsString::from_vec(value));
    }
}

/// One of the job's programs.
struct Watched {
    number: usize,
    /// One more than its highest rank.
    end: u32,
    name: String,
    prediction: Prediction,
    /// The kinds of notice that have been given about it.
    said: Vec<Kind>,
}

/// Notices when a host's ranks turn out to be on another library. The head says each thing once for a program.
#[derive(Default)]
pub struct LibraryMonitor {
    programs: Vec<Watched>,
    ranks: usize,
}

impl LibraryMonitor {
    /// Reports what is known before the start. `predictions` come with their programs' numbers, in order.
    pub fn new<'a>(
        job: &Job,
        predictions: impl Iterator<Item = (usize, &'a Prediction)>,
        uplink: &mut Uplink,
    ) -> LibraryMonitor {
        // An `mpiexec` outside any variant has no library to compare with.
        let programs = predictions.filter(|_| job.libraries.is_some()).map(|(number, prediction)| {
            let end = job.programs[number].end;
            let name = job.programs[number].command[0].display().to_string();
            let mut watched = Watched { number, end, name, prediction: prediction.clone(), said: Vec::new() };
            if let Some(notice) = &prediction.notice {
                watched.say(notice.clone(), uplink);
            }
            watched
        });
        LibraryMonitor { programs: programs.collect(), ranks: job.host_of_rank.len() }
    }

    fn program_of(&mut self, rank: u32) -> Option<&mut Watched> {
        let index = self.programs.partition_point(|program| program.end <= rank);
        self.programs.get_mut(index)
    }

    /// Sees each line that a rank sends. Returns `true` for a notice from the preloaded library, which is no request.
    pub fn take_line(&mut self, rank: u32, pid: i32, line: &[u8], uplink: &mut Uplink) -> bool {
        let Some(program) = self.program_of(rank) else { return false };
        if let Some(notice) = Notice::parse(line) {
            program.say(notice, uplink);
            return true;
        }
        // Every other client asks this, while Weft's has it from the greeting.
        if line.starts_with(b"cmd=get_my_kvsname") && !program.said.contains(&Kind::Other) {
            let library = mapped_mpi(pid).unwrap_or("another MPI library".into());
            let why = match program.prediction.stays {
                true => format!("because {STAY} is set"),
                false => "and not on this variant; `weft doctor` on the program says more".into(),
            };
            program.say(
                Notice { kind: Kind::Other, text: format!("{} runs on {library}, {why}", program.name) },
                uplink,
            );
        }
        false
    }

    /// Warns of a rank that ended well without ever joining the job, if it may have run on another MPI.
    pub fn note_end(&mut self, ending: Ending, uplink: &mut Uplink) {
        let is_quiet = self.ranks > 1 && ending.stage == Stage::Started && ending.wait_status == 0;
        let Some(program) = self.program_of(ending.rank).filter(|_| is_quiet) else { return };
        if program.prediction.is_unwatched || program.said.contains(&Kind::Other) {
            let fix = if program.prediction.stays { ", or unset WEFT_PROGRAM_MPI" } else { "" };
            let text = format!(
                "{} never joined the job, so if it started its own MPI, each rank was a world of one; \
                 start it with that MPI's mpiexec{fix}",
                program.name
            );
            program.say(Notice { kind: Kind::Alone, text }, uplink);
        }
    }
}

impl Watched {
    fn say(&mut self, Notice { kind, text }: Notice, uplink: &mut Uplink) {
        if !self.said.contains(&kind) {
            self.said.push(kind);
            uplink.report(Report::NoticeOnce { topic: format!("library {} {kind:?}", self.number), text });
        }
    }
}

/// Returns the path of the MPI library in a process.
fn mapped_mpi(pid: i32) -> Option<String> {
    let maps = std::fs::read(format!("/proc/{pid}/maps")).ok()?;
    let lines = maps.split(|&byte| byte == b'\n');
    let paths = lines.filter_map(|line| Some(&line[line.iter().position(|&byte| byte == b'/')?..]));
    // Its other libraries have longer names.
    paths.filter(|path| is_mpi(path)).min_by_key(|path| path.len()).map(|path| text(path).into())
}
