//! Other MPIs' extensions that have no body here: other names for a procedure, and those that Weft lacks.
//! Their binaries bind these, so they are exported, but no header declares them.

use crate::Abi;

/// What a call of an extension does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Meaning {
    /// It runs the C function of this name.
    Alias(&'static str),
    /// It fails. The error goes to the handler of the communicator at this position among its parameters, if any.
    Absent { comm: Option<usize> },
}

/// One row of `abi/extensions.txt`.
#[derive(Debug, Clone)]
pub struct Extension {
    pub name: &'static str,
    pub abis: Vec<Abi>,
    pub meaning: Meaning,
}

pub fn extensions() -> Vec<Extension> {
    let extension = |row: Vec<&'static str>| {
        let meaning = match row[2] {
            "absent" => Meaning::Absent { comm: row.get(3).map(|at| at.parse().expect("it is a position")) },
            name => Meaning::Alias(name),
        };
        Extension { name: row[0], abis: Abi::listed(row[1]), meaning }
    };
    crate::rows(include_str!("../abi/extensions.txt")).map(extension).collect()
}

pub fn extensions_of(abi: Abi) -> impl Iterator<Item = Extension> {
    extensions().into_iter().filter(move |extension| extension.abis.contains(&abi))
}
