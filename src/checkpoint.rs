//! `weft checkpoint`: asks a job's `mpiexec` for a checkpoint, or has one restarted.

use std::ffi::OsString;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::Serialize;
use weft_checkpoint::{Criu, Folder, Taken, request};
use weft_debugger::survey::{Process, channel};

use crate::error::{Context, Error, Result};
use crate::inspect::{self, slurm};
use crate::output::{self, Output};

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("action").required(true)))]
pub struct Args {
    /// The pid of mpiexec or of a rank on its host, or a Slurm job's id
    #[arg(group = "action")]
    job: Option<u32>,
    /// End the job once it is saved
    #[arg(long, conflicts_with_all = ["restart", "check"])]
    stop: bool,
    /// Take JOB as a Slurm job's id, even if a job's process here has that pid
    #[arg(long, conflicts_with_all = ["restart", "check"])]
    slurm: bool,
    /// Resume the job that is saved in this folder
    #[arg(long, value_name = "DIR", group = "action")]
    restart: Option<PathBuf>,
    /// Try whether this host can checkpoint, and exit 1 if not
    #[arg(long, group = "action")]
    check: bool,
    /// For mpiexec, such as -hosts
    #[arg(last = true, value_name = "OPTION", conflicts_with_all = ["job", "check"])]
    mpiexec_options: Vec<OsString>,
    /// What runs on a Slurm job's first node
    #[arg(long, hide = true)]
    on_this_node: bool,
}

#[derive(Serialize)]
struct Report {
    folder: String,
    ranks: usize,
    bytes: u64,
    stopped: bool,
}

/// Whether this host can checkpoint.
#[derive(Serialize)]
pub struct CheckpointSupport {
    possible: bool,
    pub obstacle: Option<String>,
}

pub fn run(args: Args, output: &Output) -> Result<()> {
    if let Some(folder) = &args.restart {
        return restart(folder, &args.mpiexec_options);
    }
    let Some(job) = args.job else {
        let support = CheckpointSupport::probe();
        output.report(&support, || support.to_string())?;
        return if support.possible { Ok(()) } else { Err(Error::failed("no checkpoint can be taken here")) };
    };
    let by_pid =
        Some(Process(job)).filter(|it| !args.slurm && inspect::is_ours(*it)).and_then(inspect::launcher_of);
    let in_job =
        |it: &Process| inspect::is_ours(*it) && it.name() != "weft-proxy" && slurm::job_of(*it) == Some(job);
    match (by_pid, &Vec::from_iter(channel::listeners().into_iter().filter(in_job))[..]) {
        (Some(launcher), _) | (None, &[launcher]) => take(launcher, args.stop, output),
        (None, []) if args.on_this_node => Err(Error::failed(format!("Slurm job {job} runs no mpiexec"))
            .help("only a job that Weft's mpiexec started can be checkpointed")),
        (None, []) => take_on_first_node(job, args.stop, output),
        (None, _) => Err(Error::failed(format!("Slurm job {job} runs several mpiexecs"))
            .help("name one by its pid; `weft inspect` on the job's first node lists them")),
    }
}

fn take(launcher: Process, stop: bool, output: &Output) -> Result<()> {
    let mut stream = channel::connect(request::PURPOSE, launcher).map_err(|_| {
        if launcher.name() == "weft-proxy" {
            Error::failed("this job's mpiexec is on another host").help("run this command there")
        } else {
            Error::failed(format!("job {} has no folder for checkpoints", launcher.0))
                .help("set WEFT_CHECKPOINT_DIR when you start a job")
        }
    })?;
    let mut answer = Vec::new();
    let asked = stream.write_all(&[if stop { request::STOP } else { request::GO_ON }]);
    let _ = asked.and_then(|()| stream.read_to_end(&mut answer));
    let answer = postcard::from_bytes(&answer).unwrap_or_else(|_| Err(String::from("the job has ended")));
    let Taken { folder, ranks, bytes, has_stopped } = answer.map_err(|why| {
        Error::failed(format!("no checkpoint was taken: {why}")).help("any earlier checkpoint is as it was")
    })?;
    let report = Report { folder: folder.to_string_lossy().into(), ranks, bytes, stopped: has_stopped };
    output.report(&report, || {
        let ranks = output::count(ranks, "rank");
        let fate = if has_stopped { "has stopped" } else { "goes on" };
        format!("Saved {ranks} in {} ({} MiB). The job {fate}.", report.folder, bytes.div_ceil(1 << 20))
    })
}

/// Runs this command again on the Slurm job's first node. A batch script, and so its `mpiexec`, runs there.
fn take_on_first_node(job: u32, stop: bool, output: &Output) -> Result<()> {
    let node = slurm::first_node(job).ok_or_else(|| inspect::unknown(Process(job), "checkpoint"))?;
    let mut srun = slurm::beside(job, 1);
    srun.arg(format!("--nodelist={node}")).arg(inspect::own_program()?);
    srun.args(["checkpoint", "--slurm", "--on-this-node", &job.to_string()]);
    srun.args(stop.then_some("--stop")).args(output.json.then_some("--json"));
    let status = srun.status().context(|| "cannot run srun".into())?;
    if status.success() {
        Ok(())
    } else {
        Err(Error::failed(format!("Slurm job {job} was not checkpointed")))
    }
}

/// Replaces this process with an `mpiexec` that resumes the job in `folder`. The ranks need the very libraries that
/// they had, so the `mpiexec` beside those restarts them.
fn restart(folder: &Path, options: &[OsString]) -> Result<()> {
    let record = Folder(folder).read().map_err(Error::failed)?;
    let error = Command::new(&record.mpiexec).args(options).arg("--restart").arg(folder).exec();
    Err(Error::failed(format!("cannot run {}: {error}", record.mpiexec.display()))
        .help(format!("install the variant of Weft {} that ran the job at that path again", record.release)))
}

impl CheckpointSupport {
    /// Saves a process to see whether this host can, since `criu check` passes on kernels whose processes CRIU cannot
    /// save.
    pub fn probe() -> CheckpointSupport {
        let attempt = || {
            let criu = Criu::from_settings()?;
            let images = tempfile::tempdir().map_err(|error| format!("cannot create a folder: {error}"))?;
            let mut shell = Command::new("setsid");
            shell.args(["sh", "-c", "exec sleep 600 >/dev/null"]).current_dir("/");
            let started = shell.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
            let mut sleeper = started.map_err(|error| format!("cannot run setsid: {error}"))?;
            // It leads its session by the time that the pipe closes.
            if let Some(pipe) = sleeper.stdout.take() {
                let _ = std::io::read_to_string(pipe);
            }
            let dumped = criu.dump(sleeper.id() as i32, images.path(), &[]);
            let _ = sleeper.kill().and_then(|()| sleeper.wait());
            dumped
        };
        let obstacle = attempt().err();
        CheckpointSupport { possible: obstacle.is_none(), obstacle }
    }
}

impl std::fmt::Display for CheckpointSupport {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match &self.obstacle {
            None => write!(f, "This host can checkpoint jobs."),
            Some(why) => write!(f, "This host cannot checkpoint jobs: {why}."),
        }
    }
}
