//! A procedure as the generators see it.

use crate::Abi;
use crate::kinds::{Class, Kind, Passing};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    In,
    Out,
    InOut,
    /// Passed by address and left unchanged.
    Ref,
    /// A handle that the call releases and sets to null.
    Free,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Length {
    /// Another parameter holds it.
    Parameter(&'static str),
    Constant(&'static str),
    /// It follows from the objects involved, such as the communicator's size.
    Implied,
}

#[derive(Debug)]
pub struct Parameter {
    pub name: &'static str,
    pub kind: Kind,
    pub direction: Direction,
    /// Present for arrays and for strings that are returned.
    pub length: Option<Length>,
    /// The parameters that are decoded together with this one, as a buffer's count and type are.
    pub parts: Vec<&'static str>,
    /// An output that is sometimes left as it was.
    pub conditional: bool,
    /// Only the large-count form has it.
    pub large_only: bool,
    /// An input that the C prototype does not mark `const`.
    pub writable: bool,
    /// The body gets it although another parameter names it.
    pub kept: bool,
    /// A string that loses its leading blanks too when Fortran passes it.
    pub stripped: bool,
}

/// When a procedure may be called, and what it may touch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Between initialisation and finalisation.
    Running,
    /// Also before and after.
    Anytime,
    /// At any time and from any thread, since it uses no MPI object.
    Stateless,
    /// A cast between a handle and an integer, in C only.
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
    /// Without `MPI_` and without `_c`.
    pub name: String,
    /// The name of its blocking form.
    pub stem: &'static str,
    pub chapter: &'static str,
    /// The function in the chapter's module that does the work.
    pub body: String,
    pub parameters: Vec<Parameter>,
    /// What it returns in place of an error code.
    pub returns: Option<Kind>,
    pub access: Access,
    pub form: Option<Form>,
    /// Part of `MPI_T`, which is initialised by itself and returns its errors to the caller.
    pub of_tools: bool,
    /// A null pointer declines an output.
    pub outputs_optional: bool,
    /// The body is told whether the large-count form was called.
    pub tells_width: bool,
    /// Its outputs are stored even when it fails: the body returns them beside a result.
    pub stores_regardless: bool,
    /// Its errors go to the handler of `MPI_FILE_NULL`.
    pub fails_as_file: bool,
    /// A function of the edge's `shortcuts` is offered its raw arguments first.
    pub has_shortcut: bool,
    pub variadic: bool,
    /// MPI 3.0 removed it; old programs still call it.
    pub removed: bool,
    /// MPI 2.0 replaced it, so `mpi_f08` lacks it, and in Fortran its addresses are default integers.
    pub deprecated: bool,
    pub abis: Vec<Abi>,
    /// It is for other MPIs' binaries. A header that declared it would make build systems count on its whole family.
    pub undeclared: bool,
    pub c_only: bool,
    /// It is not in the standard, so its name begins with `MPIX_`.
    pub extension: bool,
}

/// One C function: a procedure in its ordinary or its large-count form.
#[derive(Debug, Clone, Copy)]
pub struct Function<'a> {
    pub procedure: &'a Procedure,
    pub large: bool,
}

impl Procedure {
    /// Of its ordinary form.
    pub fn full_name(&self) -> String {
        format!("MPI{}_{}", if self.extension { "X" } else { "" }, self.name)
    }

    pub fn is_in(&self, abi: Abi) -> bool {
        self.abis.contains(&abi)
    }

    /// Whether it exchanges messages on its communicator, and so fails if that has been revoked.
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

    /// Open MPI 5 has no large-count forms.
    pub fn functions_in(&self, abi: Abi) -> impl Iterator<Item = Function<'_>> {
        self.functions().filter(move |function| self.is_in(abi) && !(function.large && abi == Abi::OpenMpi))
    }

    /// The object on whose error handler a failure is raised.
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
