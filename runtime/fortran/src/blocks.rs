//! The common blocks that hold Fortran's special values.

/// A common block that this library defines.
pub struct Block {
    name: &'static str,
    pub size: usize,
    /// The primary's address, which is only known once the loader has run.
    address: fn() -> *mut u8,
}

macro_rules! blocks {
    ($($block:ident = $name:literal, $upper:literal, $size:literal;)*) => {
        $(
            std::arch::global_asm!(
                concat!(".pushsection .data.", $name, ", \"aw\""),
                ".balign 32",
                concat!(".irp name, ", $name, "_, ", $name, "__, ", $name, ", ", $upper),
                ".globl \\name",
                ".type \\name, %object",
                concat!(".size \\name, ", $size),
                "\\name:",
                ".endr",
                concat!(".zero ", $size),
                ".popsection",
            );
            pub const $block: Block = {
                unsafe extern "C" {
                    #[link_name = concat!($name, "_")]
                    static mut PRIMARY: u8;
                }
                Block::new($name, $size, || &raw mut PRIMARY)
            };
        )*
        pub const ALL: &[Block] = &[$($block),*];
    };
}

pub(crate) use blocks;

impl Block {
    pub const fn new(name: &'static str, size: usize, address: fn() -> *mut u8) -> Block {
        Block { name, size, address }
    }

    /// Returns the address of a member of the primary, the instance that the loader bound this library to.
    #[inline(always)]
    pub fn at<T>(&self, offset: usize) -> *mut T {
        (self.address)().wrapping_add(offset).cast()
    }

    /// Returns the names that compilers give the block.
    pub fn spellings(&self) -> [String; 4] {
        let name = self.name;
        [format!("{name}_"), format!("{name}__"), name.into(), name.to_uppercase()]
    }

    /// Returns where `address` lies in an instance of this block that begins at `start`.
    pub fn offset(&self, start: usize, address: usize) -> Option<usize> {
        address.checked_sub(start).filter(|offset| *offset < self.size)
    }
}
