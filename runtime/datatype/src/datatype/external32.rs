//! The portable representation: big-endian, with fixed sizes and IEEE floats.

use rustc_apfloat::ieee::{Quad, X87DoubleExtended};
use rustc_apfloat::{Float, FloatConvert};

use super::piece::{Content, Signature};
use super::{Basic, Datatype, Number};

pub fn size(datatype: &Datatype) -> usize {
    datatype.piece.signature.external_size
}

/// Converts `count` of `datatype` from their packed bytes.
pub fn encode(datatype: &Datatype, count: usize, packed: &[u8]) -> Vec<u8> {
    let (mut rest, mut external) = (packed, Vec::with_capacity(size(datatype) * count));
    each_number(&datatype.piece.signature, count, &mut |basic| {
        let native = rest.split_off(..basic.number.size()).unwrap_or_default();
        let mut bits = native.iter().rev().fold(0, |bits, byte| bits << 8 | u128::from(*byte));
        if basic.number == Number::F80 {
            let quad: Quad = X87DoubleExtended::from_bits(bits & ((1 << 80) - 1)).convert(&mut false).value;
            bits = quad.to_bits();
        }
        external.extend(&bits.to_be_bytes()[16 - basic.external..]);
    });
    external
}

/// Does the reverse of [`encode`].
pub fn decode(datatype: &Datatype, count: usize, external: &[u8]) -> Vec<u8> {
    let (mut rest, mut packed) = (external, Vec::with_capacity(datatype.size() * count));
    each_number(&datatype.piece.signature, count, &mut |basic| {
        let bytes = rest.split_off(..basic.external).unwrap_or_default();
        let is_negative = basic.number == Number::I64 && bytes.first().is_some_and(|top| *top >= 0x80);
        let sign = if is_negative { u128::MAX } else { 0 };
        let mut bits = bytes.iter().fold(sign, |bits, byte| bits << 8 | u128::from(*byte));
        if basic.number == Number::F80 {
            let extended: X87DoubleExtended = Quad::from_bits(bits).convert(&mut false).value;
            bits = extended.to_bits();
        }
        packed.extend(&bits.to_le_bytes()[..basic.number.size()]);
    });
    packed
}

fn each_number(signature: &Signature, count: usize, visit: &mut dyn FnMut(Basic)) {
    match &signature.content {
        Content::Basic(basic) => (0..count * basic.parts).for_each(|_| visit(*basic)),
        Content::Parts(parts) => {
            for (repeats, part) in (0..count).flat_map(|_| parts) {
                each_number(part, *repeats, visit);
            }
        }
    }
}
