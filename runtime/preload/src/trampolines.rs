//! The entry points that Rust cannot express: one must jump to its successor, and three are variadic.

use core::arch::naked_asm;

use crate::{dlopen, exec};

/// Prepares a `dlopen`, and jumps to the real one. glibc searches the caller's `DT_RUNPATH`, and knows the caller by
/// the return address, so that must stay as it is.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn dlopen() {
    #[cfg(target_arch = "x86_64")]
    naked_asm!(
        "push rsi",
        "mov rdx, [rsp + 8]",
        "call {prepare}",
        "pop rsi",
        "mov rdi, rax",
        "jmp rdx",
        prepare = sym dlopen::prepare,
    );
    #[cfg(target_arch = "aarch64")]
    naked_asm!(
        "stp x1, x30, [sp, #-16]!",
        "mov x2, x30",
        "bl {prepare}",
        "mov x16, x1",
        "ldp x1, x30, [sp], #16",
        "br x16",
        prepare = sym dlopen::prepare,
    );
}

/// Stores the arguments that came in registers just below those that came on the stack, which makes them one list.
macro_rules! variadic {
    ($name:ident, $listed:path) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            #[cfg(target_arch = "x86_64")]
            naked_asm!(
                "pop r11",
                "push r9",
                "push r8",
                "push rcx",
                "push rdx",
                "push rsi",
                "mov rsi, rsp",
                "push r11",
                "call {listed}",
                "pop r11",
                "add rsp, 40",
                "push r11",
                "ret",
                listed = sym $listed,
            );
            #[cfg(target_arch = "aarch64")]
            naked_asm!(
                "stp x30, x1, [sp, #-64]!",
                "stp x2, x3, [sp, #16]",
                "stp x4, x5, [sp, #32]",
                "stp x6, x7, [sp, #48]",
                "add x1, sp, #8",
                "bl {listed}",
                "ldr x30, [sp], #64",
                "ret",
                listed = sym $listed,
            );
        }
    };
}

variadic!(execl, exec::listed);
variadic!(execlp, exec::listed_on_path);
variadic!(execle, exec::listed_with_environment);
