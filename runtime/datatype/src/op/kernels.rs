//! The loop for each predefined operation on each kind of operand.

use std::ops::{BitAnd, BitOr, BitXor};

use half::{bf16, f16};
use rustc_apfloat::ieee::{Quad, X87DoubleExtended};

use super::Builtin;
use super::numbers::{Arithmetic, Packed};
use crate::datatype::{Number, Operand};
use crate::memory::with_widest_vectors;

/// A reduction loop. It takes the left operand, the right one, and the place of the result. With `None`, the right
/// operand is in that place.
pub type Kernel = fn(&[u8], Option<&[u8]>, &mut [u8]);

#[inline(always)]
fn each<T: Packed>(left: &[u8], right: Option<&[u8]>, out: &mut [u8], combine: impl Fn(T, T) -> T) {
    right.inspect(|right| out.copy_from_slice(right));
    for (left, right) in left.chunks_exact(T::SIZE).zip(out.chunks_exact_mut(T::SIZE)) {
        combine(T::load(left), T::load(right)).store(right);
    }
}

#[inline(always)]
fn each_in_vectors<T: Packed>(
    left: &[u8],
    right: Option<&[u8]>,
    out: &mut [u8],
    combine: impl Fn(T, T) -> T,
) {
    with_widest_vectors(
        #[inline(always)]
        || {
            let Some(right) = right else { return each(left, None, out, combine) };
            let operands = left.chunks_exact(T::SIZE).zip(right.chunks_exact(T::SIZE));
            for ((left, right), out) in operands.zip(out.chunks_exact_mut(T::SIZE)) {
                combine(T::load(left), T::load(right)).store(out);
            }
        },
    );
}

fn logical<T: Arithmetic>(op: Builtin) -> Option<Kernel> {
    Some(match op {
        Builtin::LogicalAnd => {
            |l, r, out| each(l, r, out, |a: T, b| T::from_truth(a.is_true() & b.is_true()))
        }
        Builtin::LogicalOr => |l, r, out| each(l, r, out, |a: T, b| T::from_truth(a.is_true() | b.is_true())),
        Builtin::LogicalXor => {
            |l, r, out| each(l, r, out, |a: T, b| T::from_truth(a.is_true() ^ b.is_true()))
        }
        _ => return None,
    })
}

/// Fortran's compilers write true as 1 or as -1, and agree only on the lowest bit. A true result is made of the
/// true operands, so it has the form of the compiler that called.
fn fortran_logical<T>(op: Builtin) -> Option<Kernel>
where
    T: Packed + From<i8> + PartialEq + BitAnd<Output = T> + BitOr<Output = T> + BitXor<Output = T>,
{
    #[inline(always)]
    fn or_zero<T: Copy + From<i8> + PartialEq + BitAnd<Output = T>>(logical: T, value: T) -> T {
        if logical & T::from(1) == T::from(1) { value } else { T::from(0) }
    }
    Some(match op {
        Builtin::LogicalAnd => |l, r, out| each(l, r, out, |a: T, b| or_zero(a & b, a & b)),
        Builtin::LogicalOr => |l, r, out| each(l, r, out, |a: T, b| or_zero(a, a) | or_zero(b, b)),
        Builtin::LogicalXor => {
            |l, r, out| each(l, r, out, |a: T, b| or_zero(a ^ b, or_zero(a, a) | or_zero(b, b)))
        }
        _ => return None,
    })
}

fn real<T: Arithmetic>(op: Builtin) -> Option<Kernel> {
    Some(match op {
        Builtin::Sum => |l, r, out| each_in_vectors(l, r, out, T::plus),
        Builtin::Product => |l, r, out| each_in_vectors(l, r, out, T::times),
        Builtin::Max => |l, r, out| each_in_vectors(l, r, out, |a: T, b| if a > b { a } else { b }),
        Builtin::Min => |l, r, out| each_in_vectors(l, r, out, |a: T, b| if a < b { a } else { b }),
        _ => return logical::<T>(op),
    })
}

/// Finds the kernels that are alike for integers of every width.
fn bitwise(op: Builtin) -> Option<Kernel> {
    Some(match op {
        Builtin::BitAnd => |l, r, out| each_in_vectors(l, r, out, |a: u8, b| a & b),
        Builtin::BitOr => |l, r, out| each_in_vectors(l, r, out, |a: u8, b| a | b),
        Builtin::BitXor => |l, r, out| each_in_vectors(l, r, out, |a: u8, b| a ^ b),
        _ => return None,
    })
}

fn complex<T: Arithmetic>(op: Builtin) -> Option<Kernel> {
    match op {
        Builtin::Sum => real::<T>(op),
        Builtin::Product => Some(|l, r, out| {
            each(l, r, out, |(a, b): (T, T), (c, d)| {
                (a.times(c).minus(b.times(d)), a.times(d).plus(b.times(c)))
            });
        }),
        _ => None,
    }
}

/// Of equal values, the one with the lower index wins.
fn located<T: Arithmetic, I: Arithmetic>(op: Builtin) -> Option<Kernel> {
    Some(match op {
        Builtin::MaxLocation => |l, r, out| {
            each(l, r, out, |a: (T, I), b| if a.0 > b.0 || (a.0 == b.0 && a.1 < b.1) { a } else { b })
        },
        Builtin::MinLocation => |l, r, out| {
            each(l, r, out, |a: (T, I), b| if a.0 < b.0 || (a.0 == b.0 && a.1 < b.1) { a } else { b })
        },
        _ => return None,
    })
}

fn located_by_int<T: Arithmetic>(op: Builtin) -> Option<Kernel> {
    located::<T, i32>(op)
}

macro_rules! for_number {
    ($number:expr, $family:ident($op:expr)) => {
        match $number {
            Number::I8 => $family::<i8>($op),
            Number::U8 => $family::<u8>($op),
            Number::I16 => $family::<i16>($op),
            Number::U16 => $family::<u16>($op),
            Number::I32 => $family::<i32>($op),
            Number::U32 => $family::<u32>($op),
            Number::I64 => $family::<i64>($op),
            Number::U64 => $family::<u64>($op),
            Number::I128 => $family::<i128>($op),
            float => for_float!(float, $family($op)),
        }
    };
}

macro_rules! for_float {
    ($number:expr, $family:ident($op:expr)) => {
        match $number {
            Number::F16 => $family::<f16>($op),
            Number::Bf16 => $family::<bf16>($op),
            Number::F32 => $family::<f32>($op),
            Number::F64 => $family::<f64>($op),
            Number::F80 => $family::<X87DoubleExtended>($op),
            Number::F128 => $family::<Quad>($op),
            _ => None,
        }
    };
}

pub fn find(op: Builtin, operand: Operand) -> Option<Kernel> {
    match operand {
        Operand::Integer(number) => for_number!(number, real(op)).or_else(|| bitwise(op)),
        Operand::Real(number) => for_float!(number, real(op)),
        Operand::Complex(number) => for_float!(number, complex(op)),
        Operand::Logical(Number::I8) => fortran_logical::<i8>(op),
        Operand::Logical(Number::I16) => fortran_logical::<i16>(op),
        Operand::Logical(Number::I32) => fortran_logical::<i32>(op),
        Operand::Logical(Number::I64) => fortran_logical::<i64>(op),
        Operand::Logical(Number::I128) => fortran_logical::<i128>(op),
        Operand::Logical(number) => for_number!(number, logical(op)),
        Operand::Byte => bitwise(op),
        Operand::Pair(number, Number::I32) => for_number!(number, located_by_int(op)),
        Operand::Pair(Number::F32, Number::F32) => located::<f32, f32>(op),
        Operand::Pair(Number::F64, Number::F64) => located::<f64, f64>(op),
        Operand::Pair(..) => None,
    }
}
