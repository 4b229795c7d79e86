//! Converts strings. Fortran's have a length and are padded with blanks; C's end with a zero.

use std::ffi::{c_char, c_int};
use std::slice;

/// Makes a C string of a Fortran one, without its padding.
pub unsafe fn input(text: *const c_char, length: usize, strip_leading: bool) -> Vec<c_char> {
    // SAFETY: the compiler passed the string's length.
    let text = if length == 0 { &[] } else { unsafe { slice::from_raw_parts(text, length) } };
    let is_kept = |character: &c_char| *character != BLANK;
    let end = text.iter().rposition(is_kept).map_or(0, |last| last + 1);
    let start = if strip_leading { text.iter().position(is_kept).unwrap_or(0) } else { 0 };
    [&text[start..end], &[0]].concat()
}

const BLANK: c_char = b' ' as c_char;

/// A string that C may write, on its way to a Fortran variable.
pub struct Output {
    variable: *mut c_char,
    length: usize,
    /// The buffer that C gets. It holds no zero until C writes it.
    text: Vec<c_char>,
    /// The room that C is told of, terminator included; then the room that C says it needs.
    size: c_int,
}

impl Output {
    pub fn new(variable: *mut c_char, length: usize, size: c_int) -> Self {
        Output { variable, length, text: vec![BLANK; size.max(1) as usize], size }
    }

    /// Makes room for at most `limit` characters. A limit of zero asks only for the length, and a negative one is an
    /// error.
    pub fn limited(variable: *mut c_char, length: usize, limit: c_int) -> Self {
        let characters = limit.min(c_int::try_from(length).unwrap_or(c_int::MAX - 1));
        Output::new(variable, length, if limit > 0 { characters.saturating_add(1) } else { limit })
    }

    pub fn text(&mut self) -> *mut c_char {
        self.text.as_mut_ptr()
    }

    /// Returns the limit for a C function that leaves the terminator out of it.
    pub fn limit(&self) -> c_int {
        self.size - c_int::from(self.size > 0)
    }

    pub fn size(&mut self) -> *mut c_int {
        &raw mut self.size
    }

    /// Copies the string to the variable, and returns whether C wrote one. If it did not, the variable keeps its value.
    pub unsafe fn finish(&self) -> bool {
        let Some(end) = self.text.iter().position(|character| *character == 0) else { return false };
        for at in 0..self.length {
            // SAFETY: the compiler passed the variable's length.
            unsafe { *self.variable.add(at) = self.text[..end].get(at).copied().unwrap_or(BLANK) };
        }
        true
    }

    /// As [`Self::finish`], and also stores the length of the whole string, where C gave it.
    pub unsafe fn finish_with_length(&self, length: *mut c_int) {
        // SAFETY: both are the caller's variables.
        unsafe {
            if self.finish() || (*length == 0 && self.size > 0) {
                *length = self.size - 1;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passed(text: &str, strip_leading: bool) -> String {
        // SAFETY: the length is the string's.
        let text = unsafe { input(text.as_ptr().cast(), text.len(), strip_leading) };
        text.into_iter().map(|character| char::from(character as u8)).collect()
    }

    #[test]
    fn inputs_lose_their_padding() {
        assert_eq!(passed("  a b  ", false), "  a b\0");
        assert_eq!(passed("  a b  ", true), "a b\0");
        assert_eq!(passed("   ", true), "\0");
        assert_eq!(passed("", false), "\0");
    }
}
