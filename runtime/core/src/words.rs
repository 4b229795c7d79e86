//! Lists of numbers as messages.

use crate::Span;

pub fn span_of(words: &[u64]) -> Span {
    Span::from_bytes(&words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>())
}

pub fn words_of(span: &Span) -> Vec<u64> {
    span.to_vec().as_chunks().0.iter().copied().map(u64::from_le_bytes).collect()
}
