//! Starts the proxies, and carries messages to and from them on a thread for each direction.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, IsTerminal, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Sender, channel};

use rustix::io::ioctl_fionbio;
use rustix::process::{
    Pid, Resource, Rlimit, Signal, WaitOptions, getrlimit, kill_process, kill_process_group,
    set_parent_process_death_signal, setrlimit, waitpid,
};
use weft_settings::limits::explain_spawn;

use super::{Event, start_thread};
use crate::plan::Plan;
use crate::process::{fork, write_all};
use crate::protocol::{self, Decoder};
use crate::scheduler::{self, Killing, Launcher, Remote};
use crate::signals::{self, Signals};
use crate::standby::Standby;
use crate::{callback, proxy};

/// A child process that leads to the proxies of some hosts.
pub struct Link {
    pub hosts: Vec<usize>,
    /// How the child may be killed. It is `None` for a local proxy, which never is, since it clears up.
    killing: Option<Killing>,
    /// What the user should check when the child starts no proxy.
    pub hint: &'static str,
    pub is_open: bool,
    child: Pid,
    orders: Sender<Arc<Vec<u8>>>,
}

impl Link {
    pub fn is_remote(&self) -> bool {
        self.killing.is_some()
    }

    /// Queues an encoded order, and never waits.
    pub fn send(&self, order: &Arc<Vec<u8>>) {
        // A link that takes no more is reported by its reader.
        let _ = self.orders.send(order.clone());
    }

    /// Continues a local proxy that is stopped, so that it can end its ranks.
    pub fn wake(&self) {
        if self.is_open && !self.is_remote() {
            let _ = kill_process_group(self.child, Signal::CONT);
        }
    }

    /// Cuts a link that is no longer needed, unless it is better left until the job has ended.
    pub fn abandon(&mut self) {
        if self.killing != Some(Killing::LastResort) {
            self.cut();
        }
    }

    /// Kills a remote link's child, and takes the link for closed.
    pub fn cut(&mut self) {
        let _ = match self.killing {
            None => Ok(()),
            Some(Killing::Group | Killing::LastResort) => kill_process_group(self.child, Signal::KILL),
            Some(Killing::Alone) => kill_process(self.child, Signal::KILL),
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
pub fn start(
    plan: &mut Plan,
    signals: &Signals,
    events: &Sender<Event>,
) -> io::Result<(Vec<Link>, Option<Standby>)> {
    let job = &mut plan.job;
    let Launcher { local, remotes: commands, forwarded, hint, .. } = std::mem::take(&mut plan.launcher);
    // A terminal is read by the head alone, which the shell's job control governs.
    let input_host = job.input_rank.map(|rank| job.host_of_rank[rank as usize] as usize);
    let can_be_shared = match job.checkpoints {
        None => !io::stdin().is_terminal(),
        // A checkpoint can hold a place in a file, but not the end of someone else's pipe.
        Some(_) => {
            job.restart().is_none() && std::fs::metadata("/proc/self/fd/0").is_ok_and(|it| it.is_file())
        }
    };
    job.input_is_inherited = local.iter().any(|(host, _)| input_host == Some(*host)) && can_be_shared;
    job.forwarded = forwarded;

    // Every fork comes before the first thread.
    let mut forked = Vec::new();
    for (host, processors) in local {
        let (near, far) = UnixStream::pair()?;
        let Some(child) = fork()? else {
            drop((near, forked));
            let served =
                proxy::serve_locally(far, &job.hosts[host], &processors, Signals(signals.0.try_clone()?));
            if let Err(error) = &served {
                crate::complain(&explain_spawn(error));
            }
            std::process::exit(served.is_err().into());
        };
        forked.push((host, child, near));
    }
    // Each link takes two descriptors, so the usual soft limit would stop at 500 hosts.
    let open_files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: open_files.maximum, ..open_files });
    let mut remotes = Vec::new();
    for remote in commands {
        remotes.push((remote.hosts.clone(), remote.killing, start_remote(remote)?));
    }
    let mut standby = None;
    if let Some(host_timeout) = job.host_timeout.filter(|_| !remotes.is_empty()) {
        let pipes = Vec::from_iter(remotes.iter().map(|(.., remote)| remote.to_proxy.as_fd()));
        standby.insert(Standby::start(&pipes, &protocol::empty_frame())?).watch_me(host_timeout)?;
    }

    let mut links = Vec::new();
    for (host, child, socket) in forked {
        let mut sink = socket.try_clone()?;
        let orders = start_writer(move |order| sink.write_all(order))?;
        let number = links.len();
        let events = events.clone();
        start_thread(move || {
            read_plain(socket, host, &events);
            events.send(Event::Closed(number))
        })?;
        links.push(Link {
            hosts: vec![host],
            killing: None,
            hint: "see the message above",
            is_open: true,
            child,
            orders,
        });
    }
    for (hosts, killing, Running { child, from_proxy, to_proxy }) in remotes {
        // Grid Engine's shepherd hangs if a pipe's worth of input comes before it has started the command.
        let (greeted, greeting) = channel::<()>();
        let orders = start_writer(move |order| {
            let _ = greeting.recv();
            Ok(protocol::frames(order).try_for_each(|frame| write_all(to_proxy.as_fd(), &frame))?)
        })?;
        let number = links.len();
        let events = events.clone();
        let by_name = hosts.iter().map(|&host| (job.hosts[host].clone(), host)).collect();
        start_thread(move || {
            let mut source = BufReader::with_capacity(64 << 10, from_proxy);
            let _ = source.fill_buf();
            drop(greeted);
            read_wrapped(source, &by_name, &events);
            events.send(Event::Closed(number))
        })?;
        links.push(Link { hosts, killing: Some(killing), hint, is_open: true, child, orders });
    }
    Ok((links, standby))
}

/// A running `ssh`, or a scheduler's launcher.
struct Running {
    child: Pid,
    from_proxy: PipeReader,
    /// The pipe for orders. It does not block, so that one full link cannot keep the standby from the others.
    to_proxy: PipeWriter,
}

fn start_remote(Remote { mut command, merges_errors, .. }: Remote) -> io::Result<Running> {
    let (from_proxy, output) = io::pipe()?;
    let (input, to_proxy) = io::pipe()?;
    ioctl_fionbio(&to_proxy, true)?;
    if merges_errors {
        command.stderr(output.try_clone()?);
    }
    // In a group of its own it is spared the terminal's signals, which the head passes on in good order.
    command.stdin(input).stdout(output).process_group(0);
    let prepare = || {
        signals::unblock();
        signals::write_from_background();
        signals::ignore_warnings();
        Ok(set_parent_process_death_signal(Some(Signal::TERM))?)
    };
    // SAFETY: `prepare` makes only system calls.
    let child = unsafe { command.pre_exec(prepare) }.spawn().map_err(|error| {
        let why = match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied => {
                format!("{error}; install it, or name another with -launcher-exec")
            }
            _ => explain_spawn(&error),
        };
        io::Error::other(format!("cannot run {}: {why}", command.get_program().display()))
    })?;
    Ok(Running { child: Pid::from_child(&child), from_proxy, to_proxy })
}

fn start_writer(
    mut write: impl FnMut(&[u8]) -> io::Result<()> + Send + 'static,
) -> io::Result<Sender<Arc<Vec<u8>>>> {
    let (sender, orders) = channel::<Arc<Vec<u8>>>();
    start_thread(move || orders.into_iter().try_for_each(|order| write(&order)))?;
    Ok(sender)
}

/// Passes on a local proxy's reports until its socket closes.
fn read_plain(mut source: UnixStream, host: usize, events: &Sender<Event>) {
    let mut decoder = Decoder::default();
    let mut bytes = vec![0; 128 << 10];
    while let Ok(count @ 1..) = source.read(&mut bytes) {
        deliver(&mut decoder, &bytes[..count], host, events);
    }
}

/// Passes on the reports of remote proxies, which come as lines among other text, until the link closes.
fn read_wrapped(mut source: impl BufRead, hosts: &HashMap<String, usize>, events: &Sender<Event>) {
    static HAS_FALLEN_BACK: AtomicBool = AtomicBool::new(false);
    let mut line = Vec::new();
    let mut decoders = HashMap::<usize, Decoder>::new();
    while let Ok(1..) = source.by_ref().take(1 << 20).read_until(b'\n', &mut line) {
        let text = String::from_utf8_lossy(&line);
        let (stray, wrapped) = protocol::unwrap(&text);
        let is_repeated = stray == callback::FELL_BACK && HAS_FALLEN_BACK.swap(true, Ordering::Relaxed);
        if !stray.is_empty() && !is_repeated {
            let _ = events.send(Event::Stray(stray.into()));
        }
        if let Some(&host) = protocol::host_of_stopped_line(&text).and_then(|name| hosts.get(name)) {
            let _ = events.send(Event::Stopped(host));
        }
        let failed = scheduler::host_of_failed_task(stray).map(|name| (name, Vec::new()));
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
