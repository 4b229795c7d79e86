//! Generates part of the Java bindings: the constants, and the JNI method for each C procedure.
//! The public classes are in `runtime/java`.

mod marshalling;

use crate::Abi;
use crate::constants::constants;
use crate::kinds::Class;
use crate::kit::File;
use crate::procedure::{Access, Function, Procedure};
use crate::table::procedures;
use marshalling::{Marshalled, marshal_all};

const BUFFER: &str = "java.nio.Buffer";

/// Generates what the `written` Java sources need beside them. `Native` has only the procedures that they call.
pub fn generated(written: &str) -> Vec<File> {
    let procedures = procedures();
    let called =
        procedures.iter().filter(|procedure| written.contains(&format!("Native.{}(", procedure.name)));
    let calls: Vec<Call> = called
        .filter_map(|procedure| Some(Call { procedure, parameters: marshal_all(procedure)? }))
        .collect();
    let handles = fields(|c_type| c_type != "MPI_Offset" && c_type.starts_with("MPI_"), "static final long");
    let numbers = fields(|c_type| ["int", "MPI_Offset"].contains(&c_type), "public static final int");
    let methods: String = calls.iter().map(Call::java).collect();
    let functions: String = calls.iter().map(Call::c).collect();
    vec![
        File {
            path: "mpi/Constant.java",
            text: format!(
                "package mpi;\n\n/** MPI's integer constants, which {{@link MPI}} inherits. Generated. */\n\
                 public class Constant {{\n    Constant() {{}}\n\n{numbers}}}\n"
            ),
        },
        File {
            path: "mpi/Native.java",
            text: format!(
                "package mpi;\n\n/** MPI's predefined handles and C procedures. Generated. */\n\
                 final class Native {{\n{handles}{methods}}}\n"
            ),
        },
        File {
            path: "jni/entry_points.c",
            text: format!("/* Generated. */\n#include <mpi.h>\n\n#include \"support.h\"\n{functions}"),
        },
    ]
}

fn fields(is_wanted: fn(&str) -> bool, modifiers: &str) -> String {
    let constants = constants(Abi::Mpich);
    let wanted = constants.iter().filter(|it| is_wanted(it.c_type) && !it.c_type.ends_with('*'));
    let named = wanted.filter_map(|it| Some((it.name.strip_prefix("MPI_")?, it.number()?)));
    named
        .filter(|(name, _)| !name.starts_with("T_"))
        .map(|(name, value)| {
            let guard = if name.starts_with(char::is_numeric) { "_" } else { "" };
            format!("    {modifiers} {guard}{name} = {value};\n")
        })
        .collect()
}

struct Call<'a> {
    procedure: &'a Procedure,
    parameters: Vec<Marshalled>,
}

impl Call<'_> {
    fn each<'a, T>(&'a self, field: impl Fn(&'a Marshalled) -> Option<T>) -> Vec<T> {
        self.parameters.iter().filter_map(field).collect()
    }

    fn has_slots(&self) -> bool {
        self.parameters.iter().any(|it| it.slot.is_some())
    }

    /// Returns the type, name and value of each argument of the native method.
    fn raw_arguments(&self) -> Vec<(&str, &str, &str)> {
        let mut arguments = self.each(|it| it.raw.as_ref().map(|(java, value)| (*java, &*it.name, &**value)));
        arguments.extend(self.each(|it| it.direct.as_ref().map(|(name, value)| (BUFFER, &**name, &**value))));
        arguments.extend(self.has_slots().then_some(("long", "slots", "frame.address")));
        arguments
    }

    fn raw_result(&self) -> &'static str {
        match self.procedure.returns.as_ref().map(|kind| kind.class) {
            None => "int",
            Some(Class::Double) => "double",
            Some(_) => "long",
        }
    }

    /// Generates a method that takes Java's objects and returns the outputs, in a record if there are several.
    fn java(&self) -> String {
        let name = &self.procedure.name;
        let raw_result = self.raw_result();
        let raw = self.raw_arguments();
        let raw_declared = list(&raw, |(java, name, _)| format!("{java} {name}"));
        let call = format!("call{name}({})", list(&raw, |(.., value)| value.to_string()));
        let mut text = format!("\n    private static native {raw_result} call{name}({raw_declared});\n");

        let mut body = self.each(|it| it.before.clone());
        body.push(format!("{raw_result} returned = {call}"));
        body.extend(self.each(|it| it.regardless.clone()));
        let mut outputs =
            self.each(|it| it.output.as_ref().map(|(java, value)| (*java, &*it.name, &**value)));
        match self.procedure.returns {
            Some(_) => outputs.push((raw_result, "returned", "returned")),
            None => body.push("frame.check(returned)".into()),
        }
        body.extend(self.each(|it| it.after.clone()));
        let result = match outputs[..] {
            [] => "void".into(),
            [(java, _, value)] => {
                body.push(format!("return {value}"));
                java.into()
            }
            _ => {
                let fields = list(&outputs, |(java, name, _)| format!("{java} {name}"));
                text += &format!("    record {name}_outputs({fields}) {{}}\n");
                body.push(format!("return new {name}_outputs({})", list(&outputs, |it| it.2.into())));
                format!("{name}_outputs")
            }
        };
        let declared = self.each(|it| it.declared.map(|java| format!("{java} {}", it.name))).join(", ");
        let enter = if self.procedure.access == Access::Running { "enterRunning" } else { "enter" };
        let body: String = body.iter().map(|statement| format!("            {statement};\n")).collect();
        format!(
            "{text}    static {result} {name}({declared}) throws MPIException {{\n        \
             try (Frame frame = Frame.{enter}()) {{\n{body}        }}\n    }}\n"
        )
    }

    /// Generates the native function. Its arguments are numbers, addresses and direct buffers, so it never has to wait
    /// for the JVM.
    fn c(&self) -> String {
        let symbol = self.procedure.name.replace('_', "_1");
        let result = self.raw_result();
        let declare = |(java, name, _)| format!(", j{} {name}", if java == BUFFER { "object" } else { java });
        let declared: String = self.raw_arguments().into_iter().map(declare).collect();
        let (mut loads, mut stores) = (String::new(), String::new());
        for (name, (index, c_type)) in self.each(|it| Some((&it.name, it.slot.as_ref()?))) {
            loads += &format!("    {c_type} {name} = ({c_type})(intptr_t)((jlong *)slots)[{index}];\n");
            stores += &format!("    ((jlong *)slots)[{index}] = (intptr_t){name};\n");
        }
        let function = Function { procedure: self.procedure, large: false }.name();
        let arguments = list(&self.parameters, |it| it.c_argument.clone());
        format!(
            "\nJNIEXPORT j{result} JNICALL Java_mpi_Native_call{symbol}(JNIEnv *jvm, jclass owner{declared})\n\
             {{\n{loads}    j{result} returned = {function}({arguments});\n{stores}    return returned;\n}}\n"
        )
    }
}

fn list<T>(items: &[T], render: impl Fn(&T) -> String) -> String {
    items.iter().map(render).collect::<Vec<_>>().join(", ")
}
