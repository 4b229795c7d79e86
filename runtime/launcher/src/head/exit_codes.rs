//! Every rank's exit status, for `-print-all-exitcodes`.

use std::collections::BTreeMap;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use super::Head;
use crate::protocol::Ending;

/// The exit status of each rank that has ended. It keeps none unless they are to be listed.
pub struct ExitCodes(Option<BTreeMap<u32, i32>>);

impl ExitCodes {
    pub fn new(are_listed: bool) -> ExitCodes {
        ExitCodes(are_listed.then(BTreeMap::new))
    }

    pub fn note(&mut self, ending: Ending) {
        if let Some(codes) = &mut self.0 {
            let exit = ExitStatus::from_raw(ending.wait_status);
            codes.insert(ending.rank, exit.code().unwrap_or(128 + exit.signal().unwrap_or(0)));
        }
    }
}

impl Head {
    pub(super) fn list_exit_codes(&self) {
        let Some(codes) = &self.exit_codes.0 else { return };
        let mut by_host = vec![Vec::new(); self.hosts.len()];
        for (rank, &host) in (0..).zip(&self.job.host_of_rank) {
            by_host[host as usize].push(codes.get(&rank).map_or("?".into(), i32::to_string));
        }
        let lists =
            self.job.hosts.iter().zip(by_host).map(|(name, codes)| format!("[{name}] {}", codes.join(",")));
        self.notify(&format!("Exit codes: {}", Vec::from_iter(lists).join(" ")));
    }
}
