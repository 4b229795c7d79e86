//! The site's libpmix, opened at run time. The calls and layouts used here are the same in versions 2 to 6.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::os::fd::BorrowedFd;
use std::ptr::{null, null_mut};
use std::sync::Arc;

use weft_settings::library::{self, LoadError, Symbols};

use pending::{OnFence, OnValue, Pending};

use crate::backend::{Backend, World};
use crate::{Error, Presence, Result};

mod exchange;
mod hosts;
mod pending;
#[cfg(test)]
mod tests;

const WHOLE_JOB: u32 = u32::MAX - 1;
const SCOPE_GLOBAL: u8 = 3;
const NOT_FOUND: c_int = -46;
const NOT_SUPPORTED: c_int = -47;
const NOT_IMPLEMENTED: c_int = -48;
const OPERATION_SUCCEEDED: c_int = -157;
const TYPE_BOOL: u16 = 1;
const TYPE_STRING: u16 = 3;
const TYPE_UINT32: u16 = 14;
const TYPE_BYTES: u16 = 27;
const JOB_SIZE: &CStr = c"pmix.job.size";
const UNIVERSE_SIZE: &CStr = c"pmix.univ.size";
const NODE_ID: &CStr = c"pmix.nodeid";
const HOST_NAME: &CStr = c"pmix.hname";
const APP_NUMBER: &CStr = c"pmix.appnum";
const IMMEDIATE: &CStr = c"pmix.immediate";
const REFRESH_CACHE: &CStr = c"pmix.get.refresh";
const COLLECT_DATA: &CStr = c"pmix.collect";

#[repr(C)]
#[derive(Clone, Copy)]
struct Process {
    namespace: [u8; 256],
    rank: u32,
}

#[repr(C)]
pub struct Value {
    kind: u16,
    data: Data,
}

#[repr(C)]
union Data {
    flag: bool,
    number: u32,
    string: *mut c_char,
    bytes: Bytes,
    largest: [usize; 3],
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Bytes {
    start: *mut u8,
    length: usize,
}

#[repr(C)]
struct Info {
    key: [u8; 512],
    flags: u32,
    value: Value,
}

impl Info {
    fn switch_on(name: &CStr) -> Info {
        let mut key = [0; 512];
        key[..name.count_bytes()].copy_from_slice(name.to_bytes());
        let mut data = Data { largest: [0; 3] };
        data.flag = true;
        Info { key, flags: 0, value: Value { kind: TYPE_BOOL, data } }
    }
}

macro_rules! library {
    ($($field:ident = $symbol:literal ($($parameter:ty),*) -> $result:ty;)*) => {
        pub struct Library {
            $($field: unsafe extern "C" fn($($parameter),*) -> $result,)*
        }

        /// Each function's name, and its result and parameters as they are written here.
        #[cfg(test)]
        const SIGNATURES: &[(&str, &str, &[&str])] =
            &[$(($symbol, stringify!($result), &[$(stringify!($parameter)),*])),*];

        impl Library {
            /// Opens the site's libpmix, and looks up its functions.
            pub fn open(file: &str) -> Result<Library, LoadError> {
                // SAFETY: the site vouches for its library, and each symbol has this signature in pmix.h.
                unsafe {
                    // Older versions' plugins need its symbols global.
                    let library = library::Library::open(file, Symbols::Global)?;
                    Ok(Library { $($field: library.function($symbol)?,)* })
                }
            }
        }
    };
}

library! {
    init = "PMIx_Init" (*mut Process, *mut Info, usize) -> c_int;
    put = "PMIx_Put" (u8, *const c_char, *mut Value) -> c_int;
    commit = "PMIx_Commit" () -> c_int;
    get = "PMIx_Get" (*const Process, *const c_char, *const Info, usize, *mut *mut Value) -> c_int;
    fence_nb = "PMIx_Fence_nb" (*const Process, usize, *const Info, usize, OnFence, *mut c_void) -> c_int;
    get_nb = "PMIx_Get_nb" (*const Process, *const c_char, *const Info, usize, OnValue, *mut c_void) -> c_int;
    resolve_nodes = "PMIx_Resolve_nodes" (*const c_char, *mut *mut c_char) -> c_int;
    resolve_peers = "PMIx_Resolve_peers" (*const c_char, *const c_char, *mut *mut Process, *mut usize) -> c_int;
    abort = "PMIx_Abort" (c_int, *const c_char, *mut Process, usize) -> c_int;
    finalize = "PMIx_Finalize" (*const Info, usize) -> c_int;
    error_string = "PMIx_Error_string" (c_int) -> *const c_char;
}

/// # Safety
/// `start` is null or points to a terminated string.
unsafe fn text(start: *const c_char) -> String {
    // SAFETY: the caller's promise.
    if start.is_null() { String::new() } else { unsafe { CStr::from_ptr(start) }.to_string_lossy().into() }
}

pub struct Session {
    library: Library,
    own: Process,
    fence: Option<Arc<Pending>>,
    /// For the commits of these ranks, in this round.
    searches: BTreeMap<u32, Arc<Pending>>,
    /// Whether a fence brings every rank's values to every host. If not, a rank's are fetched on first use.
    collects: bool,
    fetched: BTreeSet<u32>,
    /// A rank of another host, if there is one, and the first attempt to fetch its values.
    far_rank: Option<u32>,
    probe: Option<Arc<Pending>>,
}

impl Session {
    pub fn open(library: Library) -> Result<(Session, World)> {
        let own = Process { namespace: [0; 256], rank: 0 };
        let mut session = Session {
            library,
            own,
            fence: None,
            searches: BTreeMap::new(),
            collects: false,
            fetched: BTreeSet::new(),
            far_rank: None,
            probe: None,
        };
        // SAFETY: it fills in one process, and there is no info.
        let status = unsafe { (session.library.init)(&mut session.own, null_mut(), 0) };
        session.check("PMIx_Init", status)?;

        let rank = session.own.rank;
        let size = session.number(WHOLE_JOB, JOB_SIZE).filter(|&size| rank < size);
        let size = size.ok_or(Error::Pmix { call: "PMIx_Get", reason: "the job has no size".into() })?;
        let hosts = session.hosts(size).unwrap_or_default();
        // To compare hosts takes several fences, and a server may keep what it has fetched after the first.
        session.collects = hosts.is_empty();
        session.far_rank = hosts.iter().position(|host| *host != hosts[rank as usize]).map(|it| it as u32);
        let world = World {
            name: session
                .own
                .namespace
                .iter()
                .take_while(|byte| **byte != 0)
                .map(|&it| char::from(it))
                .collect(),
            parent_port: None,
            rank,
            size,
            app_number: session.number(rank, APP_NUMBER),
            universe_size: session.number(WHOLE_JOB, UNIVERSE_SIZE).unwrap_or(size),
            hosts,
        };
        Ok((session, world))
    }

    fn number(&self, rank: u32, key: &CStr) -> Option<u32> {
        let value = self.fetch(rank, key).ok()?.filter(|value| value.kind == TYPE_UINT32)?;
        // SAFETY: the kind says which field is set.
        Some(unsafe { value.data.number })
    }

    fn string(&self, rank: u32, key: &CStr) -> Option<String> {
        let value = self.fetch(rank, key).ok()?.filter(|value| value.kind == TYPE_STRING)?;
        // SAFETY: the kind says which field is set, and its terminated string, from malloc, is now ours.
        let copy = unsafe {
            let copy = text(value.data.string);
            libc::free(value.data.string.cast());
            copy
        };
        Some(copy).filter(|copy| !copy.is_empty())
    }

    /// Whatever the value points to is the caller's to free.
    fn fetch(&self, rank: u32, key: &CStr) -> Result<Option<Value>> {
        // Peers' addresses are fetched on first use, in the program's own threads.
        let _untrapped = weft_settings::float::Untrapped::new();
        // Without this, asking for a key that was never put waits for ever.
        let immediate = Info::switch_on(IMMEDIATE);
        let mut value = null_mut();
        // SAFETY: every pointer is to a live value of the expected layout.
        let status = unsafe {
            (self.library.get)(&Process { rank, ..self.own }, key.as_ptr(), &immediate, 1, &mut value)
        };
        if status == NOT_FOUND || self.check("PMIx_Get", status).map(|()| value.is_null())? {
            return Ok(None);
        }
        // SAFETY: on success the library has handed over one value from malloc.
        unsafe {
            let copy = value.read();
            libc::free(value.cast());
            Ok(Some(copy))
        }
    }

    fn check(&self, call: &'static str, status: c_int) -> Result<()> {
        // SAFETY: it returns a static string for any number.
        let reason = || unsafe { text((self.library.error_string)(status)) };
        if status == 0 { Ok(()) } else { Err(Error::Pmix { call, reason: reason() }) }
    }
}

fn own_key(key: &str) -> CString {
    CString::new(format!("weft.{key}")).unwrap_or_default()
}

/// Each value gains a last byte, because some versions drop empty ones.
impl Backend for Session {
    fn put(&mut self, key: &str, value: &[u8]) -> Result<()> {
        let mut padded = [value, &[0]].concat();
        let bytes = Bytes { start: padded.as_mut_ptr(), length: padded.len() };
        let mut value = Value { kind: TYPE_BYTES, data: Data { bytes } };
        // SAFETY: the key and the bytes outlive the call, which copies them.
        self.check("PMIx_Put", unsafe { (self.library.put)(SCOPE_GLOBAL, own_key(key).as_ptr(), &mut value) })
    }

    fn get(&mut self, rank: u32, key: &str) -> Result<Option<Vec<u8>>> {
        self.fetch_values_of(rank)?;
        let value = self.fetch(rank, &own_key(key))?.filter(|value| value.kind == TYPE_BYTES);
        // SAFETY: the kind says which field is set, and its bytes, from malloc, are now ours.
        Ok(value.and_then(|value| unsafe {
            let Bytes { start, length } = value.data.bytes;
            let copy = length.checked_sub(1).map(|length| std::slice::from_raw_parts(start, length).to_vec());
            libc::free(start.cast());
            copy
        }))
    }

    fn barrier(&mut self) -> Result<()> {
        self.commit_values()?;
        self.start_fence(self.collects)?;
        self.advance_fence(true).map(drop)
    }

    fn enter_barrier(&mut self) -> Result<()> {
        self.start_fence(self.collects)
    }

    fn has_left_barrier(&mut self) -> Result<bool> {
        self.advance_fence(false)
    }

    fn commit(&mut self, round: u32) -> Result<bool> {
        self.commit_with_mark(round).map(|()| true)
    }

    fn find(&mut self, rank: u32, round: u32) -> Result<Presence> {
        self.search(rank, round)
    }

    fn end_world(&mut self, has_sessions: bool) -> Result<()> {
        // A host's server leaves with its last rank. So none leaves before all have their values, or need none.
        if self.collects || self.far_rank.is_none() { Ok(()) } else { self.start_fence(has_sessions) }
    }

    fn lifeline(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    fn abort(&mut self, status: i32) {
        // SAFETY: the message is terminated, and no processes means the whole job.
        unsafe { (self.library.abort)(status, c"MPI_Abort".as_ptr(), null_mut(), 0) };
    }

    fn finalize(&mut self) -> Result<()> {
        // A fence that fails has lost a rank, which is for the launcher to report.
        if let Some(fence) = self.fence.take() {
            fence.status(true);
        }
        // SAFETY: there is no info.
        self.check("PMIx_Finalize", unsafe { (self.library.finalize)(null(), 0) })
    }
}
