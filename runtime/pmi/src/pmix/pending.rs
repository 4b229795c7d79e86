//! Calls that wait for other ranks, in the forms that return at once. The library's thread reports their ends.

use std::ffi::{CString, c_int, c_void};
use std::sync::{Arc, OnceLock};

use super::{
    COLLECT_DATA, Info, NOT_FOUND, OPERATION_SUCCEEDED, Process, REFRESH_CACHE, Session, Value, WHOLE_JOB,
    own_key,
};
use crate::backend::Backend;
use crate::{Presence, Result};

pub type OnFence = unsafe extern "C" fn(c_int, *mut c_void);
pub type OnValue = unsafe extern "C" fn(c_int, *mut Value, *mut c_void);

/// A call that is under way, with its arguments, which the library may read until it ends.
pub struct Pending {
    process: Process,
    key: CString,
    info: Info,
    status: OnceLock<c_int>,
}

// SAFETY: its info is a flag, which points to nothing.
unsafe impl Send for Pending {}
// SAFETY: as above.
unsafe impl Sync for Pending {}

impl Pending {
    /// Returns a share of the call, which [`on_fence`] takes back.
    fn lend(self: &Arc<Pending>) -> *mut c_void {
        Arc::into_raw(self.clone()).cast_mut().cast()
    }
}

/// # Safety
/// `pending` is from [`Pending::lend`], and is not used again.
unsafe extern "C" fn on_fence(status: c_int, pending: *mut c_void) {
    // SAFETY: the caller's promise.
    let pending = unsafe { Arc::from_raw(pending.cast_const().cast::<Pending>()) };
    pending.status.get_or_init(|| status);
}

/// # Safety
/// As for [`on_fence`].
unsafe extern "C" fn on_value(status: c_int, _: *mut Value, pending: *mut c_void) {
    // SAFETY: the caller's promise.
    unsafe { on_fence(status, pending) }
}

/// Returns the last key that a rank puts before it commits.
fn mark(round: u32) -> String {
    format!("committed.{round}")
}

impl Session {
    pub(super) fn commit_with_mark(&mut self, round: u32) -> Result<()> {
        self.searches.clear();
        self.put(&mark(round), &[])?;
        self.commit_puts()
    }

    pub(super) fn start_fence(&mut self) -> Result<()> {
        let process = Process { rank: WHOLE_JOB, ..self.own };
        let info = Info::switch_on(COLLECT_DATA);
        let fence = Arc::new(Pending { process, key: CString::default(), info, status: OnceLock::new() });
        // SAFETY: each array has the one element stated, and the callback's share keeps them.
        match unsafe { (self.library.fence_nb)(&fence.process, 1, &fence.info, 1, on_fence, fence.lend()) } {
            OPERATION_SUCCEEDED => {}
            status => {
                self.check("PMIx_Fence_nb", status)?;
                self.fence = Some(fence);
            }
        }
        Ok(())
    }

    pub(super) fn has_fence_ended(&mut self) -> Result<bool> {
        let status = self.fence.as_ref().map_or(Some(&0), |fence| fence.status.get());
        status.map_or(Ok(false), |status| self.check("PMIx_Fence_nb", *status).map(|()| true))
    }

    /// Says whether `rank` has committed, and asks the server if need be. The server holds the request until it has,
    /// unless it has an earlier commit to answer from.
    pub(super) fn search(&mut self, rank: u32, round: u32) -> Result<Presence> {
        let is_repeated = match self.searches.get(&rank).map(|search| search.status.get()) {
            None => false,
            Some(None) => return Ok(Presence::Awaited),
            Some(Some(&NOT_FOUND)) => true,
            Some(Some(&status)) => {
                let found = self.check("PMIx_Get_nb", status).map(|()| Presence::Present);
                return found.map_err(|cause| crate::Error::Unfound { rank, cause: cause.into() });
            }
        };
        let _untrapped = weft_settings::float::Untrapped::new();
        let process = Process { rank, ..self.own };
        let info = Info::switch_on(REFRESH_CACHE);
        let search = Arc::new(Pending { process, key: own_key(&mark(round)), info, status: OnceLock::new() });
        let Pending { process, key, info, .. } = &*search;
        let (info, count) = if is_repeated { (&raw const *info, 1) } else { (std::ptr::null(), 0) };
        // SAFETY: the callback's share keeps the arguments.
        let status =
            unsafe { (self.library.get_nb)(process, key.as_ptr(), info, count, on_value, search.lend()) };
        self.check("PMIx_Get_nb", status)?;
        self.searches.insert(rank, search);
        Ok(Presence::Awaited)
    }
}
