//! What a compiler will do with an argument list. Options are read with their values, so that the `-c`
//! of `-o -c` is a file name and not a mode.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use crate::error::Error;
use crate::names::Language;
use crate::query::Query;
use crate::{nvcc, response_file};

/// Options whose value is the next word, in the drivers of GCC, Clang, Intel and NVIDIA HPC.
#[rustfmt::skip]
const TAKES_VALUE: &[&str] = &[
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

/// `-r` is among them: a partial link leaves MPI's symbols for the final one.
#[rustfmt::skip]
const STOPS_BEFORE_LINKING: &[&str] = &[
    "-c", "-E", "-S", "-M", "-MM", "-r", "-fsyntax-only", "-syntax-only", "-EP", "-emit-ast",
    "--compile", "--preprocess", "--assemble", "--dependencies", "--user-dependencies", "--precompile",
    "--analyze",
];

const HEADER_SUFFIXES: &[&str] = &[".h", ".hh", ".H", ".hp", ".hxx", ".hpp", ".HPP", ".h++", ".tcc"];
const LINKABLE_SUFFIXES: &[&str] = &[".o", ".a", ".so"];

/// GCC's own limit, which also ends a file that names itself.
const MOST_RESPONSE_FILES: usize = 2000;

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
    /// From `-x`; `None` while suffixes decide.
    inputs_are_headers: Option<bool>,
    options_ended: bool,
    awaited: Option<Value>,
    response_files: usize,
}

/// A wrapper's command line, with its own options taken out.
#[derive(Default)]
pub struct Arguments {
    pub options: Vec<OsString>,
    /// Clang's `--` and the inputs after it, which MPI's flags must precede.
    pub after_options: Vec<OsString>,
    pub intent: Intent,
    pub query: Option<Query>,
    pub compiler: Option<(&'static str, OsString)>,
    pub no_rpath: bool,
}

impl Arguments {
    pub fn parse(words: Vec<OsString>, language: Language) -> Result<Arguments, Error> {
        let mut arguments = Arguments::default();
        for word in words {
            if arguments.intent.expects_option() && arguments.take_own(word.as_bytes(), language)? {
                continue;
            }
            arguments.intent.read(word.as_bytes());
            match arguments.intent.options_ended {
                true => arguments.after_options.push(word),
                false => arguments.options.push(word),
            }
        }
        Ok(arguments)
    }

    /// The command line can name its own compiler, so only now is it known to be nvcc's.
    pub fn read_again_for_nvcc(&mut self) {
        self.intent = Intent { is_for_nvcc: true, ..Intent::default() };
        self.options.iter().chain(&self.after_options).for_each(|word| self.intent.read(word.as_bytes()));
        // nvcc has many ways to pass a list to the linker.
        self.intent.chooses_dynamic_tags |=
            self.options.iter().any(|word| word.to_string_lossy().contains("able-new-dtags"));
    }

    fn take_own(&mut self, word: &[u8], language: Language) -> Result<bool, Error> {
        let names_compiler = |option: &&'static str| Some((*option, word.strip_prefix(option.as_bytes())?));
        if let Some(query) = Query::parse(word)? {
            self.query.get_or_insert(query);
        } else if let Some((option, command)) = language.options().iter().find_map(names_compiler) {
            self.compiler = Some((option, OsStr::from_bytes(command).into()));
        } else if word == b"-norpath" {
            self.no_rpath = true;
        } else {
            return Ok(false);
        }
        Ok(true)
    }
}

impl Intent {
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

    /// A query with no input describes a call that has one.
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

    fn expects_option(&self) -> bool {
        self.awaited.is_none() && !self.options_ended
    }

    fn read(&mut self, word: &[u8]) {
        let Some(words) = response_file::expand(word) else { return self.read_word(word) };
        let mut open_files = vec![words.into_iter()];
        while let Some(file) = open_files.last_mut() {
            let Some(word) = file.next() else {
                open_files.pop();
                continue;
            };
            match (self.response_files < MOST_RESPONSE_FILES).then(|| response_file::expand(&word)).flatten()
            {
                Some(words) => {
                    self.response_files += 1;
                    open_files.push(words.into_iter());
                }
                None => self.read_word(&word),
            }
        }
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

/// Intel's `-xHost` and `-xCORE-AVX2` name no language.
fn is_processor_choice(value: &[u8]) -> bool {
    value.first().is_some_and(u8::is_ascii_uppercase)
}

fn ends_with_any(word: &[u8], suffixes: &[&str]) -> bool {
    suffixes.iter().any(|suffix| word.ends_with(suffix.as_bytes()))
}

#[cfg(test)]
pub mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;

    pub fn seeded() -> ProptestConfig {
        ProptestConfig {
            rng_seed: RngSeed::Fixed(12),
            failure_persistence: None,
            ..ProptestConfig::default()
        }
    }

    #[derive(Debug, Clone)]
    enum Piece {
        Input(&'static [&'static str]),
        Mode(&'static str),
        Inert(Vec<&'static str>),
    }

    fn piece() -> impl Strategy<Value = Piece> {
        const INPUTS: &[&[&str]] = &[&["a.c"], &["b c.o"], &["-"], &["-lfoo"], &["-l", "-c"], &["-Wl,x.a"]];
        const MISLEADING: &[&str] = &["-c", "-E", "-S", "-M", "a.c", "-", "--", "-o", "-show", "-norpath"];
        let with_value = prop_oneof![select(TAKES_VALUE), Just("-Xlinker")];
        prop_oneof![
            select(INPUTS).prop_map(Piece::Input),
            select(STOPS_BEFORE_LINKING).prop_map(Piece::Mode),
            select(&["-O2", "-MD", "-v", "-shared", "-cpp", "-Wl,-E"][..])
                .prop_map(|o| Piece::Inert(vec![o])),
            (with_value, select(MISLEADING)).prop_map(|(option, value)| Piece::Inert(vec![option, value])),
        ]
    }

    fn words(pieces: &[Piece]) -> Vec<OsString> {
        let words = pieces.iter().flat_map(|piece| match piece {
            Piece::Input(words) => *words,
            Piece::Mode(word) => std::slice::from_ref(word),
            Piece::Inert(words) => words,
        });
        words.map(OsString::from).collect()
    }

    fn needs(words: Vec<OsString>) -> Needs {
        Arguments::parse(words, Language::C).unwrap().intent.needs()
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn only_inputs_and_modes_decide_and_every_word_is_kept(pieces in vec(piece(), 0..6)) {
            let has_input = pieces.iter().any(|piece| matches!(piece, Piece::Input(_)));
            let stops = pieces.iter().any(|piece| matches!(piece, Piece::Mode(_)));
            let arguments = Arguments::parse(words(&pieces), Language::C).unwrap();
            let expected = match (has_input, stops) {
                (false, _) => Needs::Nothing,
                (true, true) => Needs::Compile,
                (true, false) => Needs::CompileAndLink,
            };
            prop_assert_eq!(arguments.intent.needs(), expected);
            prop_assert_eq!(arguments.options, words(&pieces));
        }

        #[test]
        fn moving_any_tail_into_a_response_file_changes_nothing(pieces in vec(piece(), 0..6), cut in 0..12usize) {
            let mut head = words(&pieces);
            let tail = head.split_off(cut.min(head.len()));
            let file = tempfile::NamedTempFile::new().unwrap();
            let text: String = tail.iter().map(|word| format!("\"{}\"\r\n", word.display())).collect();
            std::fs::write(&file, text).unwrap();
            head.push(format!("@{}", file.path().display()).into());
            prop_assert_eq!(needs(head), needs(words(&pieces)));
        }
    }

    #[test]
    fn a_response_file_that_names_itself_ends() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let word = format!("@{}", file.path().display());
        std::fs::write(&file, format!("{word} {word} -c a.c")).unwrap();
        assert_eq!(needs(vec![word.into()]), Needs::Compile);
    }
}
