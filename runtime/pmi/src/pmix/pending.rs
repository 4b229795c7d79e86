//! Calls that wait for other ranks, in the forms that return at once. The library's thread reports their ends.

use std::ffi::{CString, c_int, c_void};
use std::sync::{Arc, OnceLock};

use super::{
    COLLECT_DATA, Info, OPERATION_SUCCEEDED, Process, REFRESH_CACHE, Session, Value, WHOLE_JOB, own_key,
};
use crate::Result;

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
    /// Returns how the call has ended, or `None` if it is under way and `waits` is false.
    pub fn status(&self, waits: bool) -> Option<c_int> {
        if waits { Some(*self.status.wait()) } else { self.status.get().copied() }
    }

    fn info_if(&self, is_wanted: bool) -> (*const Info, usize) {
        if is_wanted { (&raw const self.info, 1) } else { (std::ptr::null(), 0) }
    }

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

impl Session {
    /// Enters a fence of the whole job, which `collects` every rank's values or carries none.
    pub(super) fn start_fence(&mut self, collects: bool) -> Result<()> {
        let process = Process { rank: WHOLE_JOB, ..self.own };
        let info = Info::switch_on(COLLECT_DATA);
        let fence = Arc::new(Pending { process, key: CString::default(), info, status: OnceLock::new() });
        let (info, count) = fence.info_if(collects);
        // SAFETY: each array has as many elements as stated, and the callback's share keeps them.
        match unsafe { (self.library.fence_nb)(&fence.process, 1, info, count, on_fence, fence.lend()) } {
            OPERATION_SUCCEEDED => _ = fence.status.set(0),
            status => self.check("PMIx_Fence_nb", status)?,
        }
        self.fence = Some(fence);
        Ok(())
    }

    /// Asks for one of a rank's keys. The server holds the request until that rank has committed, and then has all its
    /// values. With `refreshes`, it does not answer from an earlier commit.
    pub(super) fn start_get(&self, rank: u32, key: &str, refreshes: bool) -> Arc<Pending> {
        let _untrapped = weft_settings::float::Untrapped::new();
        let process = Process { rank, ..self.own };
        let info = Info::switch_on(REFRESH_CACHE);
        let get = Arc::new(Pending { process, key: own_key(key), info, status: OnceLock::new() });
        let (info, count) = get.info_if(refreshes);
        // SAFETY: the callback's share keeps the arguments.
        match unsafe {
            (self.library.get_nb)(&get.process, get.key.as_ptr(), info, count, on_value, get.lend())
        } {
            0 => {}
            refusal => _ = get.status.set(refusal),
        }
        get
    }
}
