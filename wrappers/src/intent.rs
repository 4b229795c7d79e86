//! What a compiler will do with an argument list. Options are read with their values, so that the `-c`
//! of `-o -c` is a file name and not a mode.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use crate::{nvcc, response_file};

/// Options whose value is the next word, in the drivers of GCC, Clang, Intel and NVIDIA HPC.
#[rustfmt::skip]
pub const TAKES_VALUE: &[&str] = &[
    "-o", "-D", "-U", "-I", "-L", "-A", "-B", "-J", "-T", "-e", "-u", "-z", "-MF", "-MT", "-MQ", "-MJ",
    "-include", "-include-pch", "-imacros", "-idirafter", "-iprefix", "-iquote", "-isysroot", "-isystem",
    "-isystem-after", "-imultilib", "-imultiarch", "-iwithprefix", "-iwithprefixbefore", "-ivfsoverlay",
    "-Xassembler", "-Xpreprocessor", "-Xclang", "-Xflang", "-Xanalyzer", "-Xcompiler", "-Xopenmp-target",
    "-Xarch_host", "-Xarch_device", "-Xcuda-ptxas", "-Xcuda-fatbinary", "-mllvm", "-mmlir", "-target",
    "-aux-info", "-dumpbase", "-dumpbase-ext", "-dumpdir", "-specs", "-wrapper", "-rpath", "-resource-dir",
    "-module", "-module-dir", "-fintrinsic-modules-path", "-serialize-diagnostics", "-working-directory",
    "--output", "--param", "--sysroot", "--specs", "--config", "--include", "--imacros", "--prefix",
    "--define-macro", "--undefine-macro", "--include-directory", "--library-directory", "--entry",
    "--for-assembler", "--force-link", "--serialize-diagnostics", "--print-file-name", "--print-prog-name",
];

/// The options that stop a compiler before it links. `-r` is among them: a partial link leaves MPI's symbols for the
/// final one.
#[rustfmt::skip]
pub const STOPS_BEFORE_LINKING: &[&str] = &[
    "-c", "-E", "-S", "-M", "-MM", "-r", "-fsyntax-only", "-syntax-only", "-EP", "-emit-ast",
    "--compile", "--preprocess", "--assemble", "--dependencies", "--user-dependencies", "--precompile",
    "--analyze",
];

const HEADER_SUFFIXES: &[&str] = &[".h", ".hh", ".H", ".hp", ".hxx", ".hpp", ".HPP", ".h++", ".tcc"];
const LINKABLE_SUFFIXES: &[&str] = &[".o", ".a", ".so"];

/// Which of MPI's flags a call needs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Needs {
    Nothing,
    Compile,
    CompileAndLink,
}

/// The meaning of the word after an option.
#[derive(Clone, Copy)]
enum Value {
    Opaque,
    Language,
    Library,
    LinkerWord,
}

/// What the words read so far ask of the compiler.
#[derive(Default)]
pub struct Intent {
    pub files: Vec<PathBuf>,
    pub verbose: bool,
    pub links_statically: bool,
    pub chooses_dynamic_tags: bool,
    is_for_nvcc: bool,
    has_linkable_input: bool,
    stops_before_linking: bool,
    /// Whether `-x` has said that the inputs are headers; `None` while suffixes decide.
    inputs_are_headers: Option<bool>,
    pub(crate) options_ended: bool,
    awaited: Option<Value>,
    /// How many response files have been read on behalf of other ones.
    nested_files: usize,
}

impl Intent {
    pub(crate) fn for_nvcc() -> Intent {
        Intent { is_for_nvcc: true, ..Intent::default() }
    }

    /// Returns which of MPI's flags the call needs.
    pub fn needs(&self) -> Needs {
        // An option still waiting for its value would take the first added flag for it.
        if self.awaited.is_some() || !self.has_input() {
            Needs::Nothing
        } else if self.stops_before_linking || !self.has_linkable_input {
            Needs::Compile
        } else {
            Needs::CompileAndLink
        }
    }

    /// Returns the flags that a query shows. A query with no input describes a call that has one.
    pub fn needs_when_shown(&self) -> Needs {
        match (self.has_input(), self.stops_before_linking) {
            (true, _) => self.needs(),
            (false, true) => Needs::Compile,
            (false, false) => Needs::CompileAndLink,
        }
    }

    pub fn has_input(&self) -> bool {
        self.has_linkable_input || !self.files.is_empty()
    }

    /// Whether the next word could be an option.
    pub(crate) fn expects_option(&self) -> bool {
        self.awaited.is_none() && !self.options_ended
    }

    /// Takes in one more word, or all those of a response file.
    pub(crate) fn read(&mut self, word: &[u8]) {
        let mut nested_files = self.nested_files;
        response_file::expand(word, &mut nested_files, |word| self.read_word(word));
        self.nested_files = nested_files;
    }

    fn read_word(&mut self, word: &[u8]) {
        if let Some(value) = self.awaited.take() {
            self.read_value(value, word);
        } else if self.options_ended || word == b"-" || !word.starts_with(b"-") {
            self.has_linkable_input |=
                !self.inputs_are_headers.unwrap_or(ends_with_any(word, HEADER_SUFFIXES));
            self.files.push(OsStr::from_bytes(word).into());
        } else {
            self.read_option(word);
        }
    }

    fn read_option(&mut self, option: &[u8]) {
        let is_among = |options: &[&str]| options.iter().any(|known| known.as_bytes() == option);
        match option {
            _ if self.is_for_nvcc && is_among(nvcc::TAKES_VALUE) => self.awaited = Some(Value::Opaque),
            _ if self.is_for_nvcc && is_among(nvcc::STOPS_BEFORE_LINKING) => self.stops_before_linking = true,
            b"--" => self.options_ended = true,
            b"-v" => self.verbose = true,
            b"-static" | b"--static" | b"-static-pie" | b"--static-pie" => self.links_statically = true,
            b"-x" | b"--language" => self.awaited = Some(Value::Language),
            b"-l" => self.awaited = Some(Value::Library),
            b"-Xlinker" | b"--for-linker" => self.awaited = Some(Value::LinkerWord),
            [b'-', b'x', language @ ..] if !is_processor_choice(language) => {
                self.read_value(Value::Language, language);
            }
            [b'-', b'l', library @ ..] => self.read_value(Value::Library, library),
            [b'-', b'W', b'l', b',', words @ ..] => {
                words.split(|&byte| byte == b',').for_each(|word| self.read_value(Value::LinkerWord, word));
            }
            _ if is_among(TAKES_VALUE) => self.awaited = Some(Value::Opaque),
            _ => self.stops_before_linking |= is_among(STOPS_BEFORE_LINKING),
        }
    }

    fn read_value(&mut self, value: Value, word: &[u8]) {
        match value {
            Value::Opaque => {}
            Value::Language => {
                self.inputs_are_headers = (word != b"none").then(|| word.ends_with(b"-header"))
            }
            Value::Library => self.has_linkable_input = true,
            Value::LinkerWord => {
                self.chooses_dynamic_tags |= word.ends_with(b"able-new-dtags");
                self.has_linkable_input |= word.starts_with(b"-l") || ends_with_any(word, LINKABLE_SUFFIXES);
            }
        }
    }
}

/// Whether the value of `-x` chooses a processor. Intel's `-xHost` and `-xCORE-AVX2` name no language.
fn is_processor_choice(value: &[u8]) -> bool {
    value.first().is_some_and(u8::is_ascii_uppercase)
}

fn ends_with_any(word: &[u8], suffixes: &[&str]) -> bool {
    suffixes.iter().any(|suffix| word.ends_with(suffix.as_bytes()))
}
