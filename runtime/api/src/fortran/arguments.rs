//! Generates the Rust that turns a routine's arguments into C's, and C's results back.

use super::{Family, Routine};
use crate::kinds::Class;
use crate::procedure::{Direction, Length, Parameter};
use crate::raw_types::raw_type;

pub struct Arguments<'a> {
    routine: Routine<'a>,
    family: Family,
    /// The parameters for the lengths of strings, which follow the other arguments.
    pub hidden: Vec<String>,
    /// The statements before and after the call.
    pub before: Vec<String>,
    pub after: Vec<String>,
}

impl<'a> Arguments<'a> {
    pub fn new(routine: Routine<'a>, family: Family) -> Self {
        Arguments { routine, family, hidden: vec![], before: vec![], after: vec![] }
    }

    /// Returns the expression that C gets for the parameter.
    pub fn convert(&mut self, parameter: &Parameter) -> String {
        let Parameter { name, kind, length, .. } = parameter;
        let is_f08 = self.routine.style.is_f08();
        let is_value = !raw_type(parameter, false).starts_with('*');
        if let Some(string) = self.string_limited_by(parameter) {
            return format!("{}.{}()", string.name, if is_value { "limit" } else { "size" });
        }
        match kind.class {
            Class::CommandLine(_) => return "0".into(),
            Class::Buffer if kind.name == "data" => {
                return format!("sentinels::data({name}, *{})", parameter.parts[1]);
            }
            Class::Buffer => return format!("sentinels::buffer({name})"),
            Class::Status(_) => return format!("sentinels::status({name})"),
            Class::Weights => return format!("sentinels::weights({name})"),
            Class::String => return self.string(parameter),
            Class::Strings(_) => return self.strings(parameter),
            Class::Integer(..) if kind.name == "error_codes" => {
                return format!("sentinels::error_codes({name})");
            }
            Class::Logical if is_value => return format!("logicals::to_c(*{name})"),
            Class::Logical if parameter.direction == Direction::In => {
                let count = match length {
                    Some(Length::Parameter(count)) => format!("*{count}"),
                    _ => "logicals::grid_dimensions(*comm)".into(),
                };
                return format!("logicals::array_to_c({name}, {count}).as_mut_ptr()");
            }
            Class::Index => self.index(parameter),
            Class::Pointer if kind.name == "detached" && is_f08 => {
                // Open MPI's programs have no `MPI_BUFFER_AUTOMATIC`.
                let restore = format!("sentinels::restore_automatic({name}.cast());");
                self.after.extend((self.family == Family::Mpich).then_some(restore));
            }
            // The argument is the buffer itself, which must not be written.
            Class::Pointer if kind.name == "detached" => {
                self.before.push(format!("let _ = {name}; let mut {name} = 0usize;"));
                return format!("(&raw mut {name}).cast()");
            }
            Class::Integer(..) if self.routine.narrows(parameter) => match length {
                _ if is_value => return format!("i64::from(*{name})"),
                Some(Length::Parameter(count)) => {
                    return format!("integers::widen({name}, *{count}).as_mut_ptr()");
                }
                _ => {
                    self.before.push(format!("let mut wide_{name} = 0;"));
                    self.after.push(format!("*{name} = wide_{name} as c_int;"));
                    return format!("&raw mut wide_{name}");
                }
            },
            Class::Handle(_) if kind.class.is_wide_handle() || self.family == Family::OpenMpi => {
                return self.handle(parameter, is_value);
            }
            _ if is_value => return format!("*{name}"),
            _ => {}
        }
        (*name).into()
    }

    /// Converts a handle, or an array of them, that is a pointer in C.
    fn handle(&mut self, parameter: &Parameter, is_value: bool) -> String {
        let name = parameter.name;
        let is_written = !matches!(parameter.direction, Direction::In | Direction::Ref);
        let Some(length) = parameter.length else {
            let wide = format!("handles::to_c(*{name}) as isize");
            if is_value {
                return wide;
            }
            self.before.push(format!("let mut wide_{name} = {wide};"));
            self.after
                .extend(is_written.then(|| format!("*{name} = handles::from_c(wide_{name} as Handle);")));
            return format!("&raw mut wide_{name}");
        };
        let count = match length {
            Length::Parameter(count) => format!("*{count}"),
            _ => self.implied_count(name),
        };
        self.before.push(format!("let mut wide_{name} = handles::Array::new();"));
        self.after.extend(is_written.then(|| format!("wide_{name}.store({name});")));
        format!("wide_{name}.load({name}, {count})")
    }

    /// Generates the number of handles that C reads from an array whose length is no argument.
    fn implied_count(&self, array: &str) -> String {
        match (self.routine.function.procedure.stem, array) {
            ("Alltoallw", "sendtypes") => "peers::sent_to(sendbuf, *comm)",
            ("Alltoallw", "recvtypes") => "peers::all(*comm)",
            ("Neighbor_alltoallw", "sendtypes") => "peers::neighbours(*comm).destinations",
            ("Neighbor_alltoallw", "recvtypes") => "peers::neighbours(*comm).sources",
            ("Comm_spawn_multiple", _) => "commands::significant(*count, *root, *comm) as c_int",
            (procedure, _) => panic!("{procedure}: nothing gives the length of {array}"),
        }
        .into()
    }

    fn string_limited_by(&self, limit: &Parameter) -> Option<&'a Parameter> {
        let length = Some(Length::Parameter(limit.name));
        self.routine.parameters().find(|it| it.kind.class == Class::String && it.length == length)
    }

    fn string(&mut self, parameter: &Parameter) -> String {
        let name = parameter.name;
        self.hidden.push(format!("{name}_length: usize"));
        let variable = format!("{name}, {name}_length");
        let (limit, finish) = match parameter.length {
            None => return format!("strings::input({variable}, {}).as_mut_ptr()", parameter.stripped),
            Some(Length::Constant(size)) => {
                (format!("strings::Output::new({variable}, {size})"), "()".into())
            }
            Some(Length::Parameter(limit)) => {
                let is_returned =
                    self.routine.parameters().any(|p| p.name == limit && p.direction != Direction::In);
                let finish = if is_returned { format!("_with_length({limit})") } else { "()".into() };
                (format!("strings::Output::limited({variable}, *{limit})"), finish)
            }
            Some(Length::Implied) => panic!("{name}: a returned string needs a length"),
        };
        self.before.push(format!("let mut {name} = {limit};"));
        self.after.push(format!("{name}.finish{finish};"));
        format!("{name}.text()")
    }

    fn strings(&mut self, parameter: &Parameter) -> String {
        let Parameter { name, kind, parts, .. } = parameter;
        let count = parts.first().map_or("1".into(), |count| format!("*{count}"));
        self.hidden.push(format!("{name}_length: usize"));
        let count = format!("commands::significant({count}, *root, *comm)");
        self.before.push(format!(
            "let mut {name} = commands::{}({name}.cast(), {name}_length, {count});",
            kind.name
        ));
        format!("{name}.pointer()")
    }

    /// Makes an index count from one. What a failed call leaves unwritten must not be counted from one.
    fn index(&mut self, parameter: &Parameter) {
        let name = parameter.name;
        let (preset, count) = match parameter.parts.first() {
            Some(count) => (count, format!("*{count}")),
            None => (&name, "1".into()),
        };
        self.before.push(format!("*{preset} = MPI_UNDEFINED;"));
        self.after.push(format!("integers::count_from_one({name}, {count});"));
    }
}
