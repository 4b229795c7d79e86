//! The real watcher, with a stand-in device that goes on seeing what memory held when it was pinned.

use std::ffi::c_void;
use std::ptr;
use std::rc::Rc;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustix::mm::{self, Advice, MapFlags, MremapFlags, ProtFlags};

use super::*;

const MIB: usize = 1 << 20;

#[derive(Default)]
struct Device {
    /// Each registration holds a reference.
    live: Rc<()>,
}

impl Registrar for Device {
    type Handle = (u8, Rc<()>);

    fn register(&mut self, pages: Range<usize>, _rights: Rights) -> io::Result<Self::Handle> {
        // SAFETY: the tests register mapped memory.
        Ok((unsafe { ptr::with_exposed_provenance::<u8>(pages.end - 1).read() }, self.live.clone()))
    }

    fn register_gpu(&mut self, _pages: Range<usize>, _of: &dyn GpuAllocation) -> Option<Self::Handle> {
        Some((0, self.live.clone()))
    }
}

/// The tests share one process, in which a fork or a flood of changes empties every cache.
fn cache(limit: usize) -> (MutexGuard<'static, ()>, Cache<Device>) {
    static ALONE: Mutex<()> = Mutex::new(());
    let alone = ALONE.lock().unwrap_or_else(PoisonError::into_inner);
    (alone, Cache::with(Device::default(), Some(Watch::get().unwrap()), limit))
}

fn map_at(address: *mut c_void, len: usize, flags: MapFlags) -> *mut c_void {
    // SAFETY: a fixed address is always one that the test mapped itself.
    unsafe { mm::mmap_anonymous(address, len, ProtFlags::READ | ProtFlags::WRITE, flags) }.unwrap()
}

/// Between inaccessible pages, so that it does not merge with the memory of other threads.
fn map(len: usize) -> *mut c_void {
    // SAFETY: the kernel chooses the address.
    let guarded =
        unsafe { mm::mmap_anonymous(ptr::null_mut(), len + 2 * MIB, ProtFlags::empty(), MapFlags::PRIVATE) };
    map_at(guarded.unwrap().wrapping_byte_add(MIB), len, MapFlags::PRIVATE | MapFlags::FIXED)
}

fn region(start: *mut c_void, offset: usize, len: usize) -> Region {
    // SAFETY: the tests' mappings are never unmapped for good.
    unsafe { Region::new(start.wrapping_byte_add(offset).cast(), len) }
}

/// Fills `memory` and returns what the device sees there.
fn send(cache: &mut Cache<Device>, memory: Region, value: u8) -> u8 {
    // SAFETY: the region is valid.
    unsafe { memory.start().write_bytes(value, memory.len()) };
    let (lease, &(seen, _)) = cache.acquire(memory, false).unwrap();
    cache.release(lease);
    seen
}

fn live(cache: &Cache<Device>) -> usize {
    Rc::strong_count(&cache.registrar.live) - 1
}

#[test]
fn a_buffer_and_its_parts_are_registered_once() {
    let (_alone, mut cache) = cache(usize::MAX);
    let start = map(MIB);
    send(&mut cache, region(start, MIB / 2, 5000), 1);
    for (offset, len) in [(0, MIB), (0, MIB), (1, 100), (MIB / 2, MIB / 2)] {
        send(&mut cache, region(start, offset, len), 1);
    }
    assert_eq!((cache.registrations, cache.hits, live(&cache)), (2, 3, 1));
}

#[test]
fn memory_that_lost_its_pages_is_registered_again() {
    let (_alone, mut cache) = cache(usize::MAX);
    let (start, elsewhere) = (map(MIB), map(MIB));
    let again = || map_at(start, MIB, MapFlags::PRIVATE | MapFlags::FIXED);
    for round in 0..200 {
        assert_eq!(send(&mut cache, region(start, 0, MIB), round), round);
        // SAFETY: the memory is this test's own.
        unsafe {
            match round % 4 {
                0 => drop(again()),
                1 => mm::madvise(start.byte_add(MIB / 2), MIB / 2, Advice::LinuxDontNeed).unwrap(),
                2 => {
                    let keep_address = MremapFlags::MAYMOVE | MremapFlags::DONTUNMAP;
                    mm::mremap_fixed(start, MIB, MIB, keep_address, elsewhere).unwrap();
                }
                _ => (0..100).for_each(|nth| {
                    let page = start.byte_add(if nth == 0 { MIB - 65536 } else { 0 });
                    mm::madvise(page, 65536, Advice::LinuxDontNeed).unwrap();
                }),
            }
        }
    }
    assert_eq!((cache.hits, live(&cache)), (0, 1));
}

#[test]
fn a_mapping_can_still_be_moved_whole_after_part_was_sent() {
    let (_alone, mut cache) = cache(usize::MAX);
    let start = map(4 * MIB);
    send(&mut cache, region(start, MIB, MIB), 1);
    // SAFETY: the memory is this test's own.
    unsafe { mm::mremap(start, 4 * MIB, 64 * MIB, MremapFlags::MAYMOVE) }.unwrap();
    cache.forget_changed();
    assert_eq!(live(&cache), 0);
}

#[test]
fn a_fork_empties_the_cache() {
    let (_alone, mut cache) = cache(usize::MAX);
    let memory = region(map(MIB), 0, MIB);
    send(&mut cache, memory, 1);
    // SAFETY: the child only exits.
    unsafe {
        match libc::fork() {
            0 => libc::_exit(0),
            child => libc::waitpid(child, ptr::null_mut(), 0),
        }
    };
    assert_eq!(send(&mut cache, memory, 2), 2);
}

#[test]
fn shared_memory_is_never_kept() {
    let (_alone, mut cache) = cache(usize::MAX);
    let memory = region(map_at(ptr::null_mut(), MIB, MapFlags::SHARED), 0, MIB);
    assert_eq!([send(&mut cache, memory, 1), send(&mut cache, memory, 2)], [1, 2]);
    assert_eq!(live(&cache), 0);
}

#[test]
fn short_parts_of_shared_memory_are_copied_and_their_mappings_are_looked_up_once() {
    let (_alone, mut cache) = cache(usize::MAX);
    cache.unkept_from = MIB / 4;
    let starts = [(); 20].map(|()| map_at(map(MIB), MIB, MapFlags::SHARED | MapFlags::FIXED));
    for nth in 0..32 {
        for start in starts {
            assert!(cache.acquire(region(start, nth * MIB / 32, MIB / 32), false).is_none());
        }
    }
    assert_eq!((cache.registrations, cache.mappings.readings), (0, starts.len()));
    assert_eq!(send(&mut cache, region(starts[0], 0, MIB / 4), 1), 1);
    assert_eq!(send(&mut cache, region(map(MIB), 0, MIB / 32), 2), 2);
}

#[test]
fn a_device_that_hides_its_pages_from_children_keeps_none() {
    struct Hiding;
    impl Registrar for Hiding {
        type Handle = ();

        fn register(&mut self, _pages: Range<usize>, _rights: Rights) -> io::Result<()> {
            Ok(())
        }

        fn on_fork(&self) -> OnFork {
            OnFork::Hidden
        }
    }
    let mut cache = Cache::new(&Job::join().unwrap(), Hiding).unwrap();
    let (lease, ()) = cache.acquire(region(map(MIB), 0, MIB), false).unwrap();
    cache.release(lease);
    assert_eq!((cache.pinned, cache.most_pinned), (0, MIB));
}

#[test]
fn the_limit_evicts_the_oldest_and_never_what_is_in_use() {
    let (_alone, mut cache) = cache(2 * MIB);
    let start = map(4 * MIB);
    let part = |nth| region(start, nth * MIB, MIB);
    for nth in [0, 1, 0, 2, 0] {
        send(&mut cache, part(nth), 1);
    }
    assert_eq!((cache.registrations, cache.most_pinned), (3, 2 * MIB));

    let held = [1, 3].map(|nth| cache.acquire(part(nth), true).unwrap().0);
    assert!(cache.acquire(part(0), true).is_none());
    cache.release(held[0]);
    assert!(cache.acquire(part(0), true).is_some());
    assert!(cache.acquire(region(start, 0, 3 * MIB), true).is_none());
}

#[test]
fn without_a_watcher_nothing_outlives_its_lease() {
    let mut cache = Cache::with(Device::default(), None, usize::MAX);
    let memory = region(map(MIB), 0, MIB);
    assert_eq!([send(&mut cache, memory, 1), send(&mut cache, memory, 2)], [1, 2]);
    assert_eq!(live(&cache), 0);
}

#[test]
fn a_gpus_idle_registration_is_given_up_unless_a_transfer_has_it() {
    struct Numbered(u64);
    impl GpuAllocation for Numbered {
        fn id(&self) -> u64 {
            self.0
        }

        fn device(&self) -> i32 {
            0
        }

        fn export(&self, _pages: Range<usize>) -> Option<std::os::fd::OwnedFd> {
            None
        }
    }
    let mut cache = Cache::with(Device::default(), None, usize::MAX);
    cache.gpu.limit = usize::MAX;
    cache.gpu.idle_limit = Duration::MAX;
    let [finished, under_way] = [1, 2].map(|id| {
        let memory = crate::GpuRegion { region: region(map(MIB), 0, MIB), allocation: &Numbered(id) };
        cache.acquire_gpu(memory).unwrap().0
    });
    cache.release(finished);
    cache.tidy();
    assert_eq!(live(&cache), 2);
    cache.gpu.idle_limit = Duration::ZERO;
    cache.tidy();
    assert_eq!(live(&cache), 1);
    cache.release(under_way);
    assert_eq!(live(&cache), 0);
}
