//! Requests to valgrind. Each is a run of instructions that it looks for, and that do nothing on a real processor.

use crate::Region;

const RUNNING_ON_VALGRIND: usize = 0x1001;
const MAKE_MEM_DEFINED_IF_ADDRESSABLE: usize = 0x4d43_000b;

/// Whether this process runs under valgrind.
pub fn is_watching() -> bool {
    request(RUNNING_ON_VALGRIND, 0, 0) != 0
}

/// Tells valgrind that `memory` is written by another process or a device, which it cannot see.
#[inline]
pub fn mark_defined(memory: Region) {
    request(MAKE_MEM_DEFINED_IF_ADDRESSABLE, memory.start().addr(), memory.len());
}

/// Makes one request. The answer is zero without valgrind.
#[inline(always)]
fn request(code: usize, first: usize, second: usize) -> usize {
    let words = [code, first, second, 0, 0, 0];
    let mut answer = 0;
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the rotations add up to whole turns. Valgrind reads the six words, and writes only the answer.
    unsafe {
        std::arch::asm!(
            "rol rdi, 3", "rol rdi, 13", "rol rdi, 61", "rol rdi, 51", "xchg rbx, rbx",
            in("rax") &words, inout("rdx") answer, options(nostack),
        );
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: as above.
    unsafe {
        std::arch::asm!(
            "ror x12, x12, #3", "ror x12, x12, #13", "ror x12, x12, #51", "ror x12, x12, #61", "orr x10, x10, x10",
            in("x4") &words, inout("x3") answer, options(nostack),
        );
    }
    answer
}
