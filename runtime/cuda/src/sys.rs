//! NVIDIA's driver, opened at run time. The tests' stand-in for it is compiled against the toolkit's `cuda.h`.
#![allow(non_snake_case, reason = "the driver's own names")]

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr;

use weft_job::Fault;
use weft_settings::float::Untrapped;
use weft_settings::library::{Library, LoadError, Symbols};

pub type Status = c_uint;
/// A context, stream, event, module or function.
pub type Handle = *mut c_void;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct IpcHandle(pub [u8; 64]);

pub const CUDA_SUCCESS: c_uint = 0;
pub const CU_POINTER_ATTRIBUTE_CONTEXT: c_uint = 1;
pub const CU_POINTER_ATTRIBUTE_SYNC_MEMOPS: c_uint = 6;
pub const CU_POINTER_ATTRIBUTE_BUFFER_ID: c_uint = 7;
pub const CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: c_uint = 9;
pub const CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE: c_uint = 10;
pub const CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: c_uint = 11;
pub const CU_POINTER_ATTRIBUTE_RANGE_SIZE: c_uint = 12;
pub const CU_STREAM_LEGACY: Handle = ptr::without_provenance_mut(1);
pub const CU_STREAM_DEFAULT: c_uint = 0;
pub const CU_STREAM_NON_BLOCKING: c_uint = 1;
pub const CU_EVENT_DISABLE_TIMING: c_uint = 2;
pub const CU_MEMHOSTALLOC_DEVICEMAP: c_uint = 2;
pub const CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD: c_uint = 1;
pub const CU_STREAM_CAPTURE_MODE_RELAXED: c_uint = 2;
pub const CU_CTX_SYNC_MEMOPS: c_uint = 0x80;
pub const CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS: c_uint = 1;

macro_rules! driver {
    ($(fn $function:ident($($name:ident: $takes:ty),*);)*) => {
        pub struct Driver {
            $($function: unsafe extern "C" fn($($takes),*) -> Status,)*
            /// A function that drivers have from CUDA 12.1 on.
            pub cuCtxSetFlags: Option<unsafe extern "C" fn(c_uint) -> Status>,
        }

        #[allow(clippy::too_many_arguments, reason = "they are the driver's")]
        impl Driver {
            $(pub unsafe fn $function(&self, $($name: $takes),*) -> Status {
                // The driver computes, above all when it loads a module.
                let _untrapped = Untrapped::new();
                // SAFETY: the caller keeps to the driver's rules for this function.
                unsafe { (self.$function)($($name),*) }
            })*

            pub fn load() -> Result<Driver, Fault> {
                // SAFETY: the file is the driver, and these are its functions' types.
                let load = || unsafe {
                    let library = Library::open("libcuda.so.1", Symbols::Local)?;
                    Ok(Driver {
                        $($function: library.function(stringify!($function))?,)*
                        cuCtxSetFlags: library.function("cuCtxSetFlags").ok(),
                    })
                };
                load().map_err(|error: LoadError| {
                    Fault::new(format!("{error}; GPU buffers need NVIDIA's driver for CUDA 12.0 or later"))
                })
            }
        }
    };
}

driver! {
    fn cuGetErrorString(error: Status, text: *mut *const c_char);
    fn cuPointerGetAttributes(count: c_uint, which: *mut c_uint, into: *mut *mut c_void, address: usize);
    fn cuPointerSetAttribute(value: *const c_void, which: c_uint, address: usize);
    fn cuDeviceGet(device: *mut c_int, ordinal: c_int);
    fn cuDevicePrimaryCtxRetain(context: *mut Handle, device: c_int);
    fn cuDevicePrimaryCtxRelease_v2(device: c_int);
    fn cuCtxGetId(context: Handle, id: *mut u64);
    fn cuCtxGetFlags(flags: *mut c_uint);
    fn cuCtxPushCurrent_v2(context: Handle);
    fn cuCtxPopCurrent_v2(context: *mut Handle);
    fn cuStreamCreate(stream: *mut Handle, flags: c_uint);
    fn cuStreamSynchronize(stream: Handle);
    fn cuThreadExchangeStreamCaptureMode(mode: *mut c_uint);
    fn cuEventCreate(event: *mut Handle, flags: c_uint);
    fn cuEventRecord(event: Handle, stream: Handle);
    fn cuEventSynchronize(event: Handle);
    fn cuEventDestroy_v2(event: Handle);
    fn cuMemAlloc_v2(address: *mut usize, len: usize);
    fn cuMemFree_v2(address: usize);
    fn cuMemHostAlloc(start: *mut *mut c_void, len: usize, flags: c_uint);
    fn cuMemcpyAsync(to: usize, from: usize, len: usize, stream: Handle);
    fn cuIpcGetMemHandle(handle: *mut IpcHandle, base: usize);
    fn cuIpcOpenMemHandle_v2(base: *mut usize, handle: IpcHandle, flags: c_uint);
    fn cuIpcCloseMemHandle(base: usize);
    fn cuMemGetHandleForAddressRange(handle: *mut c_void, start: usize, len: usize, kind: c_uint, flags: u64);
    fn cuModuleLoadData(module: *mut Handle, image: *const c_void);
    fn cuModuleGetFunction(function: *mut Handle, module: Handle, name: *const c_char);
    fn cuLaunchKernel(
        function: Handle, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint, block_x: c_uint, block_y: c_uint,
        block_z: c_uint, shared: c_uint, stream: Handle, parameters: *mut *mut c_void, extra: *mut *mut c_void
    );
}

/// What the driver knows of an address. All is zero for one that it does not know.
#[derive(Clone, Copy, Default)]
pub struct Allocation {
    /// The allocation's context. It is null for memory from a pool or mapped by hand, which belongs to a device and
    /// not to a context.
    pub context: Handle,
    pub ordinal: c_int,
    /// A number that no other allocation of this process ever has.
    pub id: u64,
    pub base: usize,
    pub len: usize,
    /// Whether it is from `cudaMalloc`: not managed, from a pool or mapped by hand.
    is_shareable: c_uint,
    /// Whether a `cudaMemcpy` to it has arrived when it returns.
    syncs_copies: c_uint,
}

impl Allocation {
    pub fn syncs_copies(&self) -> bool {
        self.syncs_copies != 0
    }

    /// Whether another process or an adapter may be given these bytes.
    pub fn can_share(&self, address: usize, len: usize) -> bool {
        self.is_shareable != 0 && self.base <= address && address + len <= self.base + self.len
    }
}

impl Driver {
    /// Asks the driver about `address`. It needs no current context.
    pub fn allocation_at(&self, address: usize) -> Allocation {
        let mut found = Allocation::default();
        let asked: [(c_uint, *mut c_void); 7] = [
            (CU_POINTER_ATTRIBUTE_CONTEXT, (&raw mut found.context).cast()),
            (CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, (&raw mut found.ordinal).cast()),
            (CU_POINTER_ATTRIBUTE_BUFFER_ID, (&raw mut found.id).cast()),
            (CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, (&raw mut found.base).cast()),
            (CU_POINTER_ATTRIBUTE_RANGE_SIZE, (&raw mut found.len).cast()),
            (CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE, (&raw mut found.is_shareable).cast()),
            (CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, (&raw mut found.syncs_copies).cast()),
        ];
        let mut which = asked.map(|it| it.0);
        let mut into = asked.map(|it| it.1);
        // SAFETY: each place is as wide as its attribute.
        let status = unsafe {
            self.cuPointerGetAttributes(asked.len() as c_uint, which.as_mut_ptr(), into.as_mut_ptr(), address)
        };
        if status == CUDA_SUCCESS { found } else { Allocation::default() }
    }

    pub fn explain(&self, status: Status) -> String {
        let mut text = ptr::null();
        // SAFETY: the driver stores a lasting string, or null for a status that it does not know.
        let text = unsafe {
            self.cuGetErrorString(status, &mut text);
            if text.is_null() { c"unknown" } else { CStr::from_ptr(text) }
        };
        format!("CUDA error {status}, {}", text.to_string_lossy())
    }
}
