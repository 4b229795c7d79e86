//! Generates the symbols that an ABI exports beside its procedures, as far as the tables describe them.

use crate::Abi;
use crate::constants::{Object, constants, open_mpi_objects};
use crate::extensions::{Extension, Meaning, extensions_of};

pub fn other_symbols(abi: Abi) -> String {
    let mut text: String = extensions_of(abi).map(extension).collect();
    let callbacks = constants(abi).into_iter().filter(|constant| constant.number().is_none());
    let callbacks: std::collections::BTreeSet<_> = callbacks.map(|constant| constant.value).collect();
    for symbol in callbacks {
        let body = match symbol {
            _ if symbol.contains("NULL_DELETE") => "forget_attribute",
            _ if symbol.contains("NULL_COPY") => "omit_attribute",
            _ => "copy_attribute",
        };
        text += &alias(symbol, body);
    }
    text
}

/// Generates a second name for a function. It is weak, so that a profiler can define the name, even in a static link.
pub(super) fn alias(name: &str, function: &str) -> String {
    format!("std::arch::global_asm!(\".weak {name}\", \".set {name}, {{0}}\", sym {function});\n")
}

fn extension(Extension { name, meaning, .. }: Extension) -> String {
    let comm = match meaning {
        Meaning::Alias(of) => {
            return alias(name, &format!("P{of}")) + &alias(&format!("P{name}"), &format!("P{of}"));
        }
        Meaning::Absent { comm } => comm,
    };
    // Only the parameters up to the communicator are declared. Each is a word, and the caller removes them all.
    let parameters = comm.map_or(String::new(), |position| "_: usize, ".repeat(position) + "comm: Handle");
    let subject = comm.map_or("Subject::None", |_| "Subject::Comm(Kind::Comm.inward(comm as isize))");
    format!(
        "#[unsafe(no_mangle)]\npub extern \"C\" fn P{name}({parameters}) -> c_int {{ absent({name:?}, {subject}) }}\n{}",
        alias(name, &format!("P{name}"))
    )
}

/// Generates Open MPI's predefined objects, the list in which an address is looked up, and the map from a handle to its
/// address.
pub fn predefined_objects() -> String {
    let (mut statics, mut list, mut arms) = (String::new(), String::new(), String::new());
    let objects = open_mpi_objects();
    for (position, Object { symbol, size, handle }) in objects.iter().enumerate() {
        let kind = handle.handle_type().expect("it is a handle");
        let name = handle.name;
        statics += &format!(
            "#[unsafe(no_mangle)]\npub static {symbol}: Predefined<[u8; {size} - 4]> = \
             Predefined({name}, [0; _]);\n"
        );
        list += &format!("(Kind::{kind}, &{symbol}.0),\n");
        // Where two objects stand for one handle, the first is the one that C is given.
        if !objects[..position].iter().any(|earlier| earlier.is(handle)) {
            arms += &format!("(Kind::{kind}, {name}) => Some(&{symbol}.0),\n");
        }
    }
    format!(
        "{statics}pub static OBJECTS: &[(Kind, &Handle)] = &[\n{list}];\n\
         #[inline(always)]\n\
         pub fn object_of(kind: Kind, handle: Handle) -> Option<&'static Handle> {{\n\
         match (kind, handle) {{\n{arms}_ => None }} }}\n"
    )
}
