//! Everything in a prefix that a compiled program can depend on.

use std::collections::BTreeMap;
use std::path::Path;

use crate::c_types::{Type, TypeId, View};
use crate::compiler::Compiler;
use crate::error::Error;
use crate::fortran::Fortran;
use crate::header::{Header, is_public};
use crate::layout::{self, Files};
use crate::library::{Export, Library};
use crate::probe::{self, Answers};
use crate::report::{Interface, Kind};

/// The binary interfaces of one MPI prefix.
pub struct Abi {
    pub(crate) surfaces: BTreeMap<Interface, Surface>,
}

/// One interface: a header and the libraries that go with it.
#[derive(Default)]
pub(crate) struct Surface {
    pub libraries: Vec<Library>,
    /// C's names and the libraries' symbols, which are one namespace.
    pub items: BTreeMap<String, Item>,
    pub fortran_constants: BTreeMap<String, Item>,
}

/// One constant, type, macro or symbol of an interface.
pub(crate) struct Item {
    pub kind: Kind,
    pub is_public: bool,
    /// The item as people read it. Items that are spelled alike have not changed.
    pub spelling: String,
    /// The item as machine code sees it. Items of one shape are interchangeable in compiled code.
    pub shape: String,
}

impl Abi {
    /// Reads the ABI of the MPI in `prefix`. `cc` is a C compiler and its first arguments; when empty, `$CC` or else
    /// `cc`.
    pub fn read(prefix: &Path, cc: &[String]) -> Result<Abi, Error> {
        let mut surfaces = BTreeMap::new();
        for (interface, files) in layout::find(prefix)? {
            surfaces.insert(interface, Surface::read(interface, files, cc)?);
        }
        Ok(Abi { surfaces })
    }
}

impl Surface {
    /// Whether Fortran programs bind to `symbol`. Fortran's `MPI_DUP_FN` is a symbol where C's is a macro.
    pub fn binds_in_fortran(&self, symbol: &str) -> bool {
        let names = [symbol.into(), symbol.to_ascii_lowercase()];
        names.iter().any(|name| self.items.get(name).is_some_and(|item| item.kind == Kind::FortranSymbol))
    }

    fn read(
        interface: Interface,
        Files { header: path, libraries }: Files,
        cc: &[String],
    ) -> Result<Surface, Error> {
        let compiler = Compiler::new(cc, &path)?;
        let header = Header::parse(&compiler.preprocess()?);
        let exports: BTreeMap<_, _> = libraries.iter().flat_map(|library| &library.exports).collect();

        let plain_macros =
            header.macros.iter().filter(|(_, it)| !it.takes_arguments).map(|(name, _)| &**name);
        let values_of: Vec<_> = plain_macros.collect();
        let exported =
            header.identifiers.iter().filter(|name| exports.contains_key(name)).map(|name| &**name);
        let macros =
            values_of.iter().copied().filter(|name| is_public(name) && !header.identifiers.contains(*name));
        let answers = probe::ask(&compiler, &exported.chain(macros).collect::<Vec<_>>(), &values_of)?;

        let mut items = header_items(&header, &answers);
        let fortran = Fortran::read(&path, header.identifiers.iter().chain(header.macros.keys()))?;
        for (name, export) in exports {
            match answers.type_of.get(name).filter(|_| header.identifiers.contains(name)) {
                Some(id) => _ = items.insert(name.clone(), Item::declared(&answers, *id, export)),
                // Fortran's `MPI_DUP_FN` is a symbol where C's is a macro; its lower-case forms stand for it.
                None => {
                    _ = items.entry(name.clone()).or_insert_with(|| Item::undeclared(name, export, &fortran))
                }
            }
        }
        let parameters = fortran.parameters.into_iter().filter(|_| interface != Interface::Standard);
        let fortran_constants = parameters.map(|(name, value)| {
            let name = name.to_ascii_uppercase();
            let item = Item::plain(Kind::FortranConstant, is_public(&name), value);
            (name, item)
        });
        Ok(Surface { fortran_constants: fortran_constants.collect(), libraries, items })
    }
}

fn header_items(header: &Header, answers: &Answers) -> BTreeMap<String, Item> {
    let mut items = BTreeMap::new();
    for (name, definition) in &header.macros {
        let item = match (answers.value_of.get(name), answers.type_of.get(name)) {
            (Some(value), _) => Item::plain(Kind::Constant, is_public(name), value.clone()),
            // A macro that stands for a type is no different from a typedef.
            (None, Some(id)) if stands_for_type(header, answers, name) => {
                Item::typed(Kind::Type, answers, *id)
            }
            _ => Item {
                shape: definition.essence(),
                ..Item::plain(Kind::Macro, is_public(name), definition.definition.clone())
            },
        };
        items.insert(name.clone(), item);
    }
    for (name, value) in answers.enumerators.iter().filter(|(name, _)| header.identifiers.contains(*name)) {
        items.insert(name.clone(), Item::plain(Kind::Constant, is_public(name), value.clone()));
    }
    for (name, id) in answers.typedefs.iter().filter(|(name, _)| is_public(name)) {
        items.insert(name.clone(), Item::typed(Kind::Type, answers, *id));
    }
    items
}

/// Whether the macro `name` stands for a type. A macro with a type but no constant value is either a type or reads one
/// of the library's variables.
fn stands_for_type(header: &Header, answers: &Answers, name: &str) -> bool {
    let mut used = crate::header::identifiers(&header.macros[name].definition);
    !used.any(|name| answers.type_of.contains_key(name) && !header.macros.contains_key(name))
}

impl Item {
    fn plain(kind: Kind, is_public: bool, text: String) -> Item {
        Item { kind, is_public, shape: text.clone(), spelling: text }
    }

    fn typed(kind: Kind, answers: &Answers, id: TypeId) -> Item {
        let [spelling, shape] = [View::Spelling, View::Shape].map(|view| answers.types.describe(id, view));
        Item { kind, is_public: true, spelling, shape }
    }

    fn declared(answers: &Answers, id: TypeId, export: &Export) -> Item {
        match answers.types.resolved(id) {
            Type::Function { .. } => Item::typed(Kind::Function, answers, id),
            _ => {
                let Item { spelling, shape, .. } = Item::typed(Kind::Variable, answers, id);
                let [spelling, shape] = [spelling, shape].map(|text| format!("{text}, {}", storage(export)));
                Item { kind: Kind::Variable, is_public: true, spelling, shape }
            }
        }
    }

    fn undeclared(name: &str, export: &Export, fortran: &Fortran) -> Item {
        // Weak members of the `MPI::` classes are inline ones, of which each program has its own copy.
        let is_cxx = !export.is_weak && (name.starts_with("_ZN3MPI") || name.starts_with("_ZNK3MPI"));
        if fortran.binds_to(name) {
            Item::plain(Kind::FortranSymbol, true, storage(export))
        } else if is_cxx {
            Item::plain(Kind::CxxSymbol, true, storage(export))
        } else {
            Item::plain(Kind::InternalSymbol, false, String::new())
        }
    }
}

fn storage(export: &Export) -> String {
    export.data_size.map_or("code".into(), |size| format!("{size} bytes"))
}
