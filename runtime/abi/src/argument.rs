//! Access to C's arguments. Pointers are trusted as far as MPI's C interface says.

use std::ffi::c_char;

use weft_core::{Result, ensure};

/// A raw argument, with the parameter's name for error messages.
#[derive(Clone, Copy)]
pub struct Arg<T> {
    pub name: &'static str,
    pub raw: T,
}

impl<T> Arg<T> {
    #[inline(always)]
    pub fn new(name: &'static str, raw: T) -> Arg<T> {
        Arg { name, raw }
    }
}

impl<T> Arg<*mut T> {
    /// Fails if the pointer is null.
    #[inline(always)]
    pub fn require(self) -> Result<()> {
        ensure!(!self.raw.is_null(), Arg, "{} is a null pointer", { self.name });
        Ok(())
    }
}

impl<T: Copy> Arg<*mut T> {
    /// # Safety
    /// The pointer is null or has more than `position` elements.
    #[inline(always)]
    pub unsafe fn load_at(self, position: usize) -> Result<Arg<T>> {
        self.require()?;
        // SAFETY: it is not null, and the caller vouches for the rest.
        Ok(Arg::new(self.name, unsafe { self.raw.add(position).read() }))
    }

    /// # Safety
    /// The pointer is null or valid.
    #[inline(always)]
    pub unsafe fn load(self) -> Result<Arg<T>> {
        // SAFETY: the same condition.
        unsafe { self.load_at(0) }
    }

    /// # Safety
    /// The pointer is null or has `len` elements.
    pub unsafe fn load_all<V>(self, len: usize, decode: impl Fn(Arg<T>) -> Result<V>) -> Result<Vec<V>> {
        // SAFETY: every position is below `len`.
        (0..len).map(|position| decode(unsafe { self.load_at(position) }?)).collect()
    }

    /// # Safety
    /// The pointer is valid.
    #[inline(always)]
    pub unsafe fn store(self, value: T) {
        // SAFETY: the same condition.
        unsafe { self.raw.write(value) }
    }

    /// Encodes and stores as many values as there is room for.
    ///
    /// # Safety
    /// The pointer is null or has `room` elements.
    pub unsafe fn store_all<V>(
        self,
        room: usize,
        values: Vec<V>,
        encode: impl Fn(V) -> Result<T>,
    ) -> Result<()> {
        for (position, value) in values.into_iter().take(room).enumerate() {
            self.require()?;
            // SAFETY: it is not null, and the position is below `room`.
            unsafe { self.raw.add(position).write(encode(value)?) };
        }
        Ok(())
    }
}

impl Arg<*mut std::ffi::c_void> {
    /// Retypes one of the `void *` parameters that are really `void **`.
    pub fn cast(self) -> Arg<*mut usize> {
        Arg::new(self.name, self.raw.cast())
    }

    /// Returns whether the pointer is the given special value, such as `MPI_IN_PLACE`.
    pub fn is(self, sentinel: isize) -> bool {
        self.raw.addr() as isize == sentinel
    }
}

impl Arg<*mut c_char> {
    /// Stores as much of `text` as there is room for, and a terminator.
    ///
    /// # Safety
    /// The pointer has `room` bytes.
    pub unsafe fn store_string(self, room: usize, text: &[u8]) {
        let Some(len) = room.checked_sub(1).map(|most| most.min(text.len())) else { return };
        // SAFETY: `len` bytes and the terminator fit in `room`.
        unsafe {
            self.raw.copy_from(text.as_ptr().cast(), len);
            self.raw.add(len).write(0);
        }
    }
}

/// An input array whose length only the procedure's body can work out.
pub struct Array<V>(Box<dyn Fn(usize) -> Result<Vec<V>>>);

impl<V> Array<V> {
    /// # Safety
    /// The pointer is null or has as many elements as MPI says for this parameter, which is all that bodies read.
    pub unsafe fn new<T: Copy + 'static>(
        array: Arg<*mut T>,
        decode: impl Fn(Arg<T>) -> Result<V> + 'static,
    ) -> Array<V> {
        // SAFETY: the same condition.
        Array(Box::new(move |len| unsafe { array.load_all(len, &decode) }))
    }

    /// Decodes the first `len` elements.
    pub fn read(&self, len: usize) -> Result<Vec<V>> {
        (self.0)(len)
    }
}
