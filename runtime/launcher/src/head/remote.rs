//! The `ssh` and `srun` commands that start proxies on other hosts.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

use crate::job::Variables;
use crate::scheduler::Starter;
use crate::{VERSION, proxy};

/// Starts of the names of variables that describe a host or a login, and so are not sent over ssh.
const HOST_BOUND: [&str; 11] = [
    "DBUS_SESSION_",
    "DISPLAY",
    "HOSTNAME",
    "KRB5CCNAME",
    "SLURMD_",
    "SSH_",
    "XAUTHORITY",
    "XDG_RUNTIME_DIR",
    "XDG_SESSION_",
    "SLURM_NODEID",
    "PBS_NODENUM",
];
/// Variables by which srun would shape the proxies as it does tasks. The ranks get them back.
const TASK_SHAPING: [&str; 9] = [
    "SLURM_CPUS_PER_TASK",
    "SRUN_CPUS_PER_TASK",
    "SLURM_TRES_PER_TASK",
    "SLURM_DISTRIBUTION",
    "SLURM_EXACT",
    "SLURM_LABELIO",
    "SLURM_UNBUFFEREDIO",
    "SLURM_STDOUTMODE",
    "SLURM_HINT",
];

/// The head's variables that proxies started this way do not inherit, but their ranks should have.
pub fn forwarded(starter: Starter) -> Variables {
    let wanted = std::env::vars_os().filter(|(name, _)| match starter {
        Starter::Fork => false,
        Starter::Ssh => !HOST_BOUND.iter().any(|start| name.as_bytes().starts_with(start.as_bytes())),
        Starter::Slurm => TASK_SHAPING.iter().any(|shaping| name == shaping),
    });
    wanted.collect()
}

/// `words` are the program and the user's own options. Only `srun` takes more than one host.
pub fn command(starter: Starter, words: &[String], hosts: &[String]) -> io::Result<Command> {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    match starter {
        Starter::Slurm => add_srun_arguments(&mut command, hosts)?,
        _ => add_ssh_arguments(&mut command, &hosts[0])?,
    }
    Ok(command)
}

/// The host in a line such as `srun: error: node3: task 2: Killed`. Should srun ever word it otherwise, that
/// host's silence still ends the job.
pub fn host_of_failed_task(line: &str) -> Option<&str> {
    Some(line.split_once("error: ")?.1.split_once(": task ")?.0)
}

fn add_ssh_arguments(command: &mut Command, host: &str) -> io::Result<()> {
    if std::path::Path::new(command.get_program()).ends_with("ssh") {
        // Nobody could answer a prompt, and a terminal would alter the bytes.
        command.args(["-T", "-x", "-o", "BatchMode=yes"]);
    }
    let program = std::env::current_exe()?;
    let words = [
        b"exec",
        program.as_os_str().as_bytes(),
        proxy::FLAG.as_bytes(),
        VERSION.as_bytes(),
        host.as_bytes(),
    ];
    let line = shlex::bytes::try_join(words).map_err(io::Error::other)?;
    command.arg(host).arg(std::ffi::OsStr::from_bytes(&line));
    Ok(())
}

/// One step, with one task on each host that has all the job's processors there.
fn add_srun_arguments(command: &mut Command, hosts: &[String]) -> io::Result<()> {
    command.args([format!("--nodes={}", hosts.len()), format!("--ntasks={}", hosts.len())]);
    command.args([&format!("--nodelist={}", hosts.join(",")), "--ntasks-per-node=1", "--whole", "--overlap"]);
    command.args([
        "--cpu-bind=none",
        "--mpi=none",
        "--export=ALL",
        "--input=all",
        "--wait=0",
        "--kill-on-bad-exit=0",
    ]);
    command.arg(std::env::current_exe()?).args([proxy::FLAG, VERSION]);
    for name in TASK_SHAPING {
        command.env_remove(name);
    }
    Ok(())
}
