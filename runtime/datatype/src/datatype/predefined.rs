//! The predefined datatypes of 64-bit Linux, with Fortran's default kinds.

use std::ffi::c_char;
use std::rc::Rc;

use super::Number::{self, *};
use super::{Argument, Basic, Combiner, Datatype, Operand, Piece, Recipe};
use crate::{Result, error};

const CHAR: Number = if c_char::MIN == 0 { U8 } else { I8 };
const LONG_DOUBLE: Number = if cfg!(target_arch = "x86_64") { F80 } else { F128 };

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TypeClass {
    Integer,
    Real,
    Complex,
}

/// The pairs that have names: the pair, its value and its index.
const PAIRS: [[&str; 3]; 9] = [
    ["MPI_FLOAT_INT", "MPI_FLOAT", "MPI_INT"],
    ["MPI_DOUBLE_INT", "MPI_DOUBLE", "MPI_INT"],
    ["MPI_LONG_INT", "MPI_LONG", "MPI_INT"],
    ["MPI_SHORT_INT", "MPI_SHORT", "MPI_INT"],
    ["MPI_2INT", "MPI_INT", "MPI_INT"],
    ["MPI_LONG_DOUBLE_INT", "MPI_LONG_DOUBLE", "MPI_INT"],
    ["MPI_2INTEGER", "MPI_INTEGER", "MPI_INTEGER"],
    ["MPI_2REAL", "MPI_REAL", "MPI_REAL"],
    ["MPI_2DOUBLE_PRECISION", "MPI_DOUBLE_PRECISION", "MPI_DOUBLE_PRECISION"],
];

fn element(operand: Operand) -> Piece {
    let (number, parts) = match operand {
        Operand::Integer(number) | Operand::Real(number) | Operand::Logical(number) => (number, 1),
        Operand::Complex(number) => (number, 2),
        Operand::Byte | Operand::Pair(..) => (U8, 1),
    };
    Piece::basic(Basic { number, parts, external: number.size() }, Some(operand))
}

fn pair(value: &Piece, index: &Piece) -> Option<Piece> {
    let number = |piece: &Piece| match piece.operand? {
        Operand::Integer(number) | Operand::Real(number) => Some(number),
        _ => None,
    };
    let index_offset = value.plan.size.next_multiple_of(index.alignment) as isize;
    let piece = Piece::join([(0, 1, value), (index_offset, 1, index)].into_iter())?.padded()?;
    Some(Piece { operand: Some(Operand::Pair(number(value)?, number(index)?)), ..piece })
}

fn named(name: &str) -> Option<Piece> {
    use Operand::{Byte, Complex, Integer, Logical, Real};
    if let Some([_, value, index]) = PAIRS.iter().find(|pair| pair[0] == name) {
        return pair(&named(value)?, &named(index)?);
    }
    let narrowed =
        |number, external, operand| Some(Piece::basic(Basic { number, parts: 1, external }, operand));
    Some(element(match name.split_once('_')?.1 {
        "LB" | "UB" => {
            let mut marker = Piece::join(std::iter::empty())?;
            *if name == "MPI_LB" {
                &mut marker.bounds.lower_marker
            } else {
                &mut marker.bounds.upper_marker
            } = Some(0);
            return Some(marker);
        }
        "2COMPLEX" | "2DOUBLE_COMPLEX" => {
            return Piece::join([(0, 2, &named(&name.replace('2', ""))?)].into_iter());
        }
        "LONG" => return narrowed(I64, 4, Some(Integer(I64))),
        "UNSIGNED_LONG" => return narrowed(U64, 4, Some(Integer(U64))),
        "WCHAR" => return narrowed(U32, 2, None),
        "PACKED" => return narrowed(U8, 1, None),
        "BYTE" => Byte,
        "CHAR" | "CHARACTER" => Integer(CHAR),
        "SIGNED_CHAR" | "INT8_T" | "INTEGER1" => Integer(I8),
        "UNSIGNED_CHAR" | "UINT8_T" => Integer(U8),
        "SHORT" | "INT16_T" | "INTEGER2" => Integer(I16),
        "UNSIGNED_SHORT" | "UINT16_T" => Integer(U16),
        "INT" | "INT32_T" | "INTEGER" | "INTEGER4" => Integer(I32),
        "UNSIGNED" | "UINT32_T" => Integer(U32),
        "LONG_LONG_INT" | "INT64_T" | "INTEGER8" | "AINT" | "OFFSET" | "COUNT" => Integer(I64),
        "UNSIGNED_LONG_LONG" | "UINT64_T" => Integer(U64),
        "INTEGER16" => Integer(I128),
        "C_BOOL" | "CXX_BOOL" => Logical(U8),
        "LOGICAL1" => Logical(I8),
        "LOGICAL2" => Logical(I16),
        "LOGICAL" | "LOGICAL4" => Logical(I32),
        "LOGICAL8" => Logical(I64),
        "LOGICAL16" => Logical(I128),
        "C_FLOAT16" | "REAL2" => Real(F16),
        "C_BF16" | "BFLOAT16" => Real(Bf16),
        "FLOAT" | "REAL" | "REAL4" => Real(F32),
        "DOUBLE" | "DOUBLE_PRECISION" | "REAL8" => Real(F64),
        "LONG_DOUBLE" => Real(LONG_DOUBLE),
        "REAL16" => Real(F128),
        "COMPLEX4" => Complex(F16),
        "C_COMPLEX" | "CXX_FLOAT_COMPLEX" | "COMPLEX" | "COMPLEX8" => Complex(F32),
        "C_DOUBLE_COMPLEX" | "CXX_DOUBLE_COMPLEX" | "DOUBLE_COMPLEX" | "COMPLEX16" => Complex(F64),
        "C_LONG_DOUBLE_COMPLEX" | "CXX_LONG_DOUBLE_COMPLEX" => Complex(LONG_DOUBLE),
        "COMPLEX32" => Complex(F128),
        _ => return None,
    }))
}

impl Datatype {
    /// Makes the predefined datatype that has this name in MPI.
    pub fn named(name: &str) -> Option<Rc<Datatype>> {
        let datatype = Datatype::new(named(name), Recipe::new(Combiner::Named, false, vec![], &[])).ok()?;
        datatype.name.replace(name.into());
        Some(datatype)
    }

    /// Returns the name of the pair of these two named types, if it has one.
    pub fn pair_name(value: &str, index: &str) -> Option<&'static str> {
        PAIRS.iter().find(|pair| pair[1..] == [value, index]).map(|pair| pair[0])
    }

    /// Makes the type of Fortran's `selected_int_kind` or `selected_real_kind`.
    pub fn fortran_kind(
        class: TypeClass,
        precision: Option<i32>,
        range: Option<i32>,
    ) -> Result<Rc<Datatype>> {
        let kinds: &[_] = match class {
            TypeClass::Integer => &[(I8, 0, 2), (I16, 0, 4), (I32, 0, 9), (I64, 0, 18), (I128, 0, 38)],
            _ => &[(F32, 6, 37), (F64, 15, 307), (LONG_DOUBLE, 18, 4931), (F128, 33, 4931)],
        };
        let enough =
            |(_, digits, reach): &&(Number, i32, i32)| precision <= Some(*digits) && range <= Some(*reach);
        let (number, ..) = *kinds
            .iter()
            .find(enough)
            .filter(|_| precision.or(range).is_some())
            .ok_or_else(|| error!(Arg, "no Fortran kind has the precision and range asked for"))?;
        let (operand, combiner, given) = match class {
            TypeClass::Integer => (Operand::Integer(number), Combiner::FortranInteger, vec![range]),
            TypeClass::Real => (Operand::Real(number), Combiner::FortranReal, vec![precision, range]),
            TypeClass::Complex => {
                (Operand::Complex(number), Combiner::FortranComplex, vec![precision, range])
            }
        };
        let arguments = given.into_iter().map(Argument::Int).collect();
        Datatype::new(Some(element(operand)), Recipe::new(combiner, false, arguments, &[]))
    }
}
