//! What an ABI exports beside its procedures and can be told from the tables.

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
    if abi == Abi::OpenMpi {
        text += &objects(&open_mpi_objects());
    }
    text
}

/// It is weak, so that a profiler can define the name, even in a static link.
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

/// The objects, the list in which an address is looked up, and the way from a handle to its address.
fn objects(objects: &[Object]) -> String {
    let (mut statics, mut list, mut arms) = (String::new(), String::new(), String::new());
    for Object { symbol, size, handle } in objects {
        let (kind, name) = (handle.handle_type().expect("it is a handle"), handle.name);
        statics += &format!(
            "#[unsafe(no_mangle)]\npub static {symbol}: crate::raw::Predefined<[u8; {size} - 4]> = \
             crate::raw::Predefined({name}, [0; _]);\n"
        );
        list += &format!("(Kind::{kind}, &{symbol}.0),\n");
        arms += &format!("(Kind::{kind}, {name}) => Some(&{symbol}.0),\n");
    }
    format!(
        "{statics}pub static OBJECTS: &[(Kind, &c_int)] = &[\n{list}];\n\
         #[inline(always)]\n\
         pub fn object_of(kind: Kind, handle: c_int) -> Option<&'static c_int> {{\n\
         match (kind, handle) {{\n{arms}_ => None }} }}\n"
    )
}
