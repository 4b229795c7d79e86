//! Starts one rank, with its environment, descriptors and processors.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, io};

use rustix::fs::{Access, access};
use rustix::io::{Errno, FdFlags, fcntl_setfd};
use rustix::process::{
    Resource, Rlimit, Signal, getpid, getppid, getrlimit, set_parent_process_death_signal, setrlimit,
};
use rustix::thread::sched_setaffinity;
use weft_settings::limits::explain_spawn;
use weft_topology::affinity_mask;

use super::channels::{self, Channels};
use super::gpus;
use super::library::{self, Prediction};
use crate::binding::Assignment;
use crate::job::{Job, Program};

/// What each launcher calls a rank, the number of ranks, and the same two for one host. Wrapper scripts read them.
const PLACE_VARIABLES: [[&str; 4]; 4] = [
    ["PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"],
    [
        "OMPI_COMM_WORLD_RANK",
        "OMPI_COMM_WORLD_SIZE",
        "OMPI_COMM_WORLD_LOCAL_RANK",
        "OMPI_COMM_WORLD_LOCAL_SIZE",
    ],
    ["MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_LOCAL_RANK", "MV2_COMM_WORLD_LOCAL_SIZE"],
    ["MVP_COMM_WORLD_RANK", "MVP_COMM_WORLD_SIZE", "MVP_COMM_WORLD_LOCAL_RANK", "MVP_COMM_WORLD_LOCAL_SIZE"],
];

/// Why a rank did not start, with the status that a shell would give.
pub type StartFailure = (u8, String);

/// A program as found on this host.
struct Found {
    file: PathBuf,
    command: Vec<OsString>,
    environment: BTreeMap<OsString, OsString>,
    prediction: Prediction,
}

/// All that is needed to start this host's ranks.
pub struct Spawner {
    /// This host's ranks, and the processors of each.
    pub ranks: Vec<(u32, Vec<u32>)>,
    /// The GPUs of each rank, if they are handed out.
    gpus: Vec<String>,
    notices: Vec<String>,
    programs: BTreeMap<usize, Found>,
    open_files: Rlimit,
}

/// A rank that has started, with the agent's ends of its channels.
pub struct Spawned {
    pub pid: i32,
    pub file: PathBuf,
    pub channels: Channels,
}

/// Raises the limit on open files as far as so many ranks need, and returns the limit as it was.
pub fn allow_open_files(job: &Job, ranks: usize) -> Result<Rlimit, StartFailure> {
    let open_files = getrlimit(Resource::Nofile);
    // A reaper needs both ends of every rank's channels to exist at once.
    let needed = if job.checkpoints.is_some() { 8 } else { 3 } * ranks as u64 + 32;
    if open_files.current.is_some_and(|allowed| allowed < needed) {
        setrlimit(Resource::Nofile, Rlimit { current: Some(needed), ..open_files }).map_err(|_| {
            let most = open_files.maximum.unwrap_or(needed);
            (
                1,
                format!(
                    "{ranks} ranks need {needed} open files; raise ulimit -Hn, now {most}, or use more hosts"
                ),
            )
        })?;
    }
    Ok(open_files)
}

impl Spawner {
    /// Finds the programs and decides the bindings, and starts nothing.
    pub fn new(job: &Job, host: usize) -> Result<Spawner, StartFailure> {
        let ranks: Vec<_> = job.ranks_on(host).collect();
        let open_files = allow_open_files(job, ranks.len())?;
        let mut programs = BTreeMap::new();
        for number in ranks.iter().map(|&rank| job.program_of(rank)) {
            if let std::collections::btree_map::Entry::Vacant(entry) = programs.entry(number) {
                entry.insert(find(job, &job.programs[number])?);
            }
        }
        let local_ranks = job.local_ranks(ranks);
        let Assignment { processors, notice } =
            job.binding.assign_here(&local_ranks).map_err(|why| (crate::BAD_USAGE, why))?;
        if let Some(policy) = &job.binding.memory {
            policy.check().map_err(|why| (crate::BAD_USAGE, why))?;
        }
        let ranks = local_ranks.ranks;
        let (gpus, sharing) = match job.binding.gpus_per_rank {
            None => Default::default(),
            Some(each) => {
                let usable = gpus::usable(job.variable(job.program_of(ranks[0]), gpus::VISIBLE).as_deref());
                gpus::hand_out(&usable, ranks.len(), each as usize).map_err(|why| (1, why))?
            }
        };
        let notices = notice.into_iter().chain(sharing).collect();
        Ok(Spawner {
            ranks: ranks.into_iter().zip(processors).collect(),
            gpus,
            notices,
            programs,
            open_files,
        })
    }

    /// Returns what the user should know about this host. Other hosts may have the same to say.
    pub fn notices(&self) -> impl Iterator<Item = &String> {
        self.notices.iter()
    }

    /// Returns the number of each of this host's programs, with what is known of its MPI library.
    pub fn predictions(&self) -> impl Iterator<Item = (usize, &Prediction)> {
        self.programs.iter().map(|(&number, found)| (number, &found.prediction))
    }

    /// Returns the file that a rank runs. `index` is the rank's place among this host's, here and below.
    pub fn file(&self, job: &Job, index: usize) -> &Path {
        &self.programs[&job.program_of(self.ranks[index].0)].file
    }

    /// Makes a rank's channels and starts it.
    pub fn spawn(&self, job: &Job, index: usize) -> Result<Spawned, StartFailure> {
        let opened = channels::open(job, self.ranks[index].0);
        let (channels, far) = opened.map_err(|error| self.explain(job, index, error))?;
        Ok(Spawned { pid: self.launch(job, index, far)?, file: self.file(job, index).into(), channels })
    }

    /// Starts a rank on these ends of its channels, and returns its pid.
    pub fn launch(&self, job: &Job, index: usize, ends: Channels) -> Result<i32, StartFailure> {
        self.try_launch(job, index, ends).map_err(|error| self.explain(job, index, error))
    }

    fn explain(&self, job: &Job, index: usize, error: io::Error) -> StartFailure {
        let rank = self.ranks[index].0;
        let file = self.file(job, index).display();
        let (status, fix) = match Errno::from_io_error(&error) {
            Some(Errno::NOENT) => (127, "; the interpreter or loader that it names is missing"),
            Some(Errno::ACCESS) => (126, "; make it executable with chmod +x"),
            Some(Errno::AGAIN | Errno::NOMEM | Errno::MFILE | Errno::NFILE) => (1, ", or start fewer ranks"),
            _ => (126, ""),
        };
        (status, format!("cannot run {file} as rank {rank}: {}{fix}", explain_spawn(&error)))
    }

    fn try_launch(&self, job: &Job, index: usize, ends: Channels) -> io::Result<i32> {
        let (rank, processors) = &self.ranks[index];
        let program = &job.programs[job.program_of(*rank)];
        let found = &self.programs[&job.program_of(*rank)];
        let Channels { connection, outputs: [out, error], input, checkpoints } = ends;
        let error = if job.streams.merges_errors { out.try_clone()? } else { error };
        let place = [*rank as usize, job.host_of_rank.len(), index, self.ranks.len()];
        let numbers = PLACE_VARIABLES.iter().flat_map(|names| names.iter().copied().zip(place)).chain([
            ("PMI_FD", connection.as_raw_fd() as usize),
            ("OMPI_COMM_WORLD_NODE_RANK", index),
            ("OMPI_UNIVERSE_SIZE", job.universe_size as usize),
            (weft_pmi::OWN_WORLD_SIZE, job.host_of_rank.len()),
        ]);
        let mut command = Command::new(&found.file);
        command.arg0(&found.command[0]).args(&found.command[1..]).current_dir(&program.directory);
        command
            .env_clear()
            .envs(&found.environment)
            .envs(numbers.map(|(name, value)| (name, value.to_string())));
        command.envs(
            checkpoints.iter().map(|line| (weft_pmi::checkpoint::VARIABLE, line.as_raw_fd().to_string())),
        );
        command.env("PMI_HOSTNAME", job.host_of(*rank));
        command.envs(self.gpus.get(index).map(|own| (gpus::VISIBLE, own)));
        command.stdout(out).stderr(error).process_group(0).stdin(match input {
            Some(pipe) => pipe.into(),
            None if job.input_rank == Some(*rank) => Stdio::inherit(),
            None => Stdio::null(),
        });

        let affinity = affinity_mask(processors);
        let memory = job.binding.memory;
        let agent = getpid();
        let open_files = self.open_files;
        let bound = !processors.is_empty();
        let prepare = move || {
            crate::signals::unblock();
            checkpoints.iter().chain([&connection]).try_for_each(|end| fcntl_setfd(end, FdFlags::empty()))?;
            setrlimit(Resource::Nofile, open_files)?;
            if bound {
                sched_setaffinity(None, &affinity)?;
            }
            if let Some(policy) = &memory {
                policy.apply()?;
            }
            // This ends the rank even if the agent and its guard are killed together.
            set_parent_process_death_signal(Some(Signal::KILL))?;
            if getppid() == Some(agent) { Ok(()) } else { Err(Errno::SRCH.into()) }
        };
        // SAFETY: `prepare` makes only system calls.
        Ok(unsafe { command.pre_exec(prepare) }.spawn()?.id() as i32)
    }
}

fn find(job: &Job, program: &Program) -> Result<Found, StartFailure> {
    let directory = &program.directory;
    access(directory.join(""), Access::EXEC_OK).map_err(|error| {
        (1, format!("cannot start in {}: {error}; name another folder with -wdir", directory.display()))
    })?;
    let mut environment: BTreeMap<_, _> = env::vars_os().chain(job.forwarded.iter().cloned()).collect();
    environment.retain(|name, _| !weft_pmi::is_launcher_variable(name.as_bytes()));
    let shell_knows_folder =
        environment.get(OsStr::new("PWD")).and_then(|pwd| Path::new(pwd).canonicalize().ok());
    if shell_knows_folder.is_some_and(|folder| folder != *directory) {
        environment.insert("PWD".into(), directory.into());
    }
    environment.extend(program.variables.iter().cloned());
    let file = search(program, environment.get(OsStr::new("PATH")))?;

    environment.retain(|name, _| program.passes_on(name));
    let prediction = library::choose(job, &file, directory, &mut environment);
    let mut command = program.command.clone();
    if let Some(own) = &job.libraries {
        super::java::add_jar(own, &mut command, &mut environment);
    }
    Ok(Found { file, command, environment, prediction })
}

/// Looks in `-path`, then `PATH`, then the working folder, as other launchers do.
fn search(program: &Program, path: Option<&OsString>) -> Result<PathBuf, StartFailure> {
    let name = Path::new(&program.command[0]);
    let bare = !name.as_os_str().as_bytes().contains(&b'/');
    let lists =
        [program.search_path.as_deref(), Some(path.map_or("/bin:/usr/bin".as_ref(), OsString::as_os_str))];
    let folders = lists.into_iter().flatten().filter(|_| bare).flat_map(env::split_paths);
    let mut candidates = folders.map(|folder| program.directory.join(folder).join(name));
    let runnable = candidates.find(|file| file.is_file() && access(file, Access::EXEC_OK).is_ok());
    let here = program.directory.join(name).components().collect::<PathBuf>();
    runnable.or(here.is_file().then_some(here)).ok_or_else(|| {
        let places = if bare { "on PATH or in" } else { "from" };
        let name = name.display();
        let directory = program.directory.display();
        (
            127,
            format!(
                "cannot find the program {name} {places} {directory}; check its name, or give its whole path"
            ),
        )
    })
}
