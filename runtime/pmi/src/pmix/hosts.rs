//! Where the ranks are, by what the launcher has told each host's server.

use std::ffi::CString;
use std::ptr::null_mut;

use super::{HOST_NAME, NODE_ID, Process, Session, text};
use crate::mapping::number_hosts;

impl Session {
    /// Returns the host of each rank, if the launcher says.
    pub(super) fn hosts(&self, size: u32) -> Option<Vec<u32>> {
        // A launcher that gives no map of its hosts may describe each rank. To compare hosts would take a fence.
        let numbers = || (0..size).map(|rank| self.number(rank, NODE_ID)).collect::<Option<Vec<_>>>();
        let names = || (0..size).map(|rank| self.string(rank, HOST_NAME)).collect::<Option<Vec<_>>>();
        self.ask_each_host(size).or_else(numbers).map(number_hosts).or_else(|| names().map(number_hosts))
    }

    /// Returns `None` unless the hosts' lists have every rank once.
    fn ask_each_host(&self, size: u32) -> Option<Vec<u32>> {
        let mut hosts = vec![None; size as usize];
        for (host, name) in (0..).zip(self.host_names()?.split(',')) {
            for rank in self.ranks_on(name)? {
                if hosts.get_mut(rank as usize)?.replace(host).is_some() {
                    return None;
                }
            }
        }
        hosts.into_iter().collect()
    }

    /// Returns the names of the job's hosts, with commas between them.
    fn host_names(&self) -> Option<String> {
        let mut list = null_mut();
        // SAFETY: the namespace is terminated. On success the list is null, or a terminated string from malloc that is
        // now ours.
        unsafe {
            ((self.library.resolve_nodes)(self.own.namespace.as_ptr().cast(), &mut list) == 0).then(|| {
                let copy = text(list);
                libc::free(list.cast());
                copy
            })
        }
    }

    fn ranks_on(&self, host: &str) -> Option<Vec<u32>> {
        let host = CString::new(host).ok().filter(|name| !name.is_empty())?;
        let namespace = self.own.namespace.as_ptr().cast();
        let mut all = null_mut::<Process>();
        let mut count = 0;
        // SAFETY: both names are terminated. On success the array is null, or has so many processes and is now ours.
        unsafe {
            ((self.library.resolve_peers)(host.as_ptr(), namespace, &mut all, &mut count) == 0).then(|| {
                let processes = if all.is_null() { &[] } else { std::slice::from_raw_parts(all, count) };
                let ranks = processes.iter().map(|process| process.rank).collect();
                libc::free(all.cast());
                ranks
            })
        }
    }
}
