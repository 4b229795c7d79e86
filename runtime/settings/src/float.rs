//! The program's floating-point environment, which the library leaves as it found it.
#![allow(unsafe_code)]

use std::marker::PhantomData;

use machine::Environment;

/// A guard that goes round calls into other libraries. While it lives, nothing on this thread traps, and neither does
/// anything on the threads that it starts. When it is dropped, the traps and the flags are as they were.
pub struct Untrapped(Environment, PhantomData<*const ()>);

impl Untrapped {
    #[inline(always)]
    #[expect(clippy::new_without_default, reason = "making one has an effect")]
    pub fn new() -> Untrapped {
        Untrapped(Environment::hold(), PhantomData)
    }
}

impl Drop for Untrapped {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.restore();
    }
}

/// How a thread rounds, and what it does with subnormal numbers.
pub struct Modes(Environment);

impl Modes {
    pub fn current() -> Modes {
        let _untrapped = Untrapped::new();
        Modes(Environment::hold())
    }

    /// Has this thread compute in the same way, but with no traps.
    pub fn adopt(self) {
        self.0.restore();
    }
}

/// The environment on x86-64. `feholdexcept` saves the whole x87 environment, which takes longer than a short
/// message, and every program would have to load libm for it. Programs seldom enable traps and libraries seldom raise
/// flags, so this mostly only reads.
#[cfg(target_arch = "x86_64")]
mod machine {
    use std::arch::asm;

    /// A bit for each exception, as in the x87 unit's masks and flags.
    const EXCEPTIONS: u16 = 0x3f;
    /// Those flags, and the bits of the status word that sum them up.
    const X87_FLAGS: u16 = 0x80ff;
    const SSE_MASKS: u32 = (EXCEPTIONS as u32) << 7;

    #[derive(Clone, Copy, Default, PartialEq, Eq)]
    #[repr(C)]
    pub struct Environment {
        sse: u32,
        x87_control: u16,
        x87_flags: u16,
    }

    impl Environment {
        #[inline(always)]
        pub fn hold() -> Environment {
            let found = Environment::read();
            let sse = found.sse | SSE_MASKS;
            let x87_control = found.x87_control | EXCEPTIONS;
            Environment { sse, x87_control, ..found }.replace(found);
            found
        }

        #[inline(always)]
        pub fn restore(&self) {
            self.replace(Environment::read());
        }

        #[inline(always)]
        fn read() -> Environment {
            let mut it = Environment::default();
            // SAFETY: each instruction stores one register in its field, and none waits for an exception.
            unsafe {
                asm!("stmxcsr [{0}]", "fnstcw [{0} + 4]", "fnstsw [{0} + 6]", in(reg) &raw mut it, options(nostack));
            }
            Environment { x87_flags: it.x87_flags & X87_FLAGS, ..it }
        }

        #[inline(always)]
        fn replace(self, present: Environment) {
            if self != present {
                self.write();
            }
        }

        #[cold]
        fn write(self) {
            let mut x87 = [0u16; 14];
            // SAFETY: the array is the x87 unit's 28 bytes, with the control word first and the status word third.
            // The values were read from a thread's registers, and only masks have been added.
            unsafe {
                asm!("fnstenv [{0}]", in(reg) &raw mut x87, options(nostack));
                (x87[0], x87[2]) = (self.x87_control, x87[2] & !X87_FLAGS | self.x87_flags);
                asm!("fldenv [{0}]", "ldmxcsr [{1}]", in(reg) &raw const x87, in(reg) &raw const self.sse, options(nostack));
            }
        }
    }
}

#[cfg(not(target_arch = "x86_64"))]
mod machine {
    use std::ffi::c_int;

    /// Room for any `fenv_t`.
    #[derive(Default)]
    #[repr(C)]
    pub struct Environment([u64; 8]);

    unsafe extern "C" {
        safe fn feholdexcept(saved: &mut Environment) -> c_int;
        safe fn fesetenv(saved: &Environment) -> c_int;
    }

    impl Environment {
        pub fn hold() -> Environment {
            let mut found = Environment::default();
            feholdexcept(&mut found);
            found
        }

        pub fn restore(&self) {
            fesetenv(self);
        }
    }
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use std::ffi::c_int;

    use super::Untrapped;

    const INVALID: c_int = 1;
    const OVERFLOW: c_int = 8;
    const ALL: c_int = 0x3d;

    #[link(name = "m")]
    unsafe extern "C" {
        safe fn feenableexcept(exceptions: c_int) -> c_int;
        safe fn fedisableexcept(exceptions: c_int) -> c_int;
        safe fn feclearexcept(exceptions: c_int) -> c_int;
        safe fn feraiseexcept(exceptions: c_int) -> c_int;
        safe fn fetestexcept(exceptions: c_int) -> c_int;
    }

    /// glibc raises the first in the SSE unit, and the second in the x87 unit.
    #[test]
    fn traps_and_flags_of_both_units_come_back_as_they_were() {
        for (traps, flags) in [(0, 0), (ALL, 0), (INVALID, OVERFLOW), (OVERFLOW, INVALID)] {
            feclearexcept(ALL);
            feraiseexcept(flags);
            feenableexcept(traps);
            let untrapped = Untrapped::new();
            feraiseexcept(ALL);
            drop(untrapped);
            assert_eq!((fetestexcept(ALL), fedisableexcept(ALL)), (flags, traps));
        }
    }
}
