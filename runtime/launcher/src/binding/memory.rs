//! The NUMA nodes that a rank's memory comes from.

use std::io;

use serde::{Deserialize, Serialize};

use super::lists::List;
use crate::Result;

/// The arguments of `set_mempolicy`.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Policy {
    mode: i32,
    nodes: [u64; 16],
}

impl Policy {
    /// Reads the value of `-membind`. It returns `None` for `none`.
    pub fn parse(text: &str) -> Result<Option<Policy>> {
        let (mode, listed) = match text.split_once(':') {
            None if text == "none" => return Ok(None),
            None if text == "firsttouch" => (libc::MPOL_LOCAL, List::default()),
            Some(("bind", nodes)) => (libc::MPOL_BIND, List::parse(nodes)?),
            Some(("interleave", nodes)) => (libc::MPOL_INTERLEAVE, List::parse(nodes)?),
            _ => return Err("write none, firsttouch, bind:NODES or interleave:NODES".into()),
        };
        let mut nodes = [0; 16];
        listed.iter().for_each(|node| nodes[node as usize / 64] |= 1 << (node % 64));
        Ok(Some(Policy { mode, nodes }))
    }

    /// Refuses a node that this process may not use, which the kernel would silently pass over.
    pub fn check(&self) -> Result<()> {
        let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
        let allowed =
            status.lines().find_map(|line| line.strip_prefix("Mems_allowed_list:")).unwrap_or("0").trim();
        let mut asked = (0..1024).filter(|node| self.nodes[*node as usize / 64] & 1 << (node % 64) != 0);
        let usable = List::parse(allowed)?;
        asked.find(|&node| !usable.contains(node)).map_or(Ok(()), |node| {
            Err(format!("-membind: the job may not use NUMA node {node}; it has {allowed}"))
        })
    }

    /// Gives this thread the policy, which outlasts `exec`. It makes only a system call, so it may follow a fork.
    pub fn apply(&self) -> io::Result<()> {
        // SAFETY: the kernel reads one bit fewer than it is told, which is all of `nodes`.
        let result =
            unsafe { libc::syscall(libc::SYS_set_mempolicy, self.mode, self.nodes.as_ptr(), 1025usize) };
        if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }
}
