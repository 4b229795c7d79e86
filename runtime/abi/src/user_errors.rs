//! The error classes and codes that the program has added.

use std::collections::BTreeMap;
use std::ffi::c_int;

use weft_core::{Result, ensure, error};

use crate::constants::MPI_ERR_LASTCODE;

/// An added class or code. A class is its own class.
pub struct UserError {
    pub class: c_int,
    pub string: Option<Vec<u8>>,
    /// The number of added codes that have this one as their class.
    codes: usize,
}

/// The added classes and codes, by number.
pub struct UserErrors(BTreeMap<c_int, UserError>);

impl UserErrors {
    pub const NONE: UserErrors = UserErrors(BTreeMap::new());

    /// Returns the value of `MPI_LASTUSEDCODE`.
    pub fn last_code(&self) -> c_int {
        self.0.last_key_value().map_or(MPI_ERR_LASTCODE, |(code, _)| *code)
    }

    pub fn entry(&mut self, code: c_int) -> Result<&mut UserError> {
        self.0
            .get_mut(&code)
            .ok_or_else(|| error!(Arg, "{code} is not an error class or code that the program added"))
    }

    /// Adds a code of `class`, or else a class, and returns its number.
    pub fn add(&mut self, class: Option<c_int>) -> c_int {
        if let Some(added_class) = class.and_then(|class| self.0.get_mut(&class)) {
            added_class.codes += 1;
        }
        let code = self.last_code() + 1;
        self.0.insert(code, UserError { class: class.unwrap_or(code), string: None, codes: 0 });
        code
    }

    /// Removes a class or a code, which must have no string and no codes left.
    pub fn remove(&mut self, code: c_int, is_class: bool) -> Result<()> {
        let entry = self.entry(code)?;
        let class = entry.class;
        ensure!(
            (class == code) == is_class,
            Arg,
            "{code} is {}",
            if is_class { "a code, not a class" } else { "a class, not a code" }
        );
        ensure!(entry.string.is_none(), Arg, "{code} still has a string; remove that first");
        ensure!(entry.codes == 0, Arg, "class {code} still has codes");
        self.0.remove(&code);
        if let Some(added_class) = self.0.get_mut(&class) {
            added_class.codes -= 1;
        }
        Ok(())
    }
}
