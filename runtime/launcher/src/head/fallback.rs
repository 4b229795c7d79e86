//! Starts from the head's own host the proxies that a relay could not log in to.

use std::collections::{HashMap, HashSet};

use weft_settings::limits::explain_spawn;

use super::Head;
use crate::links::Encoded;
use crate::tree::Tree;

/// What the head keeps while some host that is reached through another has yet to answer.
pub struct Fallback {
    tree: Tree,
    unanswered: HashSet<usize>,
    /// The orders that those hosts have been sent. A new link gets them again.
    backlog: Vec<Encoded>,
    /// What to tell the user if one of these hosts answers after all. One that is down is no fault of the tree's.
    notices: HashMap<usize, String>,
}

impl Fallback {
    pub fn new(tree: Tree, logins: &[(usize, usize)]) -> Option<Fallback> {
        let unanswered = HashSet::from_iter(logins.iter().map(|(host, _)| *host));
        (!logins.is_empty()).then(|| Fallback {
            tree,
            unanswered,
            backlog: Vec::new(),
            notices: HashMap::new(),
        })
    }

    /// Keeps an order for one host, or for all.
    pub fn keep(&mut self, host: Option<usize>, order: &Encoded) {
        if host.is_none_or(|host| self.unanswered.contains(&host)) {
            self.backlog.push(order.clone());
        }
    }
}

impl Head {
    /// Starts `hosts` on a new link. The login to the first of them has failed, for the reason `why`.
    pub(super) fn fall_back(&mut self, hosts: &[usize], why: &str) {
        let wanted =
            HashSet::<usize>::from_iter(hosts.iter().copied().filter(|&host| !self.hosts[host].is_over));
        let Some(fallback) = self.fallback.as_mut().filter(|_| !wanted.is_empty()) else { return };
        if let Some(relay) = self.hosts[hosts[0]].relay.filter(|_| !self.is_quiet) {
            let notice = format!(
                "{} cannot log in to {} ({why}), so this host starts such proxies itself; WEFT_TREE_WIDTH=0 does so at \
                 once",
                self.job.hosts[relay], self.job.hosts[hosts[0]]
            );
            fallback.notices.insert(hosts[0], notice);
        }
        for &host in &wanted {
            self.hosts[host].relay = None;
            self.hosts[host].silent_beats = 0;
        }
        let routes =
            fallback.tree.routes.iter().filter(|it| it.hosts.iter().any(|(host, _)| wanted.contains(host)));
        let branch = fallback.tree.without_logins(routes.cloned().collect());
        match branch.and_then(|branch| self.links.start(branch, false).map_err(|error| explain_spawn(&error)))
        {
            Ok(link) => {
                let link = &mut self.links.all[link];
                link.send_job(&self.job);
                fallback.backlog.iter().for_each(|order| link.send(order));
            }
            Err(why) => self.lose(hosts, &why),
        }
    }

    pub(super) fn note_first_answer(&mut self, host: usize) {
        let Some(fallback) = &mut self.fallback else { return };
        fallback.unanswered.remove(&host);
        let notice = fallback.notices.remove(&host);
        if fallback.unanswered.is_empty() {
            self.fallback = None;
        }
        if let Some(notice) = notice {
            self.notify_once("fallback".into(), &notice);
        }
    }
}
