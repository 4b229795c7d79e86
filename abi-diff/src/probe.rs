//! Asks the compiler for types and values, one declaration a line. Not every name has them, so lines
//! that it rejects are dropped until the rest compile.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use object::{Object, ObjectSection, ObjectSymbol, RelocationTarget, SymbolSection};

use crate::c_types::{Type, TypeId, Types};
use crate::compiler::{Compiler, SOURCE_NAME};
use crate::debug_info::DebugInfo;
use crate::error::Error;

const TYPE_OF: &str = "weft_type_of_";
const VALUE_OF: &str = "weft_value_of_";

/// The types and values that the compiler gave, by name.
pub struct Answers {
    pub types: Types,
    pub type_of: BTreeMap<String, TypeId>,
    pub typedefs: BTreeMap<String, TypeId>,
    pub value_of: BTreeMap<String, String>,
    pub enumerators: BTreeMap<String, String>,
}

/// Has the compiler evaluate the types and values of these names.
pub fn ask(compiler: &Compiler, types_of: &[&str], values_of: &[&str]) -> Result<Answers, Error> {
    let types = types_of.iter().map(|name| format!("__typeof__({name}) *{TYPE_OF}{name};"));
    let values = values_of.iter().map(|name| format!("__auto_type {VALUE_OF}{name} = ({name});"));
    let bytes = compile_what_compiles(compiler, types.chain(values).collect())?;
    let object = object::File::parse(&*bytes)?;
    let DebugInfo { types, variables, typedefs, enumerators } = DebugInfo::read(&object)?;

    let data = Data::new(&object);
    let mut type_of = BTreeMap::new();
    let mut value_of = BTreeMap::new();
    for (variable, id) in variables {
        if let (Some(name), Type::Pointer(target)) = (variable.strip_prefix(TYPE_OF), types.resolved(id)) {
            type_of.insert(name.into(), *target);
        } else if let Some(name) = variable.strip_prefix(VALUE_OF) {
            value_of.extend(data.value(&variable, types.resolved(id)).map(|value| (name.into(), value)));
        }
    }
    let enumerators = enumerators.into_iter().map(|(name, value)| (name, integer(value))).collect();
    Ok(Answers { types, type_of, typedefs, value_of, enumerators })
}

fn compile_what_compiles(compiler: &Compiler, mut lines: Vec<String>) -> Result<Vec<u8>, Error> {
    // A broken header would otherwise be blamed on the lines that use it.
    compiler.compile("")?.map_err(|diagnostics| compiler.rejection(&diagnostics))?;
    loop {
        let diagnostics = match compiler.compile(&lines.join("\n"))? {
            Ok(object) => return Ok(object),
            Err(diagnostics) => diagnostics,
        };
        let blamed: BTreeSet<_> = diagnostics.lines().filter_map(blamed_line).collect();
        let count = lines.len();
        lines =
            (1..).zip(lines).filter(|(number, _)| !blamed.contains(number)).map(|(_, line)| line).collect();
        if lines.len() == count {
            return Err(compiler.rejection(&diagnostics));
        }
    }
}

fn blamed_line(diagnostic: &str) -> Option<usize> {
    let (_, place) = diagnostic.split_once(SOURCE_NAME)?;
    // Other notes, such as where to add an include, point at lines that are sound.
    let is_blame = place.contains("error: ") || place.contains("in expansion of macro");
    place.split(':').nth(1)?.parse().ok().filter(|_| is_blame)
}

/// The initial values of the probe's variables.
struct Data<'a> {
    object: &'a object::File<'a>,
    symbols: HashMap<&'a str, object::Symbol<'a, 'a>>,
}

impl<'a> Data<'a> {
    fn new(object: &'a object::File<'a>) -> Data<'a> {
        let symbols = object.symbols().filter_map(|symbol| Some((symbol.name().ok()?, symbol))).collect();
        Data { object, symbols }
    }

    fn value(&self, variable: &str, its_type: &Type) -> Option<String> {
        let symbol = self.symbols.get(variable)?;
        let section = self.object.section_by_index(symbol.section_index()?).ok()?;
        if let Some((_, relocation)) = section.relocations().find(|(offset, _)| *offset == symbol.address()) {
            return self.address(&relocation);
        }
        let zeros = vec![0; symbol.size() as usize];
        let stored = section.data_range(symbol.address(), symbol.size()).ok()?;
        let mut bytes = stored.unwrap_or(&zeros).to_vec();
        if !self.object.is_little_endian() {
            bytes.reverse();
        }
        let is_signed = match its_type {
            Type::Scalar { class: "float", size: 4, .. } => {
                return Some(format!("{:?}", f32::from_le_bytes(bytes.try_into().ok()?)));
            }
            Type::Scalar { class: "float", size: 8, .. } => {
                return Some(format!("{:?}", f64::from_le_bytes(bytes.try_into().ok()?)));
            }
            Type::Scalar { class: "int", .. } | Type::Pointer(_) => true,
            Type::Scalar { class: "uint", .. } => false,
            _ => return None,
        };
        let sign = if is_signed && bytes.last()? & 0x80 != 0 { 0xff } else { 0 };
        bytes.resize(size_of::<i128>(), sign);
        Some(integer(i128::from_le_bytes(bytes.try_into().ok()?)))
    }

    /// Returns the address of one of the library's symbols, or a string literal.
    fn address(&self, relocation: &object::Relocation) -> Option<String> {
        let RelocationTarget::Symbol(index) = relocation.target() else { return None };
        let target = self.object.symbol_by_index(index).ok()?;
        let SymbolSection::Section(section) = target.section() else {
            let name = target.name().ok()?;
            return Some(match relocation.addend() {
                0 => format!("&{name}"),
                offset => format!("&{name}{offset:+}"),
            });
        };
        let start = target.address().checked_add_signed(relocation.addend())? as usize;
        let bytes = self.object.section_by_index(section).ok()?.data().ok()?.get(start..)?;
        Some(format!("{:?}", String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next()?)))
    }
}

/// Writes an integer for people. Large 32-bit values are handles, whose fields show in hexadecimal.
pub fn integer(value: i128) -> String {
    let fits_32_bits = (i32::MIN as i128..=u32::MAX as i128).contains(&value);
    if fits_32_bits && value.abs() >= 1 << 26 { format!("{:#010x}", value as u32) } else { value.to_string() }
}
