//! The program's floating-point environment, which the library leaves as it found it.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::marker::PhantomData;

/// Room for a `fenv_t`, which has 32 bytes on x86-64 and fewer elsewhere.
type Environment = [u64; 8];

unsafe extern "C" {
    fn feholdexcept(saved: *mut Environment) -> c_int;
    fn fesetenv(saved: *const Environment) -> c_int;
}

/// While this lives, nothing on this thread traps, and neither does anything on the threads that it starts. When it
/// is dropped, the traps and the flags are as they were. It goes round calls into other libraries.
pub struct Untrapped(Environment, PhantomData<*const ()>);

impl Untrapped {
    #[expect(clippy::new_without_default, reason = "making one has an effect")]
    pub fn new() -> Untrapped {
        let mut saved = Environment::default();
        // SAFETY: `saved` is large enough for a `fenv_t`, and as strictly aligned.
        unsafe { feholdexcept(&mut saved) };
        Untrapped(saved, PhantomData)
    }
}

impl Drop for Untrapped {
    fn drop(&mut self) {
        // SAFETY: `feholdexcept` filled it on this thread.
        unsafe { fesetenv(&self.0) };
    }
}
