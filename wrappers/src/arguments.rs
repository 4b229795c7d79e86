//! A wrapper's command line: its own options, and the words that are left for the compiler.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use crate::error::Error;
use crate::intent::Intent;
use crate::names::Language;
use crate::query::Query;

/// A wrapper's command line, with the wrapper's own options taken out.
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

    /// Reads the words again by nvcc's rules. The command line can name its own compiler, so only now is it known to be
    /// nvcc's.
    pub fn read_again_for_nvcc(&mut self) {
        self.intent = Intent::for_nvcc();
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

#[cfg(test)]
pub mod tests {
    use std::path::PathBuf;

    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::intent::{Needs, STOPS_BEFORE_LINKING, TAKES_VALUE};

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
    fn a_response_file_that_names_itself_is_read_once() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let word = format!("@{}", file.path().display());
        std::fs::write(&file, format!("{word} {word} -c a.c")).unwrap();
        let intent = Arguments::parse(vec![word.clone().into()], Language::C).unwrap().intent;
        assert_eq!(intent.needs(), Needs::Compile);
        assert_eq!(intent.files, [&word, &word, "a.c"].map(PathBuf::from));
    }
}
