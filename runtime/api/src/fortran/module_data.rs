//! The data of MPICH's and Open MPI's modules, as gfortran lays it out. It is written in assembly, so that a variant
//! has it whatever its own Fortran compiler is.

use super::Family;
use super::constants::{handle_types, numbers, status_size};

pub struct DerivedType {
    /// The module whose object holds its table.
    holder: &'static str,
    /// The module that defines it.
    module: &'static str,
    /// Its name, with a capital, as gfortran writes it.
    name: String,
    pub size: usize,
}

const INTEGER: usize = 4;
const POINTER: usize = 8;
const ISO_C_BINDING: &str = "__iso_c_binding";

pub fn derived_types(family: Family) -> Vec<DerivedType> {
    let status = status_size(family) * INTEGER;
    let handles = handle_types(family).into_iter().map(|it| (format!("Mpi_{}", it.to_lowercase()), INTEGER));
    let mut types: Vec<_> = handles.chain([("Mpi_status".into(), status)]).collect();
    let own = |module, name: &str, size| DerivedType { holder: module, module, name: name.into(), size };
    let (modules, pointers_holder, mut others) = match family {
        Family::Mpich => {
            types.push(("Mpix_stream".into(), INTEGER));
            let module = "mpi_c_interface_types";
            (["mpi_f08_types", "mpi_constants"], module, vec![own(module, "C_status", status)])
        }
        Family::OpenMpi => (["mpi_f08_types", "mpi_types"], "mpi_f08_types", vec![]),
    };
    others.extend(
        ["C_ptr", "C_funptr"]
            .map(|name| DerivedType { holder: pointers_holder, ..own(ISO_C_BINDING, name, POINTER) }),
    );
    let in_module = |module| types.iter().map(move |(name, size)| own(module, name, *size));
    modules.into_iter().flat_map(in_module).chain(others).collect()
}

impl DerivedType {
    fn symbol(&self, part: &str) -> String {
        format!("__{}_MOD___{part}_{}_{}", self.holder, self.module, self.name)
    }

    /// Returns the number by which `SELECT TYPE` may know it.
    fn hash(&self) -> u32 {
        const MULTIPLIER: u32 = 65599;
        let name = format!("{}_{}", self.module, self.name);
        let hash =
            name.bytes().fold(0, |hash: u32, byte| hash.wrapping_mul(MULTIPLIER).wrapping_add(byte.into()));
        if self.module == ISO_C_BINDING { 0 } else { hash % 100_000_000 }
    }
}

pub fn copy_procedure(of: &DerivedType) -> String {
    of.symbol("copy")
}

/// Defines a data symbol. It is weak, since a variant's own `mpi_constants` has the same tables if gfortran compiled
/// it.
fn object(section: &str, name: &str, size: usize, contents: &str) -> String {
    let alignment = size.next_power_of_two().min(POINTER);
    format!(
        ".pushsection {section}\n.balign {alignment}\n.weak {name}\n.type {name}, %object\n.size {name}, {size}\n\
         {name}: {contents}\n.popsection\n"
    )
}

/// Generates each handle constant, which a program passes by its address, and the tables of each derived type.
pub fn module_data(family: Family) -> String {
    let module = match family {
        Family::Mpich => "mpi_f08_compile_constants",
        Family::OpenMpi => "mpi_f08_types",
    };
    let mut text = String::new();
    for constant in numbers(family) {
        if let (Some(_), Some(value)) = (constant.handle_type(), constant.number()) {
            let name = constant.name.to_lowercase();
            // Before release 4.1, Open MPI's constants were variables with C's linkage.
            let variable =
                (family == Family::OpenMpi).then(|| format!("ompi_f08_{}", name.trim_end_matches("_t")));
            for symbol in variable.into_iter().chain([format!("__{module}_MOD_{name}")]) {
                text += &object(".rodata", &symbol, INTEGER, &format!(".long {value}"));
            }
        }
    }
    for it in derived_types(family) {
        let initial = it.symbol("def_init");
        let size = it.size;
        text += &object(".rodata", &initial, size, &format!(".zero {size}"));
        // The hash, the size, the parent type, the initial value, and the procedures to copy, finalise and deallocate.
        let table = format!(".quad {}, {size}, 0, {initial}, {}, 0, 0", it.hash(), copy_procedure(&it));
        text += &object(".data", &it.symbol("vtab"), 7 * POINTER, &table);
    }
    format!("std::arch::global_asm!({text:?});\n")
}
