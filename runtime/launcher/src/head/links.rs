//! Starts the proxies, and carries messages to and from them on a thread for each direction.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, IsTerminal, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};

use rustix::process::{
    Pid, Resource, Rlimit, Signal, WaitOptions, getrlimit, kill_process_group,
    set_parent_process_death_signal, setrlimit, waitpid,
};

use super::{Event, start_thread};
use crate::job::Plan;
use crate::options::Starter;
use crate::protocol::{self, Decoder};
use crate::signals::{self, Signals};
use crate::{VERSION, hosts, proxy};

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

/// A child process that leads to the proxies of some hosts.
pub struct Link {
    pub hosts: Vec<usize>,
    pub is_remote: bool,
    pub is_open: bool,
    child: Pid,
    orders: Sender<Arc<Vec<u8>>>,
}

impl Link {
    pub fn send(&self, order: &Arc<Vec<u8>>) {
        // A link that takes no more is reported by its reader.
        let _ = self.orders.send(order.clone());
    }

    /// A local proxy is never killed: it is what clears up.
    pub fn cut(&mut self) {
        if self.is_remote {
            let _ = kill_process_group(self.child, Signal::KILL);
        }
        self.is_open = false;
    }

    /// Waits for a child that has closed its end or been cut.
    pub fn reap(&mut self) {
        if !self.is_open {
            self.cut();
            let _ = waitpid(Some(self.child), WaitOptions::empty());
        }
    }
}

/// Starts every proxy, and completes the job with what depends on how they are reached.
pub fn start(plan: &mut Plan, signals: &Signals, events: &Sender<Event>) -> io::Result<Vec<Link>> {
    let Plan { job, starter, starter_command, .. } = plan;
    let is_local = |&host: &usize| match starter {
        Starter::Fork => true,
        Starter::Ssh => hosts::is_this_host(&job.hosts[host]),
        Starter::Slurm => false,
    };
    let (local, remote): (Vec<_>, Vec<_>) = (0..job.hosts.len()).partition(is_local);
    // A terminal is read by the head alone, which the shell's job control governs.
    let input_host = job.input_rank.map(|rank| job.host_of_rank[rank as usize] as usize);
    job.input_is_inherited =
        input_host.is_some_and(|host| local.contains(&host)) && !io::stdin().is_terminal();
    let forwarded = std::env::vars_os().filter(|(name, _)| match starter {
        Starter::Fork => false,
        Starter::Ssh => !HOST_BOUND.iter().any(|start| name.as_bytes().starts_with(start.as_bytes())),
        Starter::Slurm => TASK_SHAPING.iter().any(|shaping| name == shaping),
    });
    job.forwarded = forwarded.collect();

    // Every fork comes before the first thread.
    let mut forked = Vec::new();
    for host in local {
        let (near, far) = UnixStream::pair()?;
        let Some(child) = proxy::fork()? else {
            drop((near, forked));
            let served = proxy::serve_locally(far, &job.hosts[host], Signals(signals.0.try_clone()?));
            std::process::exit(
                served.inspect_err(|error| crate::complain(&error.to_string())).is_err().into(),
            );
        };
        forked.push((host, child, near));
    }
    // Each link takes two descriptors, so the usual soft limit would stop at 500 hosts.
    let open_files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: open_files.maximum, ..open_files });
    let mut links = Vec::new();
    for (host, child, socket) in forked {
        let orders = start_writer(socket.try_clone()?)?;
        let (number, events) = (links.len(), events.clone());
        start_thread(move || {
            read_plain(socket, host, &events);
            events.send(Event::Closed(number))
        })?;
        links.push(Link { hosts: vec![host], is_remote: false, is_open: true, child, orders });
    }

    for hosts in remote.chunks(if *starter == Starter::Slurm { usize::MAX } else { 1 }) {
        let names: Vec<_> = hosts.iter().map(|&host| job.hosts[host].clone()).collect();
        let mut command = Command::new(&starter_command[0]);
        command.args(&starter_command[1..]);
        if *starter == Starter::Slurm {
            add_srun_arguments(&mut command, &names)
        } else {
            add_ssh_arguments(&mut command, &names[0])
        }?;
        links.push(start_remote(
            command,
            names.into_iter().zip(hosts.iter().copied()).collect(),
            links.len(),
            events,
        )?);
    }
    Ok(links)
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
        "--kill-on-bad-exit",
    ]);
    command.arg(std::env::current_exe()?).args([proxy::FLAG, VERSION]);
    for name in TASK_SHAPING {
        command.env_remove(name);
    }
    Ok(())
}

fn start_remote(
    mut command: Command,
    hosts: HashMap<String, usize>,
    number: usize,
    events: &Sender<Event>,
) -> io::Result<Link> {
    let ((from_proxy, output), (input, to_proxy)) = (io::pipe()?, io::pipe()?);
    // In a group of its own it is spared the terminal's signals, which the head passes on in good order.
    command.stdin(input).stdout(output).stderr(Stdio::inherit()).process_group(0);
    let prepare = || {
        signals::unblock();
        signals::write_from_background();
        Ok(set_parent_process_death_signal(Some(Signal::TERM))?)
    };
    // SAFETY: `prepare` makes only system calls.
    let child = unsafe { command.pre_exec(prepare) }.spawn().map_err(|error| {
        let program = command.get_program().display();
        io::Error::other(format!(
            "cannot run {program}: {error}; install it, or name another with -launcher-exec"
        ))
    })?;
    let mut served: Vec<_> = hosts.values().copied().collect();
    served.sort_unstable();
    let events = events.clone();
    start_thread(move || {
        read_wrapped(from_proxy, &hosts, &events);
        events.send(Event::Closed(number))
    })?;
    Ok(Link {
        hosts: served,
        is_remote: true,
        is_open: true,
        child: Pid::from_child(&child),
        orders: start_writer(to_proxy)?,
    })
}

fn start_writer(mut sink: impl Write + Send + 'static) -> io::Result<Sender<Arc<Vec<u8>>>> {
    let (sender, orders) = channel::<Arc<Vec<u8>>>();
    start_thread(move || orders.into_iter().try_for_each(|order| sink.write_all(&order)))?;
    Ok(sender)
}

fn read_plain(mut source: UnixStream, host: usize, events: &Sender<Event>) {
    let (mut decoder, mut bytes) = (Decoder::default(), vec![0; 128 << 10]);
    while let Ok(count @ 1..) = source.read(&mut bytes) {
        deliver(&mut decoder, &bytes[..count], host, events);
    }
}

fn read_wrapped(source: impl Read, hosts: &HashMap<String, usize>, events: &Sender<Event>) {
    let (mut source, mut line) = (BufReader::with_capacity(64 << 10, source), Vec::new());
    let mut decoders = HashMap::<usize, Decoder>::new();
    while let Ok(1..) = source.by_ref().take(1 << 20).read_until(b'\n', &mut line) {
        let text = String::from_utf8_lossy(&line);
        let (stray, wrapped) = protocol::unwrap(&text);
        if !stray.is_empty() {
            let _ = events.send(Event::Stray(stray.into()));
        }
        match wrapped.and_then(|(name, bytes)| Some((*hosts.get(name)?, bytes))) {
            Some((host, bytes)) if bytes.is_empty() => {
                drop(events.send(Event::Lost(host, "its proxy was killed".into())))
            }
            Some((host, bytes)) => deliver(decoders.entry(host).or_default(), &bytes, host, events),
            None => {}
        }
        line.clear();
    }
}

fn deliver(decoder: &mut Decoder, bytes: &[u8], host: usize, events: &Sender<Event>) {
    let _ = match decoder.feed(bytes) {
        Ok(reports) => reports.into_iter().try_for_each(|report| events.send(Event::Report(host, report))),
        Err(problem) => events.send(Event::Lost(host, problem)),
    };
}
