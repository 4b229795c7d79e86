//! Generates an ABI's constants as Rust.

use crate::Abi;
use crate::constants::{Constant, constants};

/// The handle types that have predefined objects besides their null handle.
const PREDEFINED: &[&str] = &["Comm", "Datatype", "Errhandler", "Group", "Info", "Op"];

pub fn constants_module(abi: Abi) -> String {
    let constants = constants(abi);
    let mut module: String = constants.iter().filter_map(definition).collect();
    for handle_type in PREDEFINED {
        module += &predefined(handle_type, &constants);
    }
    module += "pub const ERROR_CLASSES: &[(&str, c_int, &str)] = &[\n";
    for Constant { name, meaning, .. } in constants.iter().filter(|constant| !constant.meaning.is_empty()) {
        module += &format!("    ({name:?}, {name}, {meaning:?}),\n");
    }
    module + "];\n"
}

fn definition(constant: &Constant) -> Option<String> {
    let rust_type = match constant.c_type {
        "int" => "c_int",
        _ if constant.handle_type().is_some() => "Handle",
        _ => "isize",
    };
    Some(format!("pub const {}: {rust_type} = {};\n", constant.name, constant.number()?))
}

/// Generates the list of one type's predefined objects, in the order of their table's first entries, and the function
/// that maps a handle to its entry.
fn predefined(handle_type: &str, constants: &[Constant]) -> String {
    let mut objects: Vec<&Constant> = Vec::new();
    for constant in constants.iter().filter(|constant| constant.handle_type() == Some(handle_type)) {
        if !constant.name.ends_with("_NULL") && objects.iter().all(|known| known.value != constant.value) {
            objects.push(constant);
        }
    }
    let list: String = objects.iter().map(|Constant { name, .. }| format!("({name:?}, {name}), ")).collect();
    let arms: String = objects
        .iter()
        .enumerate()
        .map(|(index, object)| format!("{} => Some({index}), ", object.name))
        .collect();
    let upper = handle_type.to_uppercase();
    let lower = handle_type.to_lowercase();
    format!(
        "pub const PREDEFINED_{upper}: &[(&str, Handle)] = &[{list}];\n\
         #[inline(always)]\n\
         pub fn predefined_{lower}(handle: Handle) -> Option<u32> {{ match handle {{ {arms}_ => None }} }}\n"
    )
}
