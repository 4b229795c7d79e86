//! Generates the code that takes each parameter from Java to C and back. The Java code here calls `Frame` and `Region`.

use crate::c;
use crate::kinds::{Class, Width};
use crate::procedure::{Direction, Function, Length, Parameter, Procedure};

/// The pieces of Java and C that pass one parameter.
#[derive(Default)]
pub struct Marshalled {
    pub name: String,
    /// Its Java type, if the caller gives it.
    pub declared: Option<&'static str>,
    /// A statement before the call.
    pub before: Option<String>,
    /// The primitive type and the value that the native method takes.
    pub raw: Option<(&'static str, String)>,
    /// The name and value of a direct buffer that it takes too. Unless it is null, it overrides the address.
    pub direct: Option<(String, String)>,
    /// A number that C takes by address: its place in the frame, and its C type.
    pub slot: Option<(usize, String)>,
    pub c_argument: String,
    /// A statement after the call, even a failed one.
    pub regardless: Option<String>,
    /// A statement after a call that succeeded.
    pub after: Option<String>,
    /// The Java type and the value that it returns.
    pub output: Option<(&'static str, String)>,
}

/// Marshals each parameter of a procedure. It returns `None` if one has no Java form.
pub fn marshal_all(procedure: &Procedure) -> Option<Vec<Marshalled>> {
    let parameters = Function { procedure, large: false }.parameters().enumerate();
    parameters.map(|(position, parameter)| marshal(procedure, parameter, position)).collect()
}

fn marshal(procedure: &Procedure, parameter: &Parameter, position: usize) -> Option<Marshalled> {
    let is_input = parameter.direction == Direction::In;
    let marshalled = match parameter.kind.class {
        Class::CommandLine(_) => Marshalled { c_argument: "0".into(), ..Marshalled::default() },
        Class::Buffer => buffer(procedure, parameter),
        Class::String => string(parameter)?,
        Class::Status(_) if parameter.length.is_none() => status(parameter),
        _ if let Some(owner) = owner(procedure, parameter) => part(owner, parameter)?,
        _ if parameter.length.is_some() => array(parameter)?,
        _ if is_input => scalar(parameter)?,
        _ => slot(parameter, position)?,
    };
    Some(Marshalled { name: name(parameter.name), ..marshalled })
}

fn name(in_table: &str) -> String {
    const JAVA_KEYWORDS: [&str; 2] = ["assert", "native"];
    if JAVA_KEYWORDS.contains(&in_table) { format!("{in_table}_") } else { in_table.into() }
}

fn has_output(procedure: &Procedure, class: Class) -> bool {
    procedure.parameters.iter().any(|it| it.kind.class == class && it.direction == Direction::Out)
}

/// Marshals a parameter that C gets as the address that `value` gives.
fn by_address(parameter: &Parameter, value: String) -> Marshalled {
    let name = name(parameter.name);
    Marshalled {
        before: Some(format!("long {name}_address = {value}")),
        raw: Some(("long", format!("{name}_address"))),
        c_argument: format!("(void *){name}"),
        ..Marshalled::default()
    }
}

fn buffer(procedure: &Procedure, parameter: &Parameter) -> Marshalled {
    let name = parameter.name;
    let usage = match parameter.direction {
        Direction::In => "READ",
        Direction::Out if has_output(procedure, Class::Status("MPI_Status")) => "RECEIVE",
        _ => "UPDATE",
    };
    let is_lasting = has_output(procedure, Class::Handle("Request"));
    Marshalled {
        declared: Some("Region"),
        direct: Some((format!("{name}_direct"), format!("{name}.direct"))),
        c_argument: format!("locate(jvm, {name}_direct, {name})"),
        after: (usage != "READ" && !is_lasting).then(|| format!("{name}.deliver(frame)")),
        ..by_address(parameter, format!("frame.place({name}, Region.Use.{usage}, {is_lasting})"))
    }
}

/// Returns the buffer that `parameter` describes. Of a reduction's two it is the second, which is never `MPI_IN_PLACE`.
fn owner<'a>(procedure: &'a Procedure, parameter: &Parameter) -> Option<&'a Parameter> {
    procedure
        .parameters
        .iter()
        .rfind(|it| it.kind.class == Class::Buffer && it.parts.contains(&parameter.name))
}

/// Marshals a buffer's counts, displacements or types. They come from the `Region` that was checked against them.
fn part(owner: &Parameter, parameter: &Parameter) -> Option<Marshalled> {
    let region = owner.name;
    let marshalled = match (parameter.kind.class, parameter.length) {
        (Class::Handle(_), None) => by_value(parameter, "long", format!("{region}.typeHandle()")),
        (Class::Integer(..), None) => by_value(parameter, "int", format!("{region}.count")),
        (Class::Handle(_), Some(_)) => by_address(parameter, format!("{region}.types(frame)")),
        (Class::Integer(Width::Int, _), Some(_)) => {
            let field = if owner.parts.first() == Some(&parameter.name) { "counts" } else { "displacements" };
            by_address(parameter, format!("{region}.{field}(frame)"))
        }
        _ => return None,
    };
    Some(marshalled)
}

fn by_value(parameter: &Parameter, raw: &'static str, value: String) -> Marshalled {
    let c_argument = format!("({})(intptr_t){}", c_type(parameter.kind.class), name(parameter.name));
    Marshalled { raw: Some((raw, value)), c_argument, ..Marshalled::default() }
}

fn c_type(class: Class) -> String {
    let is_pointer =
        matches!(class, Class::Pointer | Class::Opaque | Class::Callback(_) | Class::CountingCallback(_));
    c::type_name(class, false) + if is_pointer { " *" } else { "" }
}

/// Returns the Java type of a number.
fn primitive(class: Class) -> Option<&'static str> {
    match class {
        Class::Integer(Width::Int | Width::Fint, _) | Class::Index => Some("int"),
        Class::Logical => Some("boolean"),
        Class::Integer(..) | Class::Handle(_) | Class::Pointer | Class::Opaque => Some("long"),
        Class::Callback(_) | Class::CountingCallback(_) => Some("long"),
        _ => None,
    }
}

fn scalar(parameter: &Parameter) -> Option<Marshalled> {
    let name = name(parameter.name);
    let raw = primitive(parameter.kind.class)?;
    let (declared, value) = match parameter.kind.class {
        Class::Handle(_) => ("Handle", format!("{name}.handle()")),
        _ => (raw, name),
    };
    Some(Marshalled { declared: Some(declared), ..by_value(parameter, raw, value) })
}

fn slot(parameter: &Parameter, index: usize) -> Option<Marshalled> {
    let Parameter { kind, direction, .. } = parameter;
    let name = name(parameter.name);
    let java = primitive(kind.class)?;
    let stored = format!("frame.slot({index})");
    let mut marshalled = Marshalled {
        slot: Some((index, c_type(kind.class))),
        c_argument: format!("&{name}"),
        before: Some(format!("frame.setSlot({index}, 0)")),
        output: Some(match (kind.class, java) {
            (Class::Handle("Request"), _) => ("Request", format!("frame.request({stored})")),
            (_, "int") => (java, format!("(int) {stored}")),
            (_, "boolean") => (java, format!("{stored} != 0")),
            _ => (java, stored.clone()),
        }),
        ..Marshalled::default()
    };
    match (direction, kind.class) {
        (Direction::Out, _) => {}
        (_, Class::Handle(_)) => {
            (marshalled.declared, marshalled.output) = (Some("Handle"), None);
            marshalled.before = Some(format!("frame.setSlot({index}, {name}.handle())"));
            marshalled.regardless = Some(format!("{name}.store({stored})"));
        }
        _ => {
            marshalled.declared = Some(java);
            marshalled.before = Some(format!("frame.setSlot({index}, {name})"));
        }
    }
    Some(marshalled)
}

fn status(parameter: &Parameter) -> Marshalled {
    let name = parameter.name;
    match parameter.direction {
        Direction::Out => Marshalled {
            output: Some(("Status", "frame.status(new Status())".into())),
            ..by_address(parameter, "frame.clearStatus()".into())
        },
        direction => Marshalled {
            declared: Some("Status"),
            after: (direction != Direction::In).then(|| format!("frame.status({name})")),
            ..by_address(parameter, format!("frame.setStatus({name})"))
        },
    }
}

fn string(parameter: &Parameter) -> Option<Marshalled> {
    let name = parameter.name;
    let room = match (parameter.direction, parameter.length) {
        (Direction::In, None) => {
            return Some(Marshalled {
                declared: Some("String"),
                ..by_address(parameter, format!("frame.string({name})"))
            });
        }
        (Direction::Out, Some(Length::Constant(constant))) => constant.replace("MPI_", "MPI."),
        (Direction::Out, Some(Length::Parameter(length))) => length.into(),
        _ => return None,
    };
    Some(Marshalled {
        output: Some(("String", format!("frame.readString({name}_address, {room})"))),
        ..by_address(parameter, format!("frame.put(new byte[{room} + 1])"))
    })
}

/// Marshals an array. Java gives the outputs' arrays too. Where the table names no length, the caller has checked it.
fn array(parameter: &Parameter) -> Option<Marshalled> {
    let name = parameter.name;
    let class = parameter.kind.class;
    let (declared, put) = match class {
        Class::Integer(Width::Int, _) | Class::Index | Class::Weights | Class::Range => ("int[]", "put"),
        Class::Integer(..) if parameter.direction == Direction::In => ("int[]", "putWide"),
        Class::Logical => ("boolean[]", "put"),
        Class::Strings(stars) => (if stars.len() == 1 { "String[]" } else { "String[][]" }, "put"),
        Class::Handle(_) => ("Handle[]", "put"),
        Class::Status(_) => ("Status[]", "put"),
        _ => return None,
    };
    // Java's null stands for these.
    let absent = match class {
        Class::Weights => Some("MPI_UNWEIGHTED"),
        Class::Status(_) => Some("MPI_STATUSES_IGNORE"),
        _ => None,
    };
    let checked = match parameter.length {
        Some(Length::Parameter(length)) if absent.is_none() => {
            let each = if class == Class::Range { "3L * " } else { "" };
            format!("Frame.atLeast({name}, {each}{length}, \"{name}\")")
        }
        _ => name.into(),
    };
    let mut marshalled = by_address(parameter, format!("frame.{put}({checked})"));
    marshalled.declared = Some(declared);
    if let Some(absent) = absent {
        marshalled.c_argument = format!("{name} ? (void *){name} : {absent}");
    }
    if parameter.direction != Direction::In {
        marshalled.regardless = Some(format!("frame.read({name}_address, {name})"));
    }
    Some(marshalled)
}
