//! Generates the exported functions. Each checks and decodes its arguments by kind, calls the procedure's body with
//! safe values, and encodes the body's result into the outputs, in the order of the parameters.

use super::other_symbols::{alias, other_symbols};
use crate::Abi;
use crate::kinds::{Class, Passing};
use crate::procedure::{Access, Direction, Form, Function, Length, Parameter};
use crate::raw_types::{element_type, raw_type};
use crate::table::procedures;

pub fn entry_points(abi: Abi) -> String {
    let procedures = procedures();
    procedures
        .iter()
        .flat_map(|procedure| procedure.functions_in(abi))
        .map(entry_point)
        .chain([other_symbols(abi)])
        .collect()
}

fn entry_point(function: Function) -> String {
    let Function { procedure, large } = function;
    let name = function.name();
    let signature = join(function.parameters().map(|p| format!("{}: {}", p.name, raw_type(p, large))));
    let result = procedure.returns.as_ref().map_or("c_int", |kind| element_type(kind.class, large));
    let body = match (procedure.access, &procedure.returns) {
        (Access::Conversion, kind) => match kind.as_ref().map(|kind| kind.class) {
            Some(Class::Handle(kind)) => {
                format!("Kind::{kind}.outward({}) as _", procedure.parameters[0].name)
            }
            _ => procedure.parameters[0].name.into(),
        },
        (_, Some(_)) => {
            let arguments = join(function.parameters().map(|parameter| parameter.name.into()));
            format!("calls::{}::{}({arguments})", procedure.chapter, procedure.body)
        }
        (access, None) if procedure.of_tools => {
            format!("tools::call(Access::{access:?}, move || unsafe {{\n{}}})", Statements::of(function))
        }
        (access, None) => {
            let subject = subject(function);
            let statements = Statements::of(function);
            let note = if access == Access::Stateless { "".into() } else { format!("note_call(c{name:?});") };
            format!(
                "call(Access::{access:?}, {name:?}, {subject}, #[inline(always)] move || unsafe {{\n{note}{statements}}})"
            )
        }
    };
    let handles: String = function.parameters().filter_map(handle_by_value).collect();
    let body = if procedure.has_shortcut {
        let arguments = join(function.parameters().map(|parameter| parameter.name.into()));
        format!(
            "#[inline(never)] unsafe extern \"C\" fn in_full({signature}) -> c_int {{ {handles}{body} }}\n\
             let is_open = OPEN.load(std::sync::atomic::Ordering::Relaxed);\n\
             unsafe {{ if is_open && {{ {handles}shortcuts::{}({arguments}).is_some() }} {{ MPI_SUCCESS }} \
             else {{ in_full({arguments}) }} }}",
            procedure.body
        )
    } else {
        handles + &body
    };
    format!(
        "#[unsafe(no_mangle)]\n\
         pub unsafe extern \"C\" fn P{name}({signature}) -> {result} {{ {body} }}\n{}\n",
        alias(&name, &format!("P{name}"))
    )
}

/// Generates the statement that converts a handle from C's form, if the parameter is one that is passed by value.
fn handle_by_value(parameter: &Parameter) -> Option<String> {
    let (Class::Handle(kind), name) = (parameter.kind.class, parameter.name) else { return None };
    let is_value = !raw_type(parameter, false).starts_with('*');
    is_value.then(|| format!("let {name} = Kind::{kind}.inward({name} as isize);\n"))
}

/// Generates the function that decodes what a parameter points at.
fn element_decoder(Parameter { kind, .. }: &Parameter) -> String {
    match kind.class {
        Class::Handle(of) => format!("(|it: Arg<_>| decode::{}(it.inward(Kind::{of})))", kind.name),
        _ => format!("decode::{}", kind.name),
    }
}

/// Generates the C form of an encoded output.
fn outward(class: Class, value: &str) -> String {
    match class {
        Class::Handle(kind) => format!("Kind::{kind}.outward({value}) as {}", element_type(class, false)),
        _ => value.into(),
    }
}

/// Generates the expression for the object whose error handler gets a failure.
fn subject(function: Function) -> String {
    if function.procedure.fails_as_file {
        return "Subject::File(MPI_FILE_NULL)".into();
    }
    let given = function.procedure.parameters.iter().find(|parameter| parameter.kind.name == "errhandler");
    match (function.procedure.subject(), given) {
        (Some(Parameter { name, kind, direction, .. }), _) => {
            let Class::Handle(variant) = kind.class else { unreachable!("a subject is a handle") };
            match direction {
                Direction::In => format!("Subject::{variant}({name})"),
                _ => format!(
                    "unsafe {{ {name}.as_ref() }}.map_or(Subject::None, |it| Subject::{variant}(Kind::{variant}.inward(*it as isize)))"
                ),
            }
        }
        // A call that makes an object from nothing is given the handler for its own errors.
        (None, Some(Parameter { name, direction: Direction::In, .. })) => {
            format!("Subject::Errhandler({name})")
        }
        _ => "Subject::None".into(),
    }
}

/// The parts of an entry point: the statements before the body, its arguments and results, and the statements after it.
struct Statements<'a> {
    function: Function<'a>,
    before: Vec<String>,
    arguments: Vec<String>,
    results: Vec<String>,
    after: Vec<String>,
}

impl<'a> Statements<'a> {
    fn of(function: Function<'a>) -> String {
        let procedure = function.procedure;
        let mut this =
            Statements { function, before: vec![], arguments: vec![], results: vec![], after: vec![] };
        this.before.extend(function.parameters().map(|p| format!("let {0} = Arg::new({0:?}, {0});", p.name)));
        if procedure.tells_width {
            this.arguments.push(function.large.to_string());
        }
        // Ranks are checked against the communicator, so it comes first.
        let comm = procedure.subject().filter(|subject| subject.kind.passing == Passing::Value);
        if let Some(comm) = comm {
            this.before.push(this.decoding(comm));
        }
        if let Some(Parameter { name, .. }) = comm.filter(|_| procedure.communicates()) {
            // No other ABI can revoke one.
            this.before.push(format!("#[cfg(abi = \"open-mpi\")] {name}_in.require_unrevoked()?;"));
        }
        for parameter in &procedure.parameters {
            this.add(parameter, comm.is_some_and(|comm| comm.name == parameter.name));
        }

        let form_arguments = usize::from(procedure.form == Some(Form::Persistent));
        let arguments = this.arguments[..this.arguments.len() - form_arguments].join(", ");
        let mut call = format!("calls::{}::{}({arguments})?", procedure.chapter, procedure.body);
        if procedure.form.is_some() {
            call += &format!(".counted(const {{ records::collective({:?}) }})", procedure.stem);
        }
        match procedure.form {
            Some(Form::Blocking) => call += ".run()?",
            Some(Form::Nonblocking) => call += ".start()",
            Some(Form::Persistent) => call += ".persist()",
            None => {}
        }
        let outputs = format!("({})", this.results.join(", "));
        let (pattern, result) = if procedure.stores_regardless {
            (format!("({outputs}, result)"), "result")
        } else {
            (outputs, "Ok(())")
        };
        format!("{}\nlet {pattern} = {call};\n{}\n{result}\n", this.before.join("\n"), this.after.join("\n"))
    }

    fn add(&mut self, parameter: &Parameter, decoded: bool) {
        let Parameter { name, kind, direction, .. } = parameter;
        if parameter.large_only && !self.function.large {
            if *direction == Direction::Out {
                self.results.push("_".into());
            }
            return;
        }
        if kind.passing == Passing::Ignored || self.is_folded(parameter) {
            return;
        }
        if kind.passing == Passing::View || *direction != Direction::Out {
            if !decoded {
                self.before.push(self.decoding(parameter));
            }
            self.arguments.push(format!("{}{name}_in", if *direction == Direction::Free { "&" } else { "" }));
        }
        match direction {
            _ if kind.passing == Passing::View => {}
            Direction::In | Direction::Ref => {}
            Direction::Free => {
                let null = outward(kind.class, &format!("release::{}({name}_in)", kind.name));
                self.after.push(format!("{name}.store({null});"));
            }
            Direction::Out | Direction::InOut => self.add_output(parameter),
        }
    }

    /// Returns whether the parameter reaches the body only as a part or the length of another.
    fn is_folded(&self, parameter: &Parameter) -> bool {
        let names_it = |other: &Parameter| {
            other.parts.contains(&parameter.name) || other.length == Some(Length::Parameter(parameter.name))
        };
        parameter.direction == Direction::In && !parameter.kept && self.function.parameters().any(names_it)
    }

    fn decoding(&self, parameter: &Parameter) -> String {
        let Parameter { name, kind, direction, .. } = parameter;
        let decode = format!("decode::{}", kind.name);
        let parts: String = parameter.parts.iter().map(|part| format!(", {part}")).collect();
        let value = match (kind.passing, parameter.length) {
            (Passing::View, _) if kind.class == Class::Buffer || self.function.procedure.of_tools => {
                format!("{decode}({name}{parts})?")
            }
            (Passing::View, None) if *direction == Direction::Out => format!("{decode}({name}, 1)?"),
            (Passing::View, None) => format!("{decode}({name}, 1)?.required({name}.name)?"),
            (Passing::View, Some(Length::Implied)) => format!("{decode}({name}, usize::MAX)?"),
            (Passing::View, Some(length)) => format!("{decode}({name}, {})?", self.length(length)),
            (Passing::RankInComm, _) => {
                let comm = self.function.procedure.subject().expect("a rank needs a communicator").name;
                format!("{decode}({name}, &{comm}_in)?")
            }
            (_, Some(Length::Implied)) => format!("Array::new({name}, {})", element_decoder(parameter)),
            (_, Some(length)) => {
                format!("{name}.load_all({}, {})?", self.length(length), element_decoder(parameter))
            }
            _ if matches!(kind.class, Class::CountingCallback(_)) => {
                format!("{decode}({name}{parts}, {})?", self.function.large)
            }
            _ if *direction == Direction::In => format!("{decode}({name}{parts})?"),
            _ => match kind.class {
                Class::Handle(of) => format!("{decode}({name}.load()?.inward(Kind::{of}))?"),
                _ => format!("{decode}({name}.load()?)?"),
            },
        };
        format!("let {name}_in = {value};")
    }

    fn add_output(&mut self, parameter: &Parameter) {
        let Parameter { name, kind, .. } = parameter;
        let encode = |value: &str| outward(kind.class, &format!("encode::{}({value})?", kind.name));
        let encoded = encode(&format!("{name}_out"));
        let store = match (kind.class, parameter.length) {
            // The limit that one call passes in leaves out the terminator; every other includes it.
            (Class::String, Some(length)) => {
                let terminator = usize::from(self.length_parameter(length).is_some_and(|length| length.kept));
                self.before.push(format!("let {name}_room = {} + {terminator};", self.length(length)));
                self.before.push(format!("if {name}_room > 0 {{ {name}.require()?; }}"));
                format!("{name}.store_string({name}_room, &{name}_out)")
            }
            (_, Some(length)) => {
                self.before.push(format!("let {name}_room = {};", self.length(length)));
                format!("{name}.store_all({name}_room, {name}_out, |it| Ok({}))?", encode("it"))
            }
            (_, None) if self.function.procedure.outputs_optional => {
                format!("if !{name}.raw.is_null() {{ {name}.store({encoded}) }}")
            }
            (class, None) => {
                self.before.push(format!("{name}.require()?;"));
                // A call that fails to make an object leaves the null handle. Messages' calls have no time for it.
                if let Class::Handle(object) = class
                    && !matches!(object, "Request" | "Message")
                {
                    let null = outward(class, &format!("MPI_{}_NULL", object.to_uppercase()));
                    self.before.push(format!("{name}.store({null});"));
                }
                let cast = if matches!(class, Class::Pointer | Class::Opaque) { ".cast()" } else { "" };
                format!("{name}{cast}.store({encoded})")
            }
        };
        self.results.push(format!("{name}_out"));
        self.after.push(match parameter.conditional {
            true => format!("if let Some({name}_out) = {name}_out {{ {store}; }}"),
            false => format!("{store};"),
        });
    }

    fn length_parameter(&self, length: Length) -> Option<&'a Parameter> {
        self.function.parameters().find(|parameter| length == Length::Parameter(parameter.name))
    }

    fn length(&self, length: Length) -> String {
        match (length, self.length_parameter(length)) {
            (Length::Constant(name), _) => format!("({name} as usize)"),
            (_, Some(Parameter { name, kind, direction, .. })) => {
                let load = if *direction == Direction::In { "" } else { ".load()?" };
                format!("decode::{}({name}{load})?", kind.name)
            }
            _ => panic!("{}: {length:?} is not a length that can be known", self.function.name()),
        }
    }
}

fn join(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}
