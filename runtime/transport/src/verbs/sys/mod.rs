//! libibverbs and librdmacm, opened at run time.

mod types;

use std::ffi::{CStr, c_char, c_int, c_void};
use std::io;
use std::os::fd::BorrowedFd;
use std::ptr::NonNull;
use std::sync::OnceLock;

use libc::sockaddr;
use weft_settings::library::{Library, LoadError, Symbols};

use crate::Fault;
pub use types::*;

macro_rules! library {
    ($name:ident, $file:literal, $fix:literal; $(fn $function:ident($($_:ident: $takes:ty),*) -> $gives:ty;)*) => {
        pub struct $name {
            $(pub $function: unsafe extern "C" fn($($takes),*) -> $gives,)*
        }

        impl $name {
            /// Loads the library, unless that has been tried already.
            pub fn load() -> Result<&'static $name, Fault> {
                static LOADED: OnceLock<Result<$name, LoadError>> = OnceLock::new();
                // SAFETY: the file is the library of that name, and these are its functions' types.
                let loaded = LOADED.get_or_init(|| unsafe {
                    let library = Library::open($file, Symbols::Local)?;
                    Ok($name { $($function: library.function(stringify!($function))?,)* })
                });
                loaded.as_ref().map_err(|error| Fault::new(format!("{error}; {}", $fix)))
            }
        }
    };
}

library! {
    Ibverbs, "libibverbs.so.1", "install rdma-core 32 or later (libibverbs1 and ibverbs-providers on Debian)";
    fn ibv_get_device_list(count: *mut c_int) -> *mut *mut ibv_device;
    fn ibv_free_device_list(list: *mut *mut ibv_device) -> ();
    fn ibv_open_device(device: *mut ibv_device) -> *mut ibv_context;
    fn ibv_close_device(context: *mut ibv_context) -> c_int;
    fn ibv_query_device(context: *mut ibv_context, into: *mut ibv_device_attr) -> c_int;
    fn ibv_query_port(context: *mut ibv_context, port: u8, into: *mut ibv_port_attr) -> c_int;
    fn _ibv_query_gid_table(
        context: *mut ibv_context, into: *mut ibv_gid_entry, room: usize, flags: u32, entry_size: usize
    ) -> isize;
    fn ibv_alloc_pd(context: *mut ibv_context) -> *mut ibv_pd;
    fn ibv_dealloc_pd(domain: *mut ibv_pd) -> c_int;
    fn ibv_reg_mr(domain: *mut ibv_pd, start: *mut u8, len: usize, access: u32) -> *mut ibv_mr;
    fn ibv_reg_mr_iova2(domain: *mut ibv_pd, start: *mut u8, len: usize, address: u64, access: u32) -> *mut ibv_mr;
    fn ibv_dereg_mr(region: *mut ibv_mr) -> c_int;
    fn ibv_create_comp_channel(context: *mut ibv_context) -> *mut ibv_comp_channel;
    fn ibv_destroy_comp_channel(channel: *mut ibv_comp_channel) -> c_int;
    fn ibv_create_cq(
        context: *mut ibv_context, entries: u32, own: *mut c_void, channel: *mut ibv_comp_channel, vector: c_int
    ) -> *mut ibv_cq;
    fn ibv_destroy_cq(queue: *mut ibv_cq) -> c_int;
    fn ibv_get_cq_event(channel: *mut ibv_comp_channel, queue: *mut *mut ibv_cq, own: *mut *mut c_void) -> c_int;
    fn ibv_ack_cq_events(queue: *mut ibv_cq, count: u32) -> ();
    fn ibv_create_srq(domain: *mut ibv_pd, shape: *mut ibv_srq_init_attr) -> *mut ibv_srq;
    fn ibv_destroy_srq(queue: *mut ibv_srq) -> c_int;
    fn ibv_create_qp(domain: *mut ibv_pd, shape: *mut ibv_qp_init_attr) -> *mut ibv_qp;
    fn ibv_modify_qp(pair: *mut ibv_qp, values: *mut ibv_qp_attr, mask: c_int) -> c_int;
    fn ibv_destroy_qp(pair: *mut ibv_qp) -> c_int;
    fn ibv_create_ah(domain: *mut ibv_pd, path: *mut ibv_ah_attr) -> *mut ibv_ah;
    fn ibv_destroy_ah(handle: *mut ibv_ah) -> c_int;
    fn ibv_wc_status_str(status: u32) -> *const c_char;
    fn ibv_query_pkey(context: *mut ibv_context, port: u8, index: c_int, key: *mut u16) -> c_int;
    fn ibv_get_async_event(context: *mut ibv_context, into: *mut ibv_async_event) -> c_int;
    fn ibv_ack_async_event(event: *mut ibv_async_event) -> ();
    fn ibv_event_type_str(event: u32) -> *const c_char;
    fn ibv_fork_init() -> c_int;
}

library! {
    Rdmacm, "librdmacm.so.1", "install rdma-core (librdmacm1 on Debian)";
    fn rdma_create_event_channel() -> *mut rdma_event_channel;
    fn rdma_destroy_event_channel(channel: *mut rdma_event_channel) -> ();
    fn rdma_create_id(
        channel: *mut rdma_event_channel, id: *mut *mut rdma_cm_id, own: *mut c_void, space: u32
    ) -> c_int;
    fn rdma_destroy_id(id: *mut rdma_cm_id) -> c_int;
    fn rdma_set_option(id: *mut rdma_cm_id, level: c_int, name: c_int, value: *const u8, len: usize) -> c_int;
    fn rdma_bind_addr(id: *mut rdma_cm_id, address: *const sockaddr) -> c_int;
    fn rdma_listen(id: *mut rdma_cm_id, backlog: c_int) -> c_int;
    fn rdma_get_src_port(id: *mut rdma_cm_id) -> u16;
    fn rdma_resolve_addr(id: *mut rdma_cm_id, from: *const sockaddr, to: *const sockaddr, millis: c_int) -> c_int;
    fn rdma_resolve_route(id: *mut rdma_cm_id, millis: c_int) -> c_int;
    fn rdma_create_qp(id: *mut rdma_cm_id, domain: *mut ibv_pd, shape: *mut ibv_qp_init_attr) -> c_int;
    fn rdma_connect(id: *mut rdma_cm_id, terms: *mut rdma_conn_param) -> c_int;
    fn rdma_accept(id: *mut rdma_cm_id, terms: *mut rdma_conn_param) -> c_int;
    fn rdma_reject(id: *mut rdma_cm_id, data: *const u8, len: u8) -> c_int;
    fn rdma_get_cm_event(channel: *mut rdma_event_channel, event: *mut *mut rdma_cm_event) -> c_int;
    fn rdma_ack_cm_event(event: *mut rdma_cm_event) -> c_int;
    fn rdma_event_str(event: u32) -> *const c_char;
}

library! {
    DmaBuf, "libibverbs.so.1", "it came with rdma-core 34";
    fn ibv_reg_dmabuf_mr(
        domain: *mut ibv_pd, offset: u64, len: usize, address: u64, file: c_int, access: u32
    ) -> *mut ibv_mr;
}

library! {
    ForkStatus, "libibverbs.so.1", "it came with rdma-core 35";
    fn ibv_is_fork_initialized() -> u32;
}

library! {
    DataInOrder, "libibverbs.so.1", "it came with rdma-core 36";
    fn ibv_query_qp_data_in_order(pair: *mut ibv_qp, opcode: u32, flags: u32) -> c_int;
}

/// An object of one of the libraries. A structure that holds several lists each before those that it depends on.
pub struct Owned<T, Status = c_int> {
    object: NonNull<T>,
    destroy: unsafe extern "C" fn(*mut T) -> Status,
}

// SAFETY: both libraries may be called from any thread.
unsafe impl<T, Status> Send for Owned<T, Status> {}
// SAFETY: as above.
unsafe impl<T, Status> Sync for Owned<T, Status> {}

impl<T, Status> Owned<T, Status> {
    /// # Safety
    /// `object` has just been returned by its library, and `destroy` releases it.
    pub unsafe fn new(object: *mut T, destroy: unsafe extern "C" fn(*mut T) -> Status) -> io::Result<Self> {
        NonNull::new(object).map(|object| Owned { object, destroy }).ok_or_else(io::Error::last_os_error)
    }

    pub fn pointer(&self) -> *mut T {
        self.object.as_ptr()
    }

    /// Returns a copy of the members that are declared here.
    pub fn fields(&self) -> T
    where
        T: Copy,
    {
        // SAFETY: the object is live, and the library changes those members only in calls that its owner makes.
        unsafe { self.object.read() }
    }
}

impl<T, Status> Drop for Owned<T, Status> {
    fn drop(&mut self) {
        let _guard = weft_settings::float::Untrapped::new();
        // SAFETY: see `new`.
        unsafe { (self.destroy)(self.pointer()) };
    }
}

/// Turns a status into a result. libibverbs returns the error's number, and librdmacm -1 with the number in `errno`.
pub fn check(status: c_int) -> io::Result<()> {
    match status {
        0 => Ok(()),
        -1 => Err(io::Error::last_os_error()),
        number => Err(io::Error::from_raw_os_error(number.abs())),
    }
}

/// # Safety
/// `text` ends with a null byte.
pub unsafe fn string(text: *const c_char) -> String {
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into()
}

/// # Safety
/// `descriptor` stays open for as long as the result is used.
pub unsafe fn without_blocking(descriptor: c_int) -> io::Result<BorrowedFd<'static>> {
    // SAFETY: the caller's promise.
    let descriptor = unsafe { BorrowedFd::borrow_raw(descriptor) };
    rustix::io::ioctl_fionbio(descriptor, true)?;
    Ok(descriptor)
}
