//! Keeps another library from trapping or raising a floating-point flag, on a path that every message takes.
//!
//! `Untrapped` saves the whole x87 environment, which takes longer than a short message. Programs seldom enable
//! traps and libraries seldom raise flags, so on x86-64 this only reads the registers unless one of them has.

#[cfg(not(target_arch = "x86_64"))]
pub use weft_settings::float::Untrapped as FloatGuard;
#[cfg(target_arch = "x86_64")]
pub use x86::FloatGuard;

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::asm;
    use std::ffi::c_int;

    use weft_settings::float::Untrapped;

    /// A bit for each exception, as in the x87 unit's masks and flags.
    const EXCEPTIONS: u16 = 0x3f;
    const SSE_MASKS: u32 = (EXCEPTIONS as u32) << 7;

    unsafe extern "C" {
        safe fn feclearexcept(exceptions: c_int) -> c_int;
    }

    #[derive(Clone, Copy, Default)]
    #[repr(C)]
    struct Registers {
        sse: u32,
        x87_control: u16,
        x87_status: u16,
    }

    impl Registers {
        #[inline(always)]
        fn read() -> Registers {
            let mut it = Registers::default();
            // SAFETY: each instruction stores one register in its field, and none waits for an exception.
            unsafe {
                asm!("stmxcsr [{0}]", "fnstcw [{0} + 4]", "fnstsw [{0} + 6]", in(reg) &raw mut it, options(nostack));
            }
            it
        }
    }

    pub struct FloatGuard {
        before: Registers,
        untrapped: Option<Untrapped>,
    }

    impl FloatGuard {
        #[inline(always)]
        #[expect(clippy::new_without_default, reason = "making one has an effect")]
        pub fn new() -> FloatGuard {
            let before = Registers::read();
            let traps = !before.sse & SSE_MASKS != 0 || !before.x87_control & EXCEPTIONS != 0;
            FloatGuard { before, untrapped: traps.then(Untrapped::new) }
        }
    }

    impl Drop for FloatGuard {
        #[inline(always)]
        fn drop(&mut self) {
            let after = Registers::read();
            let raised = after.x87_status & !self.before.x87_status & EXCEPTIONS;
            if self.untrapped.is_none() && (raised != 0 || after.sse != self.before.sse) {
                feclearexcept(raised.into());
                // SAFETY: the register held this value when the guard was made, on this thread.
                unsafe { asm!("ldmxcsr [{0}]", in(reg) &raw const self.before.sse, options(nostack)) };
            }
        }
    }
}
