//! Generates Fortran's three interfaces (`mpif.h`, `use mpi` and `use mpi_f08`) and the library entry points behind
//! them.
//!
//! No procedure is `BIND(C)`, as the standard asks, so a profiler written in Fortran can replace any of them.

mod abilities;
mod absent;
mod arguments;
mod builtin;
mod constants;
mod entry_points;
mod fortran_only;
mod header;
mod interfaces;
mod module_data;
mod open_mpi_header;
mod sources;
mod symbols;

pub use abilities::{Abilities, Descriptors, Unchecked};
pub(crate) use absent::is_absent;
pub use constants::constants_module;
pub use entry_points::{c_declarations, entry_points};
pub use header::{header, implicit_header};
pub use open_mpi_header::open_mpi_header;
pub use sources::{f08_module, mpi_module, shared_module};
pub use symbols::exports;

use crate::Abi;
use crate::kinds::{Class, Width};
use crate::procedure::{Direction, Function, Parameter, Procedure};

/// The ABIs that have a Fortran library. Weft's own header and modules belong to MPICH's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Family {
    Mpich,
    OpenMpi,
}

impl Family {
    fn abi(self) -> Abi {
        match self {
            Family::Mpich => Abi::Mpich,
            Family::OpenMpi => Abi::OpenMpi,
        }
    }
}

/// The interface that a routine belongs to, and how that passes buffers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Style {
    /// `mpif.h` and `use mpi`: handles are integers and buffers are addresses.
    Classic,
    /// `use mpi`, where the library can read the compiler's descriptors: as `Classic`, but buffers come with one.
    Described,
    /// `use mpi_f08`: handles have types and buffers come with descriptors.
    F08,
    /// `use mpi_f08`, where the library cannot read the compiler's descriptors: buffers are addresses.
    F08Addresses,
}

impl Style {
    fn is_f08(self) -> bool {
        matches!(self, Style::F08 | Style::F08Addresses)
    }
}

/// One specific Fortran procedure.
#[derive(Debug, Clone, Copy)]
struct Routine<'a> {
    function: Function<'a>,
    style: Style,
    /// Whether it is the overload that returns an address as a `C_PTR`.
    c_pointer: bool,
}

/// Returns the specific routines that a procedure has in one style.
fn routines(procedure: &Procedure, style: Style) -> Vec<Routine<'_>> {
    let plain = Routine { function: Function { procedure, large: false }, style, c_pointer: false };
    let overload = match style {
        _ if procedure.c_only => return vec![],
        _ if style.is_f08() && procedure.deprecated => return vec![],
        Style::F08Addresses if !plain.has_buffer() => return vec![],
        Style::Described => return plain.has_buffer().then_some(plain).into_iter().collect(),
        Style::Classic => {
            let returns_address = plain.parameters().any(|parameter| parameter.kind.name == "pointer");
            returns_address.then_some(Routine { c_pointer: true, ..plain })
        }
        // Addresses and large counts are the same kind, so widening only those makes nothing new.
        Style::F08 | Style::F08Addresses => {
            let differs = plain.widens_an_integer() || plain.has_counting_callback();
            differs.then_some(Routine { function: Function { procedure, large: true }, ..plain })
        }
    };
    [plain].into_iter().chain(overload).collect()
}

impl<'a> Routine<'a> {
    /// Returns the name that programs call.
    fn generic_name(&self) -> String {
        match self.widens_an_integer() {
            true => self.function.procedure.full_name(),
            // Fortran cannot tell two subroutine arguments apart, so such a large form keeps its `_c`.
            false => self.function.name(),
        }
    }

    /// Returns the name that the linker sees, before the compiler's spelling.
    fn specific_name(&self) -> String {
        self.function.name() + self.suffix()
    }

    fn suffix(&self) -> &'static str {
        match self.style {
            Style::Classic if self.c_pointer => "_cptr",
            Style::Classic => "",
            Style::Described => "_fts",
            Style::F08 if self.has_buffer() => "_f08ts",
            Style::F08 | Style::F08Addresses => "_f08",
        }
    }

    fn parameters(&self) -> impl Iterator<Item = &'a Parameter> + use<'a> {
        self.function.parameters().filter(|parameter| !matches!(parameter.kind.class, Class::CommandLine(_)))
    }

    fn has_buffer(&self) -> bool {
        self.parameters().any(|parameter| parameter.kind.class == Class::Buffer)
    }

    fn has_ierror(&self) -> bool {
        let procedure = self.function.procedure;
        // Of a vendor's C function, MPICH makes a subroutine that returns the result there.
        (procedure.returns.is_none() || procedure.c_only) && !procedure.variadic
    }

    /// Returns the request that it starts, through which its buffers outlive the call.
    fn request(&self) -> Option<&'a Parameter> {
        self.parameters().find(|p| p.kind.class == Class::Handle("Request") && p.direction == Direction::Out)
    }

    /// Returns whether the buffer may be used after the call returns.
    fn keeps(&self, buffer: &Parameter) -> bool {
        self.request().is_some()
            || self.function.procedure.subject().is_some_and(|it| it.kind.class == Class::Handle("Win"))
            || matches!(buffer.kind.name, "buffer" | "attached" | "exposed")
    }

    /// Returns whether the variable may be read or written through its address after the call. Unless the dummy is a
    /// `TARGET`, gfortran assumes that it is not, and keeps its value in a register across `MPI_Wait`.
    fn keeps_address(&self, parameter: &Parameter) -> bool {
        match parameter.kind.class {
            Class::Buffer => self.keeps(parameter),
            _ => parameter.kind.name == "extra_state" && self.request().is_some(),
        }
    }

    /// Returns whether Fortran passes a default integer where C has a whole word.
    fn narrows(&self, parameter: &Parameter) -> bool {
        self.function.procedure.deprecated
            && matches!(parameter.kind.class, Class::Integer(Width::Aint, _) | Class::Opaque)
    }

    fn widens_an_integer(&self) -> bool {
        self.parameters().any(|p| p.kind.widens() && matches!(p.kind.class, Class::Integer(Width::Int, _)))
    }

    fn has_counting_callback(&self) -> bool {
        self.parameters().any(|parameter| matches!(parameter.kind.class, Class::CountingCallback(_)))
    }
}
