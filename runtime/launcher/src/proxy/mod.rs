//! A host's proxy: an agent that runs the ranks, under a guard that outlives it.
//!
//! Both adopt their orphaned descendants, so even a daemon that a rank starts stays within reach.

mod agent;
mod channels;
mod checkpoint;
mod gpus;
mod input;
mod inspection;
mod java;
mod library;
mod ranks;
mod relay;
mod sessions;
mod spawn;
mod uplink;
mod warnings;
mod watch;

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use checkpoint::cleanup::Cleanup;
use rustix::process::{Signal, WaitOptions, getpid, getppid, set_parent_process_death_signal, waitpid};
use uplink::Uplink;
use weft_settings::limits::explain_spawn;

use crate::process::{adopt_orphans, fork, kill_descendants};
use crate::protocol::{Line, Order};
use crate::proxy_command::misused;
use crate::signals::{self, Signals};
use crate::standby::Standby;
use crate::{Result, VERSION, callback, hosts, protocol, scheduler};

/// Runs a proxy in a fork of the head.
pub fn serve_locally(link: UnixStream, host: &str, processors: &[u32], signals: Signals) -> io::Result<()> {
    keep_to(processors, host);
    // A session of its own keeps the terminal's signals, and a KILL to the head's group, away from it.
    rustix::process::setsid()?;
    let link = OwnedFd::from(link);
    guard(signals, |signals, cleanup| {
        let mut uplink = Uplink::new(link.try_clone()?, link.try_clone()?, None)?;
        let Some(orders) = uplink.await_orders() else { return Ok(()) };
        agent::run(uplink, orders, None, host, signals, cleanup)
    })
}

/// Runs a proxy, or a relay if the head says so, at the far end of `ssh` or a scheduler's launcher. It talks over
/// standard input and output.
pub fn serve_remotely(arguments: &[OsString]) -> Result<u8> {
    if arguments.first().is_none_or(|version| version != VERSION) {
        return Err(format!(
            "{} has Weft {VERSION} at this path; install the same on every host",
            hosts::this_host()
        ));
    }
    let host = match arguments.get(1) {
        Some(word) if word == callback::LISTEN => return callback::listen(&arguments[2..]),
        Some(word) if word == callback::CONNECT => return callback::connect(&arguments[2..]),
        Some(host) => Some(host.clone()),
        None => {
            // SAFETY: there is one thread. A rank's own srun must start an ordinary step.
            unsafe { std::env::remove_var(scheduler::EXTERNAL_LAUNCHER) };
            std::env::var_os("SLURMD_NODENAME")
        }
    };
    let host = host.and_then(|host| host.into_string().ok()).ok_or_else(misused)?;
    if let Some(list) = arguments.get(2) {
        let processors: Result<Vec<_>, _> = list.to_string_lossy().split(',').map(str::parse).collect();
        keep_to(&processors.map_err(|_| misused())?, &host);
    }
    let serve = || {
        let signals = Signals::block()?;
        // The head sends nothing until it has heard something.
        io::stdout().write_all(protocol::line(&host, Line::Ready).as_bytes())?;
        let mut uplink = Uplink::over_standard_streams(&host)?;
        let Some(mut orders) = uplink.await_orders() else { return Ok(()) };
        if let Order::Relay { own_host, ref tree, host_timeout } = orders[0] {
            let place = relay::Place {
                name: &host,
                arguments: &arguments[1..],
                own_host,
                tree: tree.clone(),
                host_timeout,
            };
            return relay::run(uplink, orders.split_off(1), place);
        }
        let standby =
            Standby::start(&[io::stdout().as_fd()], protocol::line(&host, Line::Stopped).as_bytes())?;
        guard(signals, |signals, cleanup| {
            // Like the ranks, it then misses what a scheduler sends to its task's group.
            rustix::process::setpgid(None, None)?;
            agent::run(uplink, orders, Some(&standby), &host, signals, cleanup)
        })
    };
    let result = serve();
    // The head may be the one that has gone.
    let _ = io::stdout().write_all(protocol::line(&host, Line::Gone).as_bytes());
    result.map(|()| 0).map_err(|error| format!("the proxy on {host} cannot start: {}", explain_spawn(&error)))
}

/// Confines the proxy to the job's processors on its host, which binding then shares out.
fn keep_to(processors: &[u32], host: &str) {
    if !processors.is_empty()
        && let Err(error) = rustix::thread::sched_setaffinity(None, &weft_topology::affinity_mask(processors))
    {
        crate::complain(&format!(
            "on {host}, ranks cannot keep to the processors that the scheduler lists: {error}"
        ));
    }
}

/// Makes this process a guard, and runs the agent in a child.
fn guard(signals: Signals, agent: impl FnOnce(Signals, &Cleanup) -> io::Result<()>) -> io::Result<()> {
    // Under its own name, it survives `pkill -9 mpiexec` and clears up.
    rustix::thread::set_name(c"weft-proxy")?;
    adopt_orphans()?;
    let cleanup = Cleanup::new()?;
    supervise(signals, &cleanup, |signals| agent(signals, &cleanup))
}

/// Runs `agent` in a child, and clears up after it.
fn supervise(
    signals: Signals,
    cleanup: &Cleanup,
    agent: impl FnOnce(Signals) -> io::Result<()>,
) -> io::Result<()> {
    let guard = getpid();
    let Some(child) = fork()? else {
        let run = || {
            set_parent_process_death_signal(Some(Signal::TERM))?;
            adopt_orphans()?;
            // The first process of a PID namespace sees no parent.
            if getppid().is_none_or(|parent| parent == guard) { agent(signals) } else { Ok(()) }
        };
        if let Err(error) = run() {
            crate::complain(&format!(
                "the proxy on {} failed: {}",
                hosts::this_host(),
                explain_spawn(&error)
            ));
        }
        kill_descendants();
        cleanup.run();
        std::process::exit(0);
    };
    while waitpid(Some(child), WaitOptions::NOHANG)?.is_none() {
        let signal = signals.wait()?;
        if signals::WARNINGS.contains(&signal) {
            signals::send(child.as_raw_pid(), signals::relayed(signal));
        } else if signals::ENDING.contains(&signal)
            || signals::WARNINGS.map(signals::relayed).contains(&signal)
        {
            signals::send(child.as_raw_pid(), signal);
        }
    }
    kill_descendants();
    cleanup.run();
    Ok(())
}
