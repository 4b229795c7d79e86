//! The tree through which proxies start and talk, so that no process has more than a few links.
//!
//! ```text
//! head ─ssh─ relay on a ─┬─ proxy of a          head ─ relay beside it ─┬─qrsh─ proxy of a
//!                        ├─ssh─ proxy of b                              └─qrsh─ proxy of b
//!                        └─ssh─ relay on c ─ …
//! ```
//!
//! Hosts log in to each other only by ssh. A scheduler's launcher may work on the job's first host alone, so its
//! relays stay there.

use std::ffi::OsString;
use std::process::Command;

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::proxy_command::proxy_command;
use crate::scheduler::{Killing, Remote};

/// The name on the lines of a relay that has no proxy of its own.
const NAMELESS: &str = "relay";

/// A command that starts proxies, in a form that can be sent to a relay.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Route {
    /// The number and the name of each host on which it starts one.
    pub hosts: Vec<(usize, String)>,
    words: Vec<OsString>,
    /// The variables that it sets or removes.
    variables: Vec<(OsString, Option<OsString>)>,
    /// Whether its standard error is part of the link too.
    pub merges_errors: bool,
    pub killing: Killing,
}

/// The proxies that one process must start, by itself or through relays.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Tree {
    pub routes: Vec<Route>,
    /// The most commands that one process runs. It is at least two, unless hosts log in to each other.
    width: usize,
    /// Whether a host's route is also tried from other hosts.
    pub logs_in: bool,
}

/// One command to run. If there is a tree below it, what it starts becomes that tree's relay.
#[derive(Debug)]
pub struct Branch {
    pub route: Route,
    pub below: Option<Tree>,
}

impl Route {
    /// Takes a launcher's command. `names` has the names of all the job's hosts.
    pub fn of(Remote { hosts, command, merges_errors, killing }: Remote, names: &[String]) -> Route {
        Route {
            hosts: hosts.into_iter().map(|host| (host, names[host].clone())).collect(),
            words: [command.get_program()].into_iter().chain(command.get_args()).map(Into::into).collect(),
            variables: command.get_envs().map(|(name, value)| (name.into(), value.map(Into::into))).collect(),
            merges_errors,
            killing,
        }
    }

    /// Makes the route to a proxy or a relay on this machine. `arguments` follow [`proxy_command`].
    pub fn here(
        host: Option<(usize, String)>,
        arguments: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Result<Route> {
        Ok(Route {
            hosts: Vec::from_iter(host),
            words: proxy_command()?.into_iter().chain(arguments.into_iter().map(Into::into)).collect(),
            variables: Vec::new(),
            merges_errors: false,
            killing: Killing::Group,
        })
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(self.words.first().cloned().unwrap_or_default());
        command.args(self.words.iter().skip(1));
        for (name, value) in &self.variables {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command
    }
}

impl Tree {
    /// `setting` is the value of `WEFT_TREE_WIDTH`.
    pub fn new(routes: Vec<Route>, setting: usize, may_log_in: bool) -> Tree {
        let logs_in = may_log_in && setting > 0;
        Tree { routes, width: if logs_in { setting } else { Tree::width_on_one_host(setting) }, logs_in }
    }

    /// Returns how many commands a process runs where all the relays are on its own host.
    pub fn width_on_one_host(setting: usize) -> usize {
        let by_default = || weft_settings::TREE_WIDTH.default.parse().expect("it is a number");
        if setting == 0 { by_default() } else { setting.max(2) }
    }

    /// Divides the routes among as few commands as keep the tree shallow.
    pub fn branches(&self) -> Result<Vec<Branch>> {
        let count = self.routes.len();
        // A command that starts many proxies, as srun does, has a tree of its own.
        if count <= self.width || self.routes.iter().any(|route| route.hosts.len() > 1) {
            return Ok(self.routes.iter().cloned().map(Branch::leaf).collect());
        }
        let groups = count.div_ceil(self.width + usize::from(self.logs_in)).min(self.width);
        let branch = |group: &[Route]| match group {
            [first, rest @ ..] if self.logs_in && !rest.is_empty() => {
                Ok(Branch { route: first.clone(), below: Some(Tree { routes: rest.into(), ..*self }) })
            }
            _ => self.without_logins(group.into()),
        };
        self.routes.chunks(count.div_ceil(groups)).map(branch).collect()
    }

    /// Returns one branch that runs all of `routes` on this machine.
    pub fn without_logins(&self, routes: Vec<Route>) -> Result<Branch> {
        if let [only] = &routes[..] {
            return Ok(Branch::leaf(only.clone()));
        }
        let killing = routes.first().map_or(Killing::Group, |route| route.killing);
        let route = Route { killing, ..Route::here(None, [NAMELESS])? };
        Ok(Branch { route, below: Some(Tree::new(routes, self.width, false)) })
    }
}

impl Branch {
    pub fn leaf(route: Route) -> Branch {
        Branch { route, below: None }
    }

    /// Returns every host that is reached through it.
    pub fn hosts(&self) -> Vec<usize> {
        let routes = [&self.route].into_iter().chain(self.below.iter().flat_map(|tree| &tree.routes));
        routes.flat_map(|route| &route.hosts).map(|(host, _)| *host).collect()
    }

    /// Returns each of its hosts that another one logs in to, with that other.
    pub fn logins(&self) -> Result<Vec<(usize, usize)>> {
        let (Some(tree), Some(&(own, _))) = (&self.below, self.route.hosts.first()) else {
            return Ok(Vec::new());
        };
        let mut logins = Vec::new();
        for branch in tree.branches()? {
            logins.extend(branch.route.hosts.iter().map(|(host, _)| (*host, own)));
            logins.extend(branch.logins()?);
        }
        Ok(logins)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn tree(hosts: usize, setting: usize, may_log_in: bool) -> Tree {
        let route = |host| Route::here(Some((host, String::new())), [""; 0]).unwrap();
        Tree::new((0..hosts).map(route).collect(), setting, may_log_in)
    }

    /// Returns the hosts in the order of their starts, the most links of a process, and the most links to a host.
    fn measure(tree: &Tree) -> (Vec<usize>, usize, usize) {
        let branches = tree.branches().unwrap();
        let (mut hosts, mut widest, mut deepest) = (Vec::new(), branches.len(), 1);
        for Branch { route, below } in branches {
            hosts.extend(route.hosts.iter().map(|(host, _)| host));
            if let Some((more, width, depth)) = below.as_ref().map(measure) {
                assert_eq!(route.hosts.is_empty(), !tree.logs_in);
                hosts.extend(more);
                widest = widest.max(width);
                deepest = deepest.max(depth + 1);
            }
        }
        (hosts, widest, deepest)
    }

    #[test]
    fn a_thousand_and_twenty_four_hosts_take_two_levels() {
        for (setting, may_log_in) in [(32, true), (32, false), (0, true)] {
            assert_eq!(measure(&tree(1024, setting, may_log_in)), (Vec::from_iter(0..1024), 32, 2));
        }
    }

    #[test]
    fn each_login_is_known_with_the_host_that_makes_it() {
        let logins = |tree: Tree| {
            Vec::from_iter(tree.branches().unwrap().iter().flat_map(|branch| branch.logins().unwrap()))
        };
        assert_eq!(logins(tree(4, 2, true)), [(1, 0), (3, 2)]);
        assert_eq!(logins(tree(3, 1, true)), [(1, 0), (2, 1)]);
        assert_eq!(logins(tree(99, 0, true)), []);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn every_host_starts_once_and_no_process_has_too_many(hosts in 1..150usize, setting in 1..9usize, may_log_in: bool) {
            let tree = tree(hosts, setting, may_log_in);
            let (started, widest, depth) = measure(&tree);
            prop_assert_eq!(started, Vec::from_iter(0..hosts));
            prop_assert!(widest <= tree.width);
            prop_assert!(tree.width == 1 || depth <= hosts.ilog(tree.width) as usize + 1);
        }
    }
}
