//! C types, described in two ways: as a programmer reads them, and by what machine code depends on.

use std::collections::HashMap;

use crate::header::is_public;

/// A type's offset in the debug information.
pub type TypeId = usize;
pub const VOID: TypeId = 0;

/// How deep records are described. Records deeper than this go by name, which also ends one that points to itself.
const DEEPEST_RECORD: usize = 3;

/// A C type, whose parts are named by their ids.
pub enum Type {
    Void,
    Scalar {
        class: &'static str,
        name: String,
        size: i128,
    },
    Pointer(TypeId),
    Alias(String, TypeId),
    Qualified(&'static str, TypeId),
    Array(TypeId, Vec<Option<i128>>),
    /// A struct or a union; with no size where it is opaque.
    Record {
        name: String,
        size: Option<i128>,
        members: Vec<Member>,
    },
    Function {
        returns: TypeId,
        parameters: Vec<TypeId>,
        variadic: bool,
    },
}

/// A member of a struct or a union.
pub struct Member {
    pub name: String,
    pub place: String,
    pub of: TypeId,
}

/// How much of a type a description shows.
#[derive(Clone, Copy, PartialEq)]
pub enum View {
    /// Stops at MPI's own typedefs, so that a change to one is reported once and not at each use.
    Spelling,
    /// The layout alone, without typedefs, qualifiers, tags or the names of private members.
    Shape,
}

/// All the types in the probe.
#[derive(Default)]
pub struct Types(HashMap<TypeId, Type>);

impl Types {
    pub fn insert(&mut self, id: TypeId, described: Type) {
        self.0.insert(id, described);
    }

    fn get(&self, id: TypeId) -> &Type {
        self.0.get(&id).unwrap_or(&Type::Void)
    }

    /// Returns the type under any typedefs and qualifiers.
    pub fn resolved(&self, id: TypeId) -> &Type {
        match self.get(id) {
            Type::Alias(_, target) | Type::Qualified(_, target) => self.resolved(*target),
            plain => plain,
        }
    }

    /// Writes a type out as text.
    pub fn describe(&self, id: TypeId, view: View) -> String {
        self.describe_within(id, view, 0)
    }

    fn describe_within(&self, id: TypeId, view: View, records: usize) -> String {
        let of = |id: &TypeId| self.describe_within(*id, view, records);
        match (self.get(id), view) {
            (Type::Void, _) => "void".into(),
            (Type::Scalar { name, .. }, View::Spelling) => name.clone(),
            (Type::Scalar { class, size, .. }, View::Shape) => format!("{class}{}", size * 8),
            (Type::Pointer(target), _) => format!("{}*", of(target)),
            (Type::Alias(name, _), View::Spelling) if is_public(name) => name.clone(),
            (Type::Qualified(word, target), View::Spelling) => format!("{} {word}", of(target)),
            (Type::Alias(_, target) | Type::Qualified(_, target), _) => of(target),
            (Type::Array(element, lengths), _) => lengths.iter().fold(of(element), |text, length| {
                format!("{text}[{}]", length.map(|length| length.to_string()).unwrap_or_default())
            }),
            (Type::Record { size: Some(size), members, .. }, _) if records < DEEPEST_RECORD => {
                let members: Vec<_> =
                    members.iter().map(|member| self.member(member, view, records + 1)).collect();
                format!("{size} bytes {{{}}}", members.join(", "))
            }
            (Type::Record { name, .. }, View::Spelling) => format!("struct {name}"),
            (Type::Record { .. }, View::Shape) => "struct".into(),
            (Type::Function { returns, parameters, variadic }, _) => {
                let parameters: Vec<_> =
                    parameters.iter().map(of).chain(variadic.then(|| "...".into())).collect();
                format!("{} ({})", of(returns), parameters.join(", "))
            }
        }
    }

    fn member(&self, Member { name, place, of }: &Member, view: View, records: usize) -> String {
        let name = if view == View::Spelling || is_public(name) { name } else { "_" };
        format!("{} {name} at {place}", self.describe_within(*of, view, records))
    }
}
