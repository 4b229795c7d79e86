//! Registered buffers of one length, each known by its address alone so that it fits in a work request's id.

use std::io;
use std::ptr;
use std::sync::Arc;

use super::device::Device;
use super::memory::Memory;
use super::options::MOST_PORTS;
use super::sys::ibv_sge;

/// The length of the cache line before each buffer, which holds its local key on each device.
const LINE: usize = 64;

type Keys = [u32; MOST_PORTS];

/// A buffer whose holder has the sole use of its bytes. Its [`Memory`] is kept until no queue is left.
pub struct Buffer(usize);

impl Buffer {
    /// Returns the memory that a buffer of `len` bytes takes.
    pub fn stride(len: usize) -> usize {
        LINE + len.next_multiple_of(LINE)
    }

    pub fn allocate(devices: &[Arc<Device>], count: usize, len: usize) -> io::Result<(Memory, Vec<Buffer>)> {
        let stride = Buffer::stride(len);
        let memory = Memory::new(devices, count * stride, devices[0].filling_access())?;
        let carve = |nth| {
            let keys = std::array::from_fn(|rail| memory.segment(rail % devices.len(), 0, 0).lkey);
            // SAFETY: it is an aligned place in the new memory.
            unsafe { memory.at(nth * stride).cast::<Keys>().write(keys) };
            Buffer(memory.at(nth * stride + LINE).addr())
        };
        let buffers = (0..count).map(carve).collect();
        Ok((memory, buffers))
    }

    pub fn id(&self) -> u64 {
        self.0 as u64
    }

    /// # Safety
    /// `id` came from a buffer that has been given up, and the device has finished with it.
    pub unsafe fn from_id(id: u64) -> Buffer {
        Buffer(id as usize)
    }

    pub fn segment(&self, rail: usize, len: usize) -> ibv_sge {
        // SAFETY: `allocate` put the keys there.
        let lkey = unsafe { (*ptr::with_exposed_provenance::<Keys>(self.0 - LINE))[rail] };
        ibv_sge { addr: self.0 as u64, length: len as u32, lkey }
    }

    /// # Safety
    /// `len` is at most the length that the buffer was allocated with.
    pub unsafe fn bytes(&mut self, len: usize) -> &mut [u8] {
        // SAFETY: the caller's promise, and the type's.
        unsafe { std::slice::from_raw_parts_mut(ptr::with_exposed_provenance_mut(self.0), len) }
    }
}
