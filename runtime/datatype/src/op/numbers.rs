//! Arithmetic on each machine representation, behind one trait.

use half::{bf16, f16};
use rustc_apfloat::Float;
use rustc_apfloat::ieee::{Quad, X87DoubleExtended};

/// A value that lies, perhaps unaligned, in packed bytes.
pub trait Packed: Copy {
    const SIZE: usize;
    fn load(bytes: &[u8]) -> Self;
    fn store(self, bytes: &mut [u8]);
}

pub trait Arithmetic: Packed + PartialOrd {
    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    fn from_truth(truth: bool) -> Self;

    #[inline(always)]
    fn is_true(self) -> bool {
        self != Self::from_truth(false)
    }
}

impl<A: Packed, B: Packed> Packed for (A, B) {
    const SIZE: usize = A::SIZE + B::SIZE;

    #[inline(always)]
    fn load(bytes: &[u8]) -> Self {
        (A::load(bytes), B::load(&bytes[A::SIZE..]))
    }

    #[inline(always)]
    fn store(self, bytes: &mut [u8]) {
        self.0.store(bytes);
        self.1.store(&mut bytes[A::SIZE..]);
    }
}

macro_rules! arithmetic {
    ($($type:ty),*: $plus:expr, $minus:expr, $times:expr, $from_truth:expr) => {$(
        impl Arithmetic for $type {
            #[inline(always)]
            fn plus(self, other: Self) -> Self { $plus(self, other) }
            #[inline(always)]
            fn minus(self, other: Self) -> Self { $minus(self, other) }
            #[inline(always)]
            fn times(self, other: Self) -> Self { $times(self, other) }
            #[inline(always)]
            fn from_truth(truth: bool) -> Self { $from_truth(truth) }
        }
    )*};
}

arithmetic!(i8, u8, i16, u16, i32, u32, i64, u64, i128: Self::wrapping_add, Self::wrapping_sub, Self::wrapping_mul, Self::from);
arithmetic!(f16, bf16, f32, f64: |a, b| a + b, |a, b| a - b, |a, b| a * b, |truth| Self::from(u8::from(truth)));
// Rust has neither of the widest types, so they are computed in software.
arithmetic!(X87DoubleExtended, Quad:
    |a: Self, b| (a + b).value, |a: Self, b| (a - b).value, |a: Self, b| (a * b).value,
    |truth| Self::from_u128(u128::from(truth)).value);

macro_rules! packed {
    ($($type:ty),*) => {$(
        impl Packed for $type {
            const SIZE: usize = size_of::<Self>();
            #[inline(always)]
            fn load(bytes: &[u8]) -> Self { Self::from_ne_bytes(std::array::from_fn(|at| bytes[at])) }
            #[inline(always)]
            fn store(self, bytes: &mut [u8]) { bytes[..Self::SIZE].copy_from_slice(&self.to_ne_bytes()) }
        }
    )*};
}

packed!(i8, u8, i16, u16, i32, u32, i64, u64, i128, u128, f16, bf16, f32, f64);

macro_rules! packed_in_16_bytes {
    ($($type:ty),*) => {$(
        impl Packed for $type {
            const SIZE: usize = 16;
            fn load(bytes: &[u8]) -> Self { Self::from_bits(u128::load(bytes) & (u128::MAX >> (128 - Self::BITS))) }
            fn store(self, bytes: &mut [u8]) { self.to_bits().store(bytes) }
        }
    )*};
}

packed_in_16_bytes!(X87DoubleExtended, Quad);
