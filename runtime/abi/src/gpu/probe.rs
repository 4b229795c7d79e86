//! Asks NVIDIA's driver about an address. That does not start CUDA: until the program does, the driver says no.

use std::ffi::{CStr, c_int, c_uint, c_void};
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use weft_settings::library::{Library, Symbols};

const LIBRARY: &str = "libcuda.so.1";
const CU_POINTER_ATTRIBUTE_MEMORY_TYPE: c_uint = 2;
const CU_POINTER_ATTRIBUTE_IS_MANAGED: c_uint = 8;
const CU_MEMORYTYPE_DEVICE: c_uint = 2;
/// The bytes below the top of the first thread's stack, in which Linux maps nothing else.
const STACK: usize = 64 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Host,
    Device,
    /// CUDA's managed memory, which the processor can reach too.
    Managed,
}

pub struct Probe {
    get_attributes: unsafe extern "C" fn(c_uint, *mut c_uint, *mut *mut c_void, usize) -> c_uint,
    /// The start of the program's own image, which its heap follows.
    image: usize,
    stack: Range<usize>,
}

static PROBE: OnceLock<Probe> = OnceLock::new();

impl Probe {
    /// Loads the driver if the host has one. It stays loaded.
    pub fn load() -> Option<&'static Probe> {
        // SAFETY: the file is the driver, and the function has this type.
        let probe = unsafe {
            let library = Library::open(LIBRARY, Symbols::Local).ok()?;
            let top = libc::getauxval(libc::AT_EXECFN) as usize;
            Probe {
                get_attributes: library.function("cuPointerGetAttributes").ok()?,
                image: libc::getauxval(libc::AT_PHDR) as usize,
                stack: top.saturating_sub(STACK)..top,
            }
        };
        Some(PROBE.get_or_init(|| probe))
    }

    #[inline]
    pub fn kind_of(address: usize) -> Kind {
        let probe = Probe::get().filter(|probe| !probe.is_plainly_host(address));
        probe.and_then(|probe| probe.ask(address)).unwrap_or(Kind::Host)
    }

    pub fn finds_cuda_started() -> bool {
        Probe::get().is_some_and(|probe| probe.ask(probe.image).is_some())
    }

    #[inline]
    fn get() -> Option<&'static Probe> {
        PROBE.get().or_else(|| driver_has_come().then(Probe::load)?)
    }

    /// Returns whether an address is in the program's image, heap or first stack. That spares most short messages the
    /// driver's lock and search.
    fn is_plainly_host(&self, address: usize) -> bool {
        // SAFETY: with zero, `sbrk` only says where the heap ends.
        self.stack.contains(&address) || (self.image..unsafe { libc::sbrk(0) }.addr()).contains(&address)
    }

    /// Asks the driver. The answer is `None` until the program has started CUDA.
    fn ask(&self, address: usize) -> Option<Kind> {
        let (mut memory_type, mut is_managed): (c_uint, c_uint) = (0, 0);
        let mut which = [CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED];
        let mut into = [(&raw mut memory_type).cast(), (&raw mut is_managed).cast()];
        let _guard = weft_settings::float::Untrapped::new();
        // SAFETY: each place is as wide as its attribute.
        match unsafe { (self.get_attributes)(2, which.as_mut_ptr(), into.as_mut_ptr(), address) } {
            0 if is_managed != 0 => Some(Kind::Managed),
            0 if memory_type == CU_MEMORYTYPE_DEVICE => Some(Kind::Device),
            0 => Some(Kind::Host),
            _ => None,
        }
    }
}

/// Returns whether the program has loaded the driver since the last call. It allocates nothing.
fn driver_has_come() -> bool {
    const UNCHANGED: c_int = 1;
    const FOUND: c_int = 2;
    static LOADS_SEEN: AtomicU64 = AtomicU64::new(0);

    unsafe extern "C" fn visit(object: *mut libc::dl_phdr_info, _: usize, loads: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid record whose name is a string, and `loads` is the number below.
        let (path, loads) = unsafe {
            loads.cast::<u64>().write((*object).dlpi_adds);
            (CStr::from_ptr((*object).dlpi_name).to_bytes(), (*object).dlpi_adds)
        };
        if loads == LOADS_SEEN.load(Relaxed) {
            return UNCHANGED;
        }
        let name = path.rsplit(|byte| *byte == b'/').next().unwrap_or_default();
        if name.starts_with(b"libcuda.so") { FOUND } else { 0 }
    }
    let mut loads = 0u64;
    // SAFETY: the callback matches the data.
    let found = unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut loads).cast()) };
    LOADS_SEEN.store(loads, Relaxed);
    found == FOUND
}
