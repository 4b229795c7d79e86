//! The features of a Fortran compiler that the modules may use. The toolchain finds them out by trying.

/// The features of one compiler. The default is a compiler of Fortran 2003 with no extension.
#[derive(Debug, Clone, Copy, Default)]
pub struct Abilities {
    pub unchecked: Option<Unchecked>,
    /// Present if the compiler has `TYPE(*), DIMENSION(..)`, and passes it in a layout that the library reads.
    pub descriptors: Option<Descriptors>,
    /// Whether a `BIND(C)` procedure gets the standard's descriptor, which begins alike in every compiler.
    pub c_descriptors: bool,
}

/// How a compiler passes array descriptors.
#[derive(Debug, Clone, Copy)]
pub struct Descriptors {
    /// The major version of gfortran, or zero for another compiler.
    pub gfortran_release: u32,
    /// Whether every section is passed in place, and never as a temporary that ends with the call.
    pub every_section: bool,
}

/// A directive by which an argument may have any type and rank, and is passed by address.
#[derive(Debug, Clone, Copy)]
pub struct Unchecked(&'static str);

impl Unchecked {
    /// Every known directive. A compiler reads those of the others as comments.
    pub const ALL: [Unchecked; 4] = [
        Unchecked("!GCC$ ATTRIBUTES NO_ARG_CHECK ::"),
        Unchecked("!DIR$ IGNORE_TKR"),
        Unchecked("!DEC$ ATTRIBUTES NO_ARG_CHECK ::"),
        Unchecked("!IBM* IGNORE_TKR"),
    ];

    /// Declares such an argument, in two whole lines. `attributes` is empty or begins with a comma. Not every compiler
    /// has `TYPE(*)`, and the directive makes any type do.
    pub fn declare(self, name: &str, attributes: &str) -> String {
        format!("{} {name}\n    integer, dimension(*){attributes} :: {name}\n", self.0)
    }
}
