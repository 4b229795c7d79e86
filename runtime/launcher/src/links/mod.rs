//! The links from the head or a relay to the processes that it has started.

mod pipes;

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::Duration;

pub use pipes::Arrival;
use pipes::{Running, Senders};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, kill_process_group, waitpid};

use crate::excerpt::Excerpt;
use crate::job::Job;
use crate::protocol::{self, News, Order};
use crate::scheduler::Killing;
use crate::standby::Standby;
use crate::tree::Branch;

/// An encoded order, which several links may share.
pub type Encoded = Arc<Vec<u8>>;

pub fn encode(order: &Order) -> Encoded {
    Arc::new(protocol::encode(order))
}

/// A child process that leads to the proxies of some hosts.
pub struct Link {
    pub hosts: Vec<usize>,
    leads_to_relay: bool,
    /// How the child may be killed. It is `None` for a local proxy, which never is, since it clears up.
    killing: Option<Killing>,
    pub is_open: bool,
    /// The child, until it is reaped.
    child: Option<Pid>,
    orders: Sender<Encoded>,
    /// The orders that wait for the far end's first word. So a proxy that is given up for being late never has a job,
    /// and Grid Engine's shepherd does not hang, as it does if a pipe's worth of input comes before its command starts.
    held: Option<Vec<Encoded>>,
}

impl Link {
    pub fn is_remote(&self) -> bool {
        self.killing.is_some()
    }

    /// Whether several proxies hear all that is sent on it, as they do under `srun`.
    pub fn is_shared(&self) -> bool {
        !self.leads_to_relay && self.hosts.len() > 1
    }

    /// Queues an order, and never waits.
    pub fn send(&mut self, order: &Encoded) {
        match &mut self.held {
            _ if !self.is_open => {}
            Some(held) => held.push(order.clone()),
            // A link that takes no more is reported by its reader.
            None => drop(self.orders.send(order.clone())),
        }
    }

    /// Sends as much of the job as its hosts need.
    pub fn send_job(&mut self, job: &Job) {
        self.send(&encode(&Order::Start(Box::new(Excerpt::new(job, &self.hosts)))));
    }

    /// Shows the far end that the head is alive, though it has no order.
    pub fn send_heartbeat(&mut self) {
        if self.held.is_none() {
            self.send(&Encoded::default());
        }
    }

    /// Continues a local proxy that is stopped, so that it can end its ranks.
    pub fn wake(&self) {
        if let Some(child) = self.child.filter(|_| self.is_open && !self.is_remote()) {
            let _ = kill_process_group(child, Signal::CONT);
        }
    }

    /// Kills a remote link's child, and takes the link for closed.
    pub fn cut(&mut self) {
        let _ = match self.killing.zip(self.child) {
            None => Ok(()),
            Some((Killing::Group | Killing::LastResort, child)) => kill_process_group(child, Signal::KILL),
            Some((Killing::Alone, child)) => kill_process(child, Signal::KILL),
        };
        self.is_open = false;
    }

    /// Waits for a child that has closed its end or been cut.
    pub fn reap(&mut self) {
        if !self.is_open {
            self.cut();
            if let Some(child) = self.child.take() {
                let _ = waitpid(Some(child), WaitOptions::empty());
            }
        }
    }
}

/// All the links of one process. A link goes by its place among them.
pub struct Links {
    pub all: Vec<Link>,
    link_of_host: HashMap<usize, usize>,
    host_timeout: Option<Duration>,
    standby: Option<Standby>,
    /// What hands an arrival on a link to the process's main loop.
    post: Arc<dyn Fn(usize, Arrival) + Send + Sync>,
}

impl Links {
    /// With a timeout this forks a standby, so it comes before the first thread.
    pub fn new(
        host_timeout: Option<Duration>,
        post: impl Fn(usize, Arrival) + Send + Sync + 'static,
    ) -> io::Result<Links> {
        let mut standby = None;
        if let Some(host_timeout) = host_timeout {
            standby.insert(Standby::start(&[], &protocol::empty_frame())?).watch_me(host_timeout)?;
        }
        Ok(Links {
            all: Vec::new(),
            link_of_host: HashMap::new(),
            host_timeout,
            standby,
            post: Arc::new(post),
        })
    }

    /// Adds the link to a proxy that is a fork of this process.
    pub fn add_local(&mut self, host: usize, child: Pid, socket: UnixStream) -> io::Result<()> {
        let orders = pipes::carry_plain(socket, host, self.poster())?;
        let hosts = vec![host];
        let child = Some(child);
        self.add(Link {
            hosts,
            leads_to_relay: false,
            killing: None,
            is_open: true,
            child,
            orders,
            held: None,
        });
        Ok(())
    }

    /// Runs a branch's command, and returns the number of its link. With `reads_errors`, what the command writes to
    /// standard error arrives as [`News::Stray`].
    pub fn start(&mut self, branch: Branch, reads_errors: bool) -> io::Result<usize> {
        let hosts = branch.hosts();
        let Branch { route, below } = branch;
        let running = Running::start(&route, reads_errors)?;
        if let Some(standby) = &self.standby {
            standby.add_link(running.to_proxy.as_fd())?;
        }
        let senders = match below {
            Some(_) => Senders::Relay,
            None => Senders::Proxies(route.hosts.iter().map(|(host, name)| (name.clone(), *host)).collect()),
        };
        let own_host = route.hosts.first().map(|(host, _)| *host);
        let role = below.map(|tree| Order::Relay { own_host, tree, host_timeout: self.host_timeout });
        let link = Link {
            hosts,
            leads_to_relay: role.is_some(),
            killing: Some(route.killing),
            is_open: true,
            child: Some(running.child),
            orders: running.carry(senders, self.poster())?,
            held: Some(role.iter().map(encode).collect()),
        };
        Ok(self.add(link))
    }

    fn poster(&self) -> impl Fn(Arrival) + Clone + Send + use<> {
        let post = self.post.clone();
        let link = self.all.len();
        move |arrival| post(link, arrival)
    }

    fn add(&mut self, link: Link) -> usize {
        let number = self.all.len();
        self.link_of_host.extend(link.hosts.iter().map(|&host| (host, number)));
        self.all.push(link);
        number
    }

    pub fn to(&self, host: usize) -> Option<&Link> {
        self.all.get(*self.link_of_host.get(&host)?)
    }

    /// Sends an order on the link that leads to a host.
    pub fn send_towards(&mut self, host: usize, order: &Encoded) {
        if let Some(link) = self.link_of_host.get(&host).and_then(|&link| self.all.get_mut(link)) {
            link.send(order);
        }
    }

    pub fn send_to_all(&mut self, order: &Encoded) {
        self.all.iter_mut().for_each(|link| link.send(order));
    }

    pub fn tell_each(&mut self, links: impl IntoIterator<Item = usize>, order: &Order) {
        let mut encoded = None;
        for link in links {
            if let Some(link) = self.all.get_mut(link) {
                link.send(encoded.get_or_insert_with(|| encode(order)));
            }
        }
    }

    /// Acts on what has come on a link, and returns it if it concerns the job.
    pub fn take(&mut self, number: usize, arrival: Arrival) -> Option<News> {
        let link = self.all.get_mut(number)?;
        match arrival {
            Arrival::Ready => {
                link.held.take()?.iter().for_each(|order| link.send(order));
                None
            }
            Arrival::RelayStopped => Some(News::Stopped(link.hosts.clone())),
            Arrival::RelayFailed(why) => Some(News::Lost(link.hosts.clone(), why)),
            Arrival::Closed => {
                link.is_open = false;
                Some(News::Closed(link.hosts.clone()))
            }
            Arrival::News(news) => {
                if let News::Unreached { hosts, .. } = &news {
                    hosts.iter().for_each(|host| _ = self.link_of_host.remove(host));
                    link.hosts.retain(|host| self.link_of_host.contains_key(host));
                }
                Some(news)
            }
        }
    }

    /// Ends a link that has started no proxy, and returns its hosts, to which it no longer leads.
    pub fn withdraw(&mut self, link: usize) -> Vec<usize> {
        let link = &mut self.all[link];
        link.cut();
        link.reap();
        link.hosts.iter().for_each(|host| _ = self.link_of_host.remove(host));
        std::mem::take(&mut link.hosts)
    }

    /// Cuts the links to these hosts, here or at a relay, unless they also lead to hosts that are still at work, or are
    /// better left until the job has ended.
    pub fn give_up(&mut self, hosts: &[usize], is_over: impl Fn(usize) -> bool) {
        let mut by_link = BTreeMap::<usize, Vec<usize>>::new();
        for (host, link) in hosts.iter().filter_map(|host| self.link_of_host.get_key_value(host)) {
            by_link.entry(*link).or_default().push(*host);
        }
        for (link, hosts) in by_link {
            let link = &mut self.all[link];
            if link.hosts.iter().all(|&host| is_over(host)) && link.killing != Some(Killing::LastResort) {
                link.cut();
            } else if link.leads_to_relay {
                link.send(&encode(&Order::GiveUp(hosts)));
            }
        }
    }

    /// Waits for the children of the links that have closed, and forgets every link.
    pub fn close(&mut self) {
        self.all.drain(..).for_each(|mut link| link.reap());
        self.link_of_host.clear();
        if let Some(standby) = self.standby.take() {
            standby.dismiss();
        }
    }
}
