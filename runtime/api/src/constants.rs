//! Reads each ABI's constants from `abi/constants.txt`.

use crate::Abi;

#[derive(Debug, Clone, Copy)]
pub struct Constant {
    pub name: &'static str,
    pub c_type: &'static str,
    /// The value as C spells it: a number, or the name of a function.
    pub value: &'static str,
    /// What an error class means; empty for other constants.
    pub meaning: &'static str,
}

impl Constant {
    /// Returns the value, unless it is a function's name.
    pub fn number(&self) -> Option<i64> {
        match self.value.strip_prefix("0x") {
            Some(digits) => u32::from_str_radix(digits, 16).ok().map(|bits| i64::from(bits as i32)),
            None => self.value.parse().ok(),
        }
    }

    /// Returns `Comm` for a constant of type `MPI_Comm`, and so on for every handle type.
    pub fn handle_type(&self) -> Option<&'static str> {
        self.c_type.strip_prefix("MPI_").filter(|name| !name.ends_with('*') && *name != "Offset")
    }
}

pub fn constants(abi: Abi) -> Vec<Constant> {
    let rows = include_str!("../abi/constants.txt").lines();
    rows.filter(|row| !row.is_empty() && !row.starts_with('#'))
        .map(|mut row| {
            let [name, c_type, values @ ..] = [(); 5].map(|()| {
                let (word, rest) = row.split_once(' ').unwrap_or((row, ""));
                row = rest.trim_start();
                word
            });
            Constant { name, c_type, value: values[abi as usize], meaning: row }
        })
        .filter(|constant| constant.value != "-")
        .collect()
}

/// An object whose address is one of Open MPI's predefined handles.
#[derive(Debug, Clone, Copy)]
pub struct Object {
    pub symbol: &'static str,
    pub size: &'static str,
    pub handle: Constant,
}

impl Object {
    /// Returns whether this object stands for `handle`.
    pub fn is(&self, handle: &Constant) -> bool {
        (self.handle.c_type, self.handle.value) == (handle.c_type, handle.value)
    }
}

pub fn open_mpi_objects() -> Vec<Object> {
    let constants = constants(Abi::OpenMpi);
    let object = |row: Vec<&'static str>| {
        let handle = *constants.iter().find(|constant| constant.name == row[2]).expect("it is a constant");
        Object { symbol: row[0], size: row[1], handle }
    };
    crate::rows(include_str!("../abi/open_mpi_objects.txt")).map(object).collect()
}
