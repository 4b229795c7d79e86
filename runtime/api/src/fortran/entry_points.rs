//! Generates the exported routines as Rust. Each converts what Fortran passes differently and calls the C function.

use super::absent::{Absent, absent};
use super::arguments::Arguments;
use super::fortran_only::{Builtin, builtins};
use super::module_data::module_data;
use super::symbols::{exported_routines, spellings};
use super::{Family, Routine, Style};
use crate::kinds::Class;
use crate::procedure::{Direction, Function, Parameter, Procedure};
use crate::raw_types::{element_type, raw_type};
use crate::table::procedures;

/// Generates the declarations of the C functions that the routines call.
pub fn c_declarations(family: Family) -> String {
    let procedures = procedures();
    let functions = procedures.iter().filter(|it| !it.c_only || it.extension).flat_map(|it| it.functions());
    let declarations: String = functions.map(|function| c_declaration(function, family)).collect();
    format!("unsafe extern \"C\" {{\n{declarations}}}\n")
}

/// Generates every routine and variable that the library exports.
pub fn entry_points(family: Family) -> String {
    let mut text: String = procedures().iter().map(|procedure| routines(procedure, family)).collect();
    text.extend(builtins(family).iter().map(builtin));
    text.extend(absent(family).iter().map(refusal));
    text + &module_data(family)
}

/// Declares one C function. MPICH's routines call C by the `MPI_` names, so that C profilers see the calls. Open MPI's
/// profilers replace the Fortran routines too, and would count each call twice.
fn c_declaration(function: Function, family: Family) -> String {
    let mut list: Vec<_> =
        function.parameters().map(|p| format!("_: {}", raw_type(p, function.large))).collect();
    list.extend(function.procedure.variadic.then(|| "...".into()));
    let result = function.procedure.returns.as_ref().map_or("c_int", |kind| element_type(kind.class, false));
    let name = function.name();
    let prefix = if family == Family::OpenMpi { "P" } else { "" };
    format!("#[link_name = \"{prefix}{name}\"] pub fn {name}({}) -> {result};\n", list.join(", "))
}

/// Generates a procedure's routines. Those that come to the same code share one function, which halves the time to
/// compile them.
fn routines(procedure: &Procedure, family: Family) -> String {
    let mut text = String::new();
    let mut functions: Vec<(Code, Vec<String>)> = Vec::new();
    for routine in exported_routines(procedure, family) {
        if routine.style == Style::Described {
            text += &described_entry_point(routine);
            continue;
        }
        let code = entry_point(routine, family);
        let symbols = routine.symbols(family);
        match functions.iter_mut().find(|(known, _)| *known == code) {
            Some((_, known)) => known.extend(symbols),
            None => functions.push((code, symbols)),
        }
    }
    text.extend(functions.iter().map(|(code, symbols)| function(symbols, &code.signature, &code.body)));
    text
}

fn builtin(Builtin { function: callee, arity, returns, symbols }: &Builtin) -> String {
    let each = |suffix: &str| (0..*arity).map(|at| format!("argument{at}{suffix}, ")).collect::<String>();
    let signature = format!("({}){}", each(": *mut c_void"), if *returns { " -> c_int" } else { "" });
    function(symbols, &signature, &format!("builtin::{callee}({})", each(".cast()")))
}

/// Generates the routine of an absent extension. Its C function reads no argument but the communicator.
fn refusal(Absent { name, comm, ierror, symbols }: &Absent) -> String {
    let parameters: String =
        (0..ierror.map_or(0, |at| at + 1)).map(|at| format!("_{at}: *mut c_int, ")).collect();
    let (types, arguments) = comm.map_or_else(Default::default, |at| {
        ("_: usize, ".repeat(at) + "_: Handle", format!("{}handles::to_c(*_{at})", "0, ".repeat(at)))
    });
    let call =
        format!("unsafe extern \"C\" {{ fn P{name}({types}) -> c_int; }}\nlet code = P{name}({arguments});");
    match ierror {
        Some(at) => function(symbols, &format!("({parameters})"), &format!("{call} set_ierror(_{at}, code)")),
        None => function(symbols, "() -> c_int", &format!("{call} code")),
    }
}

/// Generates a function with several names. The first symbol is the definition. The rest are weak aliases, so that a
/// profiler can define them even in a static link.
fn function(symbols: &[String], signature: &str, body: &str) -> String {
    let definition = &symbols[0];
    let aliases = &symbols[1..];
    let aliases: String =
        aliases.iter().map(|alias| format!("\".weak {alias}\", \".set {alias}, {{0}}\", ")).collect();
    let mut text = format!(
        "#[unsafe(no_mangle)]\npub unsafe extern \"C\" fn {definition}{signature} {{ unsafe {{\n{body}\n}} }}\n"
    );
    if !aliases.is_empty() {
        text += &format!("std::arch::global_asm!({aliases}sym {definition});\n");
    }
    text
}

/// Generates the routine of `use mpi` that takes descriptors. It deals with array sections, and then calls the classic
/// routine by the name that a profiler replaces.
fn described_entry_point(routine: Routine) -> String {
    let classic = Routine { style: Style::Classic, ..routine }.specific_name().to_lowercase();
    let strings = routine.parameters().filter(|parameter| parameter.kind.class == Class::String);
    let arguments: Vec<_> = (routine.parameters().map(|p| (p.name.to_string(), raw_pointer(routine, p))))
        .chain([("ierror".into(), "*mut c_int".into())])
        .chain(strings.map(|string| (format!("{}_length", string.name), "usize".into())))
        .collect();
    let signature: String = arguments.iter().map(|(name, of)| format!("{name}: {of}, ")).collect();
    let names: String = arguments.iter().map(|(name, _)| format!("{name}, ")).collect();
    let entry_point = |prefix: &str| {
        let call = with_sections(routine, &format!("{{ {prefix}{classic}_({names}); *ierror }}"));
        let symbols = spellings(&format!("{prefix}{}", routine.specific_name()), routine.style);
        function(&symbols, &format!("({signature})"), &format!("*ierror = {call};"))
    };
    format!("unsafe extern \"C\" {{ fn {classic}_({signature}); }}\n{}{}", entry_point("p"), entry_point(""))
}

/// Generates code that runs `call` with the buffers' descriptors turned into addresses.
fn with_sections(routine: Routine, call: &str) -> String {
    let buffers = || routine.parameters().filter(|parameter| parameter.kind.class == Class::Buffer);
    let names: String = buffers().map(|buffer| format!("{}, ", buffer.name)).collect();
    let uses: String = buffers().map(|it| format!("({}, sections::Use::{}), ", it.name, usage(it))).collect();
    let request = routine.request().map_or("None".into(), |request| format!("Some({})", request.name));
    let subject = routine.function.procedure.subject();
    let subject = subject.filter(|subject| matches!(subject.kind.class, Class::Handle("Comm" | "Win")));
    let subject = subject.map_or("None".into(), |subject| format!("Some(*{})", subject.name));
    let name = routine.function.name();
    format!("sections::call(c{name:?}, {subject}, [{uses}], {request}, |[{names}]| {call})")
}

#[derive(PartialEq, Eq)]
struct Code {
    signature: String,
    body: String,
}

fn entry_point(routine: Routine, family: Family) -> Code {
    let Function { procedure, large } = routine.function;
    let mut arguments = Arguments::new(routine, family);
    let converted: Vec<_> = routine.function.parameters().map(|p| arguments.convert(p)).collect();
    let mut call = format!("{}({})", callee(routine, family), converted.join(", "));
    if routine.style == Style::F08 && routine.has_buffer() {
        call = with_sections(routine, &call);
    }

    let mut list: Vec<_> =
        routine.parameters().map(|p| format!("{}: {}", p.name, raw_pointer(routine, p))).collect();
    list.extend(routine.has_ierror().then(|| "ierror: *mut c_int".into()));
    list.extend(arguments.hidden);
    let (result, ending) = match &procedure.returns {
        _ if routine.has_ierror() => ("()", "set_ierror(ierror, result)"),
        Some(kind) => (element_type(kind.class, large), "result"),
        None => ("()", "let _ = result;"),
    };
    let before = arguments.before.join("\n");
    let after = arguments.after.join("\n");
    Code {
        signature: format!("({}) -> {result}", list.join(", ")),
        body: format!("{before}\nlet result = {call};\n{after}\n{ending}"),
    }
}

/// Names the function that does a routine's work, which is usually C's.
fn callee(routine: Routine, family: Family) -> String {
    let Function { procedure, large } = routine.function;
    let has = |is_wanted: fn(Class) -> bool| routine.parameters().any(|it| is_wanted(it.kind.class));
    let is_callback = |class| matches!(class, Class::Callback(_) | Class::CountingCallback(_));
    if has(|class| class == Class::Opaque) {
        // A word that MPI keeps for Fortran, and a callback that gets it, follow other rules than C's.
        format!("stateful::{}{}", procedure.name.to_lowercase(), if large { "_c" } else { "" })
    } else if family == Family::OpenMpi && has(is_callback) {
        // The callback must get Fortran's handles.
        format!("callbacks::{}", procedure.body)
    } else {
        routine.function.name()
    }
}

fn usage(buffer: &Parameter) -> &'static str {
    match buffer.kind.name {
        "buffer" => "Address",
        "attached" | "exposed" => "Lent",
        _ if buffer.direction == Direction::In => "Read",
        _ => "Written",
    }
}

fn raw_pointer(routine: Routine, parameter: &Parameter) -> String {
    let pointee = match parameter.kind.class {
        _ if routine.narrows(parameter) => "c_int",
        Class::Opaque => "i64",
        Class::Handle(_) => "c_int",
        class => element_type(class, routine.function.large),
    };
    format!("*mut {pointee}")
}
