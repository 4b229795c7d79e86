//! Runs a link's command, and carries its bytes on a thread for each direction.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

use rustix::io::ioctl_fionbio;
use rustix::process::{Pid, Signal, set_parent_process_death_signal};
use weft_settings::limits::explain_spawn;

use crate::process::{start_thread, write_all};
use crate::protocol::{self, Decoder, Line, News};
use crate::tree::Route;
use crate::{scheduler, signals};

/// How long a command's standard error may stay open after its output, before the link counts as closed.
const LAST_WORDS: Duration = Duration::from_millis(200);

/// What has come on a link.
pub enum Arrival {
    /// The far end has started, and takes orders.
    Ready,
    News(News),
    RelayStopped,
    /// The relay at the far end cannot be understood, for this reason.
    RelayFailed(String),
    Closed,
}

/// Whose lines come on a link.
pub enum Senders {
    Relay,
    /// The proxies of these hosts, by name.
    Proxies(HashMap<String, usize>),
}

/// A running `ssh`, or a scheduler's launcher.
pub struct Running {
    pub child: Pid,
    from_proxy: PipeReader,
    errors: Option<PipeReader>,
    /// The pipe for orders. It does not block, so that one full link cannot keep the standby from the others.
    pub to_proxy: PipeWriter,
}

impl Running {
    pub fn start(route: &Route, reads_errors: bool) -> io::Result<Running> {
        let mut command = route.command();
        let (from_proxy, output) = io::pipe()?;
        let (input, to_proxy) = io::pipe()?;
        ioctl_fionbio(&to_proxy, true)?;
        let mut errors = None;
        if route.merges_errors {
            command.stderr(output.try_clone()?);
        } else if reads_errors {
            let (near, far) = io::pipe()?;
            command.stderr(far);
            errors = Some(near);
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
        Ok(Running { child: Pid::from_child(&child), from_proxy, errors, to_proxy })
    }

    /// Starts the threads, and returns the queue of orders. An empty order is a heartbeat.
    pub fn carry(
        self,
        senders: Senders,
        post: impl Fn(Arrival) + Clone + Send + 'static,
    ) -> io::Result<Sender<Arc<Vec<u8>>>> {
        let Running { from_proxy, errors, to_proxy, .. } = self;
        let orders = start_writer(move |order| {
            let heartbeat = order.is_empty().then(protocol::empty_frame);
            Ok(protocol::frames(order)
                .chain(heartbeat)
                .try_for_each(|it| write_all(to_proxy.as_fd(), &it))?)
        })?;
        let (reading_errors, end_of_errors) = channel::<()>();
        let complain = post.clone();
        let read_errors = move |errors| {
            for_each_line(errors, |line| post_stray(line.trim_end(), &complain));
            drop(reading_errors);
        };
        errors.map(|errors| start_thread(move || read_errors(errors))).transpose()?;
        start_thread(move || {
            read_wrapped(from_proxy, &senders, &post);
            let _ = end_of_errors.recv_timeout(LAST_WORDS);
            post(Arrival::Closed);
        })?;
        Ok(orders)
    }
}

/// Does what [`Running::carry`] does, for the socket of a local proxy.
pub fn carry_plain(
    mut socket: UnixStream,
    host: usize,
    post: impl Fn(Arrival) + Send + 'static,
) -> io::Result<Sender<Arc<Vec<u8>>>> {
    let mut sink = socket.try_clone()?;
    let orders = start_writer(move |order| sink.write_all(order))?;
    start_thread(move || {
        let mut decoder = Decoder::default();
        let mut bytes = vec![0; 128 << 10];
        while let Ok(count @ 1..) = socket.read(&mut bytes) {
            post_reports(&mut decoder, &bytes[..count], host, &post);
        }
        post(Arrival::Closed);
    })?;
    Ok(orders)
}

fn start_writer(
    mut write: impl FnMut(&[u8]) -> io::Result<()> + Send + 'static,
) -> io::Result<Sender<Arc<Vec<u8>>>> {
    let (sender, orders) = channel::<Arc<Vec<u8>>>();
    start_thread(move || orders.into_iter().try_for_each(|order| write(&order)))?;
    Ok(sender)
}

fn for_each_line(source: PipeReader, mut take: impl FnMut(&str)) {
    let mut source = BufReader::with_capacity(64 << 10, source);
    let mut line = Vec::new();
    while let Ok(1..) = source.by_ref().take(1 << 20).read_until(b'\n', &mut line) {
        take(&String::from_utf8_lossy(&line));
        line.clear();
    }
}

/// Passes on what the far end says, which comes as lines among other text, until the link closes.
fn read_wrapped(source: PipeReader, senders: &Senders, post: &impl Fn(Arrival)) {
    let mut of_relay = Decoder::default();
    let mut of_hosts = HashMap::<usize, Decoder>::new();
    for_each_line(source, |text| {
        let (stray, marked) = protocol::unwrap(text);
        post_stray(stray, post);
        let failed = || scheduler::host_of_failed_task(stray).map(|name| (name, Line::Gone));
        let Some((name, line)) = marked.or_else(failed) else { return };
        match (senders, line) {
            (_, Line::Ready) => post(Arrival::Ready),
            (Senders::Relay, Line::Stopped) => post(Arrival::RelayStopped),
            (Senders::Relay, Line::Gone) => {}
            (Senders::Relay, Line::Bytes(bytes)) => match of_relay.feed(&bytes) {
                Ok(all) => all.into_iter().map(Arrival::News).for_each(post),
                Err(problem) => post(Arrival::RelayFailed(problem)),
            },
            (Senders::Proxies(hosts), line) => match (hosts.get(name), line) {
                (Some(&host), Line::Bytes(bytes)) => {
                    post_reports(of_hosts.entry(host).or_default(), &bytes, host, post)
                }
                (Some(&host), Line::Stopped) => post(Arrival::News(News::Stopped(vec![host]))),
                (Some(&host), _) => {
                    post(Arrival::News(News::Lost(vec![host], "its proxy was killed".into())))
                }
                (None, _) => {}
            },
        }
    });
}

fn post_stray(text: &str, post: &impl Fn(Arrival)) {
    if !text.is_empty() {
        post(Arrival::News(News::Stray(text.into())));
    }
}

fn post_reports(decoder: &mut Decoder, bytes: &[u8], host: usize, post: &impl Fn(Arrival)) {
    match decoder.feed(bytes) {
        Ok(reports) => reports.into_iter().for_each(|report| post(Arrival::News(News::Report(host, report)))),
        Err(problem) => post(Arrival::News(News::Lost(vec![host], problem))),
    }
}
