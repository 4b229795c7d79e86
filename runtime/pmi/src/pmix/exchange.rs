//! How values cross hosts under PMIx. The fence at the start carries none, and a host's server fetches a rank's from
//! that rank's server when they are first asked for. Only a launcher that cannot do so gets a fence that collects them.

use super::{NOT_FOUND, NOT_IMPLEMENTED, NOT_SUPPORTED, Session};
use crate::backend::Backend;
use crate::{Error, Presence, Result};

/// A key that is in every commit. To ask for another, which was perhaps never put, could wait for ever.
const ANY_COMMIT: &str = "started";

/// Returns the last key that a rank puts before it commits without a fence.
fn mark(round: u32) -> String {
    format!("committed.{round}")
}

impl Session {
    pub(super) fn commit_values(&mut self) -> Result<()> {
        self.put(ANY_COMMIT, &[])?;
        // SAFETY: it takes nothing.
        self.check("PMIx_Commit", unsafe { (self.library.commit)() })
    }

    pub(super) fn commit_with_mark(&mut self, round: u32) -> Result<()> {
        self.searches.clear();
        self.put(&mark(round), &[])?;
        self.commit_values()
    }

    /// Returns whether the fence is over, and every rank's values can be had. With `waits`, it always is.
    pub(super) fn advance_fence(&mut self, waits: bool) -> Result<bool> {
        if let Some(fence) = &self.fence {
            let Some(status) = fence.status(waits) else { return Ok(false) };
            self.fence = None;
            self.check("PMIx_Fence_nb", status)?;
            let far_rank = self.far_rank.filter(|_| !self.collects);
            self.probe = far_rank.map(|rank| self.start_get(rank, ANY_COMMIT, false));
        }
        let Some(probe) = &self.probe else { return Ok(true) };
        let Some(status) = probe.status(waits) else { return Ok(false) };
        self.probe = None;
        // Any other failure may be this host's alone, and the others would not come to a second fence.
        if !matches!(status, NOT_FOUND | NOT_SUPPORTED | NOT_IMPLEMENTED) {
            return self.check("PMIx_Get_nb", status).map(|()| true);
        }
        // The launcher cannot fetch. Every rank has asked it for one of another host, so all come here.
        self.collects = true;
        self.start_fence(true)?;
        self.advance_fence(waits)
    }

    /// Has this host's server fetch the values of a rank that has committed. That rank takes no part.
    pub(super) fn fetch_values_of(&mut self, rank: u32) -> Result<()> {
        if self.collects || self.fetched.contains(&rank) {
            return Ok(());
        }
        self.check_found(rank, self.start_get(rank, ANY_COMMIT, false).status(true).unwrap_or(NOT_FOUND))?;
        self.fetched.insert(rank);
        Ok(())
    }

    /// Says whether `rank` has committed in this round, and asks the server if need be.
    pub(super) fn search(&mut self, rank: u32, round: u32) -> Result<Presence> {
        let is_repeated = match self.searches.get(&rank).map(|search| search.status(false)) {
            None => false,
            Some(None) => return Ok(Presence::Awaited),
            Some(Some(NOT_FOUND)) => true,
            Some(Some(status)) => return self.check_found(rank, status).map(|()| Presence::Present),
        };
        self.searches.insert(rank, self.start_get(rank, &mark(round), is_repeated));
        Ok(Presence::Awaited)
    }

    fn check_found(&self, rank: u32, status: std::ffi::c_int) -> Result<()> {
        self.check("PMIx_Get_nb", status).map_err(|cause| Error::Unfound { rank, cause: cause.into() })
    }
}
