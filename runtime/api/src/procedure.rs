//! A procedure as the generators see it.

use crate::Abi;
use crate::kinds::{Class, Kind, Passing};

/// Which way a parameter's value travels.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    In,
    Out,
    InOut,
    /// An input that is passed by address and left unchanged.
    Ref,
    /// A handle that the call releases and sets to null.
    Free,
}

/// Where the length of an array or a string comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Length {
    /// Another parameter holds the length.
    Parameter(&'static str),
    Constant(&'static str),
    /// The length follows from the objects involved, such as the communicator's size.
    Implied,
}

#[derive(Debug)]
pub struct Parameter {
    pub name: &'static str,
    pub kind: Kind,
    pub direction: Direction,
    /// The length of an array, or of a string that is returned.
    pub length: Option<Length>,
    /// The parameters that are decoded together with this one, as a buffer's count and type are.
    pub parts: Vec<&'static str>,
    /// Whether it is an output that is sometimes left as it was.
    pub conditional: bool,
    /// Whether only the large-count form has it.
    pub large_only: bool,
    /// Whether it is an input that the C prototype does not mark `const`.
    pub writable: bool,
    /// Whether the body gets it although another parameter names it.
    pub kept: bool,
    /// Whether it is a string that loses its leading blanks too when Fortran passes it.
    pub stripped: bool,
}

/// When a procedure may be called, and what it may touch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// It may be called between initialisation and finalisation.
    Running,
    /// It may also be called before and after.
    Anytime,
    /// It may be called at any time and from any thread, since it uses no MPI object.
    Stateless,
    /// It is a cast between a handle and an integer, in C only.
    Conversion,
}

/// Which of a collective's three forms this is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Blocking,
    /// It has one more parameter, the request.
    Nonblocking,
    /// It has two more parameters, the info and the request.
    Persistent,
}

#[derive(Debug)]
pub struct Procedure {
    /// The name, without `MPI_` and without `_c`.
    pub name: String,
    /// The name of its blocking form.
    pub stem: &'static str,
    pub chapter: &'static str,
    /// The function in the chapter's module that does the work.
    pub body: String,
    pub parameters: Vec<Parameter>,
    /// The kind of value that it returns in place of an error code.
    pub returns: Option<Kind>,
    pub access: Access,
    pub form: Option<Form>,
    /// Whether it is part of `MPI_T`, which is initialised by itself and returns its errors to the caller.
    pub of_tools: bool,
    /// Whether a null pointer declines an output.
    pub outputs_optional: bool,
    /// Whether the body is told that the large-count form was called.
    pub tells_width: bool,
    /// Whether its outputs are stored even when it fails: the body returns them beside a result.
    pub stores_regardless: bool,
    /// Whether its errors go to the handler of `MPI_FILE_NULL`.
    pub fails_as_file: bool,
    /// Whether a fast path in the edge's `shortcuts` is tried first, on the raw arguments.
    pub has_shortcut: bool,
    pub variadic: bool,
    /// Whether MPI 3.0 removed it. Old programs still call it.
    pub removed: bool,
    /// Whether MPI 2.0 replaced it. If so, `mpi_f08` lacks it, and in Fortran its addresses are default integers.
    pub deprecated: bool,
    pub abis: Vec<Abi>,
    /// Whether it is only for other MPIs' binaries. A header that declared it would make build systems count on its
    /// whole family.
    pub undeclared: bool,
    pub c_only: bool,
    /// Whether it is outside the standard, so that its name begins with `MPIX_`.
    pub extension: bool,
}

/// One C function: a procedure in its ordinary or its large-count form.
#[derive(Debug, Clone, Copy)]
pub struct Function<'a> {
    pub procedure: &'a Procedure,
    pub large: bool,
}

impl Procedure {
    /// Returns the C name of its ordinary form.
    pub fn full_name(&self) -> String {
        format!("MPI{}_{}", if self.extension { "X" } else { "" }, self.name)
    }

    pub fn is_in(&self, abi: Abi) -> bool {
        self.abis.contains(&abi)
    }

    /// Returns whether it exchanges messages on its communicator, and so fails if that has been revoked.
    pub fn communicates(&self) -> bool {
        let involves_others = |it: &Parameter| {
            let makes = it.direction == Direction::Out
                && matches!(it.kind.class, Class::Handle("Comm" | "Win" | "File"));
            makes || it.kind.passing == Passing::RankInComm && it.kind.name != "member"
        };
        let is_on_comm = self.subject().is_some_and(|it| it.kind.name == "comm");
        is_on_comm && !self.extension && (self.form.is_some() || self.parameters.iter().any(involves_others))
    }

    pub fn has_large_form(&self) -> bool {
        self.parameters.iter().any(|parameter| parameter.kind.widens())
    }

    pub fn functions(&self) -> impl Iterator<Item = Function<'_>> {
        let widths = [false].into_iter().chain(self.has_large_form().then_some(true));
        widths.map(|large| Function { procedure: self, large })
    }

    /// Returns its C functions in one ABI. Open MPI 5 has no large-count forms.
    pub fn functions_in(&self, abi: Abi) -> impl Iterator<Item = Function<'_>> {
        self.functions().filter(move |function| self.is_in(abi) && !(function.large && abi == Abi::OpenMpi))
    }

    /// Returns the object on whose error handler a failure is raised.
    pub fn subject(&self) -> Option<&Parameter> {
        self.parameters.iter().find(|parameter| {
            matches!(parameter.kind.class, Class::Handle("Comm" | "File" | "Session" | "Win"))
                && parameter.direction != Direction::Out
        })
    }
}

impl<'a> Function<'a> {
    pub fn name(&self) -> String {
        format!("{}{}", self.procedure.full_name(), if self.large { "_c" } else { "" })
    }

    pub fn parameters(self) -> impl Iterator<Item = &'a Parameter> {
        self.procedure.parameters.iter().filter(move |parameter| self.large || !parameter.large_only)
    }
}
