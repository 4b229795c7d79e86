//! Lists of numbers as messages.

use crate::Span;
use crate::datatype::Datatype;
use crate::op::{Builtin, Function, Op, Reducer};

pub fn span_of(words: &[u64]) -> Span {
    Span::from_bytes(&words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>())
}

pub fn words_of(span: &Span) -> Vec<u64> {
    span.to_vec().as_chunks().0.iter().copied().map(u64::from_le_bytes).collect()
}

/// `builtin` must be defined for unsigned integers.
pub fn reducer_of_words(builtin: Builtin) -> Reducer {
    let word = Datatype::named("MPI_UINT64_T").expect("it is predefined");
    Reducer::new(&Op::new(Function::Builtin(builtin)), &word).expect("the operation suits words")
}
