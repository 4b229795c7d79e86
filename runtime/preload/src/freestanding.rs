//! What Rust needs where there is no `std`.

use core::alloc::{GlobalAlloc, Layout};
use core::ffi::c_int;
use core::ptr;
use core::sync::atomic::{AtomicU64, Ordering};

use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};

const ARENA_SIZE: usize = 1 << 20;
const ALIGNMENT: usize = 16;
const ONE_BLOCK: u64 = 1 << 32;

#[repr(align(16))]
struct Space([u8; ARENA_SIZE]);

static mut SPACE: Space = Space([0; ARENA_SIZE]);

/// Hands out [`SPACE`] in order, and starts again whenever all has come back, which is after every hook.
/// Its state is the count of blocks in use above the offset of the first free byte.
struct Arena(AtomicU64);

#[global_allocator]
static ARENA: Arena = Arena(AtomicU64::new(0));

fn space() -> *mut u8 {
    // SAFETY: only the address is taken.
    unsafe { (&raw mut SPACE.0).cast() }
}

// SAFETY: one atomic step claims each range, and a range is claimed again only after it has come back.
unsafe impl GlobalAlloc for Arena {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let size = layout.size().next_multiple_of(ALIGNMENT);
        let claim = |state: u64| {
            let fits = layout.align() <= ALIGNMENT && (state % ONE_BLOCK) as usize + size <= ARENA_SIZE;
            fits.then(|| state + ONE_BLOCK + size as u64)
        };
        match self.0.fetch_update(Ordering::AcqRel, Ordering::Acquire, claim) {
            Ok(state) => space().wrapping_add((state % ONE_BLOCK) as usize),
            // SAFETY: the kernel chooses the place.
            Err(_) => unsafe {
                mmap_anonymous(ptr::null_mut(), size, ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE)
            }
            .map_or(ptr::null_mut(), |start| start.cast()),
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let offset = block.addr().wrapping_sub(space().addr());
        let size = layout.size().next_multiple_of(ALIGNMENT);
        if offset >= ARENA_SIZE {
            // SAFETY: a block outside the arena is a mapping of its own.
            let _ = unsafe { munmap(block.cast(), size) };
            return;
        }
        let _ = self.0.fetch_update(Ordering::AcqRel, Ordering::Acquire, |state| {
            Some(match state - ONE_BLOCK {
                ..ONE_BLOCK => 0,
                rest if (rest % ONE_BLOCK) as usize == offset + size => rest - size as u64,
                rest => rest,
            })
        });
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    crate::process::print("weft: the preloaded library has failed; WEFT_PROGRAM_MPI=own runs without it\n");
    // SAFETY: it has no requirements.
    unsafe { libc::abort() }
}

// The precompiled `alloc` refers to these two, though nothing unwinds. The link keeps them and those below local.

#[unsafe(no_mangle)]
extern "C" fn rust_eh_personality() {}

#[unsafe(no_mangle)]
extern "C" fn _Unwind_Resume() {}

// ThreadSanitizer watches libc's functions below, and would take the arena's reuse for a race.
// Volatile accesses keep the compiler from turning each loop back into a call of itself.

macro_rules! copy {
    ($name:ident) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(to: *mut u8, from: *const u8, length: usize) -> *mut u8 {
            for step in 0..length {
                let index = if to.addr() < from.addr() { step } else { length - 1 - step };
                // SAFETY: the caller gives two ranges of that length.
                unsafe { to.add(index).write_volatile(from.add(index).read_volatile()) };
            }
            to
        }
    };
}

macro_rules! compare {
    ($name:ident) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(left: *const u8, right: *const u8, length: usize) -> c_int {
            // SAFETY: the caller gives two ranges of that length.
            let byte = |range: *const u8, index| c_int::from(unsafe { range.add(index).read_volatile() });
            let mut differences = (0..length).map(|index| byte(left, index) - byte(right, index));
            differences.find(|&difference| difference != 0).unwrap_or(0)
        }
    };
}

copy!(memcpy);
copy!(memmove);
compare!(memcmp);
compare!(bcmp);

#[unsafe(no_mangle)]
unsafe extern "C" fn memset(to: *mut u8, byte: c_int, length: usize) -> *mut u8 {
    for index in 0..length {
        // SAFETY: the caller gives a range of that length.
        unsafe { to.add(index).write_volatile(byte as u8) };
    }
    to
}

#[unsafe(no_mangle)]
unsafe extern "C" fn strlen(string: *const u8) -> usize {
    let mut length = 0;
    // SAFETY: the caller gives a C string.
    while unsafe { string.add(length).read_volatile() } != 0 {
        length += 1;
    }
    length
}
