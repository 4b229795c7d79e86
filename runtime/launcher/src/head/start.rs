//! Starts the top of the tree: the proxies that are forks of the head, and the commands that lead to the others.

use std::io::{self, IsTerminal};
use std::os::unix::net::UnixStream;
use std::sync::mpsc::Sender;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use weft_settings::limits::explain_spawn;

use super::Event;
use crate::links::Links;
use crate::plan::Plan;
use crate::process::fork;
use crate::scheduler::Launcher;
use crate::signals::Signals;
use crate::tree::{Route, Tree};
use crate::{proxy, proxy_command};

/// What has been started.
pub struct Top {
    pub links: Links,
    pub tree: Tree,
    /// Each host that another one logs in to, with that other.
    pub logins: Vec<(usize, usize)>,
    /// What the user should check when a command starts no proxy.
    pub hint: &'static str,
}

/// Starts every link, and completes the job with what depends on how its hosts are reached.
pub fn start(plan: &mut Plan, signals: &Signals, events: &Sender<Event>) -> io::Result<Top> {
    let job = &mut plan.job;
    let Launcher { mut local, remotes, logs_in, forwarded, hint, .. } = std::mem::take(&mut plan.launcher);
    let mut routes = Vec::from_iter(remotes.into_iter().map(|remote| Route::of(remote, &job.hosts)));
    // Too many forks go behind relays, as other hosts do.
    if routes.is_empty() && local.len() > Tree::width_on_one_host(plan.tree_width) {
        for (host, processors) in local.drain(..) {
            let name = &job.hosts[host];
            let route = Route::here(Some((host, name.clone())), proxy_command::arguments(name, &processors));
            routes.push(route.map_err(io::Error::other)?);
        }
    }
    let tree = Tree::new(routes, plan.tree_width, logs_in);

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
    // Output files and a wide tree may need more than the usual soft limit.
    let open_files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: open_files.maximum, ..open_files });
    let events = events.clone();
    let mut links =
        Links::new(job.host_timeout.filter(|_| !tree.routes.is_empty()), move |link, arrival| {
            // The main loop ends only with the process.
            let _ = events.send(Event::Arrived(link, arrival));
        })?;

    for (host, child, socket) in forked {
        links.add_local(host, child, socket)?;
    }
    let mut logins = Vec::new();
    for branch in tree.branches().map_err(io::Error::other)? {
        logins.extend(branch.logins().map_err(io::Error::other)?);
        links.start(branch, false)?;
    }
    Ok(Top { links, tree, logins, hint })
}
