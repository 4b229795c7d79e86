//! Starts the proxies, and carries messages to and from them on a thread for each direction.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, IsTerminal, Read, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};

use rustix::process::{
    Pid, Resource, Rlimit, Signal, WaitOptions, getrlimit, kill_process, kill_process_group,
    set_parent_process_death_signal, setrlimit, waitpid,
};

use super::{Event, remote, start_thread};
use crate::job::Plan;
use crate::options::Starter;
use crate::protocol::{self, Decoder};
use crate::signals::{self, Signals};
use crate::{hosts, proxy};

/// A child process that leads to the proxies of some hosts.
pub struct Link {
    pub hosts: Vec<usize>,
    starter: Starter,
    pub is_open: bool,
    child: Pid,
    orders: Sender<Arc<Vec<u8>>>,
}

impl Link {
    pub fn is_remote(&self) -> bool {
        self.starter != Starter::Fork
    }

    pub fn send(&self, order: &Arc<Vec<u8>>) {
        // A link that takes no more is reported by its reader.
        let _ = self.orders.send(order.clone());
    }

    /// A local proxy is never killed: it is what clears up.
    pub fn cut(&mut self) {
        let _ = match self.starter {
            Starter::Fork => Ok(()),
            Starter::Ssh => kill_process_group(self.child, Signal::KILL),
            // Its own child then cancels the step.
            Starter::Slurm => kill_process(self.child, Signal::KILL),
        };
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
    let can_be_shared = match job.checkpoints {
        None => !io::stdin().is_terminal(),
        // A checkpoint can hold a place in a file, but not the end of someone else's pipe.
        Some(_) => {
            job.restart().is_none() && std::fs::metadata("/proc/self/fd/0").is_ok_and(|it| it.is_file())
        }
    };
    job.input_is_inherited = input_host.is_some_and(|host| local.contains(&host)) && can_be_shared;
    job.forwarded = remote::forwarded(*starter);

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
        links.push(Link { hosts: vec![host], starter: Starter::Fork, is_open: true, child, orders });
    }

    for hosts in remote.chunks(if *starter == Starter::Slurm { usize::MAX } else { 1 }) {
        let names: Vec<_> = hosts.iter().map(|&host| job.hosts[host].clone()).collect();
        let command = remote::command(*starter, starter_command, &names)?;
        let hosts = names.into_iter().zip(hosts.iter().copied()).collect();
        links.push(start_remote(*starter, command, hosts, links.len(), events)?);
    }
    Ok(links)
}

fn start_remote(
    starter: Starter,
    mut command: Command,
    hosts: HashMap<String, usize>,
    number: usize,
    events: &Sender<Event>,
) -> io::Result<Link> {
    let ((from_proxy, output), (input, to_proxy)) = (io::pipe()?, io::pipe()?);
    if starter == Starter::Slurm {
        // Only there does srun say which host's task has died.
        command.stderr(output.try_clone()?);
    }
    // In a group of its own it is spared the terminal's signals, which the head passes on in good order.
    command.stdin(input).stdout(output).process_group(0);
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
        starter,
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
        let failed = remote::host_of_failed_task(stray).map(|name| (name, Vec::new()));
        match wrapped.or(failed).and_then(|(name, bytes)| Some((*hosts.get(name)?, bytes))) {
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
