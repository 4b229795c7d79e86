//! An inner node of the [tree](crate::tree). It passes orders down and news up, and answers a lookup itself if it has
//! passed the answer on before.
//!
//! It is a process apart from its host's proxy, so the hosts below it do not depend on that proxy's ranks, restarts or
//! stops. Its queues need no limit of their own, since the head paces each host's input and output.

mod logins;

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::io;
use std::os::fd::AsFd;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use logins::Logins;
use weft_settings::limits::explain_spawn;

use super::uplink::Uplink;
use crate::heartbeat::Heartbeat;
use crate::links::{self, Arrival, Encoded, Links};
use crate::process::start_thread;
use crate::protocol::{self, Line, News, Order, Report};
use crate::signals;
use crate::standby::Standby;
use crate::subscriptions::Subscriptions;
use crate::tree::{Branch, Route, Tree};

enum Event {
    /// Bytes have come from above, and have completed these orders.
    Orders(Vec<Order>),
    Arrived(usize, Arrival),
    /// The link above has closed, or all has been written to it.
    End,
}

struct Relay {
    links: Links,
    /// The queue of news for the head. It is dropped once no more can come.
    above: Option<Sender<News>>,
    logins: Logins,
    /// The answers to lookups since the last barrier, and the links that wait for one.
    found: HashMap<String, Encoded>,
    asked: HashMap<String, Vec<usize>>,
    subscriptions: Subscriptions,
    /// The hosts that are done or given up.
    over: HashSet<usize>,
}

/// The place of a relay in the job.
pub struct Place<'a> {
    /// The name on its lines, and the arguments that it was started with, which would also start its host's proxy.
    pub name: &'a str,
    pub arguments: &'a [OsString],
    pub own_host: Option<usize>,
    pub tree: Tree,
    pub host_timeout: Option<Duration>,
}

/// Serves until every link below has closed, or the head has gone. `orders` are those that have come already.
pub fn run(mut uplink: Uplink, orders: Vec<Order>, place: Place) -> io::Result<()> {
    // Under its own name, it survives `pkill -9 mpiexec` as a proxy does.
    rustix::thread::set_name(c"weft-relay")?;
    signals::ignore_warnings();
    signals::unblock();
    let mut standby = None;
    if let Some(host_timeout) = place.host_timeout {
        let heartbeat = protocol::line(place.name, Line::Stopped);
        standby
            .insert(Standby::start(&[io::stdout().as_fd()], heartbeat.as_bytes())?)
            .watch_me(host_timeout)?;
    }
    let (events, arrivals) = channel();
    let from_below = events.clone();
    let links =
        Links::new(place.host_timeout, move |link, it| drop(from_below.send(Event::Arrived(link, it))))?;

    let (above, news) = channel();
    let mut output = Uplink::over_standard_streams(place.name)?;
    let when_written = events.clone();
    start_thread(move || {
        let _ = output.send_all(&news);
        when_written.send(Event::End)
    })?;
    start_thread(move || {
        let mut scratch = vec![0; 64 << 10];
        while let Some(orders) = uplink.await_bytes(&mut scratch, None) {
            events.send(Event::Orders(orders))?;
        }
        events.send(Event::End)
    })?;

    let mut relay = Relay {
        links,
        above: Some(above),
        logins: Logins::new(place.host_timeout),
        found: HashMap::new(),
        asked: HashMap::new(),
        subscriptions: Subscriptions::default(),
        over: HashSet::new(),
    };
    relay.start_links(&place).map_err(io::Error::other)?;
    relay.obey_all(orders);
    relay.serve(&arrivals, place.host_timeout.map(Heartbeat::new));
    // The proxies of links that are still open end as they would with the head.
    relay.links.close();
    if let Some(standby) = standby {
        standby.dismiss();
    }
    Ok(())
}

impl Relay {
    fn start_links(&mut self, place: &Place) -> crate::Result<()> {
        if let Some(host) = place.own_host {
            self.start_link(
                Branch::leaf(Route::here(Some((host, place.name.into())), place.arguments)?),
                false,
            );
        }
        for branch in place.tree.branches()? {
            self.start_link(branch, place.tree.logs_in);
        }
        Ok(())
    }

    fn start_link(&mut self, branch: Branch, is_login: bool) {
        let hosts = branch.hosts();
        match self.links.start(branch, is_login) {
            Ok(link) if is_login => self.logins.add(link),
            Ok(_) => {}
            Err(error) if is_login => self.logins.note_failure(hosts, explain_spawn(&error)),
            Err(error) => self.tell_head(News::Lost(hosts, explain_spawn(&error))),
        }
    }

    fn serve(&mut self, events: &Receiver<Event>, mut heartbeat: Option<Heartbeat>) {
        let mut silent_beats = 0;
        while silent_beats < Heartbeat::BEATS {
            if let Some(unreached) = self.logins.take_failures() {
                self.tell_head(unreached);
            }
            if self.logins.deadline().is_none() && !self.links.all.iter().any(|link| link.is_open) {
                self.above = None;
            }
            let times = [self.logins.deadline(), heartbeat.as_ref().map(|heartbeat| heartbeat.next)];
            let until = times.into_iter().flatten().min();
            match events
                .recv_timeout(until.map_or(Duration::MAX, |it| it.saturating_duration_since(Instant::now())))
            {
                Ok(Event::Orders(orders)) => {
                    silent_beats = 0;
                    self.obey_all(orders);
                }
                Ok(Event::Arrived(link, arrival)) => {
                    for arrival in self.logins.screen(link, arrival, &mut self.links) {
                        self.take(link, arrival);
                    }
                }
                Ok(Event::End) => return,
                Err(_) => self.logins.expire(&mut self.links),
            }
            if heartbeat.as_mut().is_some_and(|heartbeat| heartbeat.beats(Instant::now())) {
                silent_beats += 1;
            }
        }
    }

    fn obey_all(&mut self, orders: Vec<Order>) {
        if orders.is_empty() {
            self.links.all.iter_mut().for_each(links::Link::send_heartbeat);
        }
        orders.into_iter().for_each(|order| self.obey(order));
    }

    fn obey(&mut self, order: Order) {
        match order {
            Order::Start(excerpt) => {
                let job = excerpt.into_job();
                self.links.all.iter_mut().for_each(|link| link.send_job(&job));
            }
            Order::For(host, _) => self.links.send_towards(host, &links::encode(&order)),
            Order::Found { ref key, .. } => {
                let answer = links::encode(&order);
                for link in self.asked.remove(key).unwrap_or_default() {
                    self.links.all[link].send(&answer);
                }
                self.found.insert(key.clone(), answer);
            }
            Order::SessionState(update) => self.subscriptions.publish(update, &mut self.links),
            Order::GiveUp(hosts) => {
                self.over.extend(&hosts);
                self.links.give_up(&hosts, |host| self.over.contains(&host));
            }
            _ => {
                if matches!(order, Order::BarrierOver) {
                    self.found.clear();
                }
                self.links.send_to_all(&links::encode(&order));
            }
        }
    }

    fn take(&mut self, link: usize, arrival: Arrival) {
        let Some(news) = self.links.take(link, arrival) else { return };
        let concerns_head = match &news {
            News::Report(_, Report::Lookup(key)) => self.look_up(link, key),
            News::Report(_, Report::Subscribe { rank }) => {
                self.subscriptions.subscribe(link, *rank, &mut self.links)
            }
            News::Report(host, Report::Done) => {
                self.over.insert(*host);
                true
            }
            _ => true,
        };
        if concerns_head {
            self.tell_head(news);
        }
    }

    /// Answers a lookup, now or when the answer comes. Returns whether the head must be asked for it.
    fn look_up(&mut self, link: usize, key: &str) -> bool {
        if let Some(answer) = self.found.get(key) {
            self.links.all[link].send(answer);
            return false;
        }
        let askers = self.asked.entry(key.into()).or_default();
        askers.push(link);
        askers.len() == 1
    }

    fn tell_head(&self, news: News) {
        if let Some(above) = &self.above {
            // A link above that takes no more ends the relay.
            let _ = above.send(news);
        }
    }
}
