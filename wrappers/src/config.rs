//! `share/weft/wrapper.conf`: one `key = shell words` a line. It holds no path of the prefix, so the
//! prefix can move.

use std::fmt;
use std::str::FromStr;

use crate::names::{Language, WRAPPERS, Wrapper};

/// The file's place, relative to a variant's prefix.
pub const CONFIG_PATH: &str = "share/weft/wrapper.conf";
const FORMAT: &str = "1";

/// How a linked program finds the MPI library.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Rpath {
    /// `DT_RUNPATH`, which `LD_LIBRARY_PATH` overrides.
    #[default]
    Runpath,
    /// `DT_RPATH`, which it does not.
    Rpath,
    None,
}

/// What a variant's wrappers know of it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Config {
    pub variant: String,
    pub version: String,
    /// The C compiler. A compiler is a program and its first arguments; empty where the variant lacks the language.
    pub cc: Vec<String>,
    pub cxx: Vec<String>,
    pub fc: Vec<String>,
    pub nvcc: Vec<String>,
    pub javac: Vec<String>,
    /// Flags in `fc`'s own dialect, which no other family of compiler is given.
    pub fortran_flags: Vec<String>,
    pub rpath: Rpath,
}

#[derive(Debug, PartialEq, Eq)]
pub struct ConfigError(String);

impl Config {
    pub fn compiler(&self, language: Language) -> &[String] {
        match language {
            Language::C => &self.cc,
            Language::Cxx => &self.cxx,
            Language::Fortran => &self.fc,
            Language::Cuda => &self.nvcc,
            Language::Java => &self.javac,
        }
    }

    /// Returns the wrappers whose language this variant has a compiler for.
    pub fn wrappers(&self) -> impl Iterator<Item = Wrapper> {
        WRAPPERS.iter().copied().filter(|wrapper| !self.compiler(wrapper.language).is_empty())
    }

    /// Returns the text of `wrapper.conf`.
    pub fn render(&self) -> Result<String, ConfigError> {
        let mut text =
            format!("# Written by weft for this variant's wrapper compilers.\nformat = {FORMAT}\n");
        let entries: [(&str, &[String]); 9] = [
            ("variant", std::slice::from_ref(&self.variant)),
            ("version", std::slice::from_ref(&self.version)),
            ("cc", &self.cc),
            ("cxx", &self.cxx),
            ("fc", &self.fc),
            ("nvcc", &self.nvcc),
            ("javac", &self.javac),
            ("fortran_flags", &self.fortran_flags),
            ("rpath", &[self.rpath.to_string()]),
        ];
        for (key, words) in entries {
            let value = shlex::try_join(words.iter().map(String::as_str))
                .ok()
                .filter(|value| !value.contains('\n'))
                .ok_or_else(|| {
                    ConfigError(format!("{key} holds a line break or a NUL; remove it: {words:?}"))
                })?;
            text += format!("{key} = {value}").trim_end_matches(' ');
            text.push('\n');
        }
        Ok(text)
    }

    fn read_line(&mut self, line: &str) -> Result<(), ConfigError> {
        let (key, value) =
            line.split_once('=').ok_or_else(|| ConfigError("expected `key = value`".into()))?;
        let words = shlex::split(value).ok_or_else(|| ConfigError("a quote is not closed".into()))?;
        match key.trim() {
            "format" if words == [FORMAT] => {}
            "format" => return Err(ConfigError(format!("this wrapper reads format {FORMAT} only"))),
            "variant" => self.variant = words.join(" "),
            "version" => self.version = words.join(" "),
            "cc" => self.cc = words,
            "cxx" => self.cxx = words,
            "fc" => self.fc = words,
            "nvcc" => self.nvcc = words,
            "javac" => self.javac = words,
            "fortran_flags" => self.fortran_flags = words,
            "rpath" => self.rpath = words.join(" ").parse()?,
            unknown => return Err(ConfigError(format!("unknown key {unknown:?}"))),
        }
        Ok(())
    }
}

impl FromStr for Config {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Config, ConfigError> {
        let mut config = Config::default();
        for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
            let line = line.trim_ascii();
            if !line.is_empty() && !line.starts_with('#') {
                config.read_line(line).map_err(|error| ConfigError(format!("line {number}: {error}")))?;
            }
        }
        Ok(config)
    }
}

impl FromStr for Rpath {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Rpath, ConfigError> {
        match text {
            "runpath" => Ok(Rpath::Runpath),
            "rpath" => Ok(Rpath::Rpath),
            "none" => Ok(Rpath::None),
            _ => Err(ConfigError(format!("{text:?} is not an rpath policy; use runpath, rpath or none"))),
        }
    }
}

impl fmt::Display for Rpath {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Rpath::Runpath => "runpath",
            Rpath::Rpath => "rpath",
            Rpath::None => "none",
        })
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for ConfigError {}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    const WORD: &str = "[ -~\t\ré\u{a0}]{0,8}";

    proptest! {
        #![proptest_config(crate::arguments::tests::seeded())]

        #[test]
        fn what_is_written_reads_back_however_it_is_saved(variant in WORD, cc in vec(WORD, 0..4)) {
            let config = Config { variant, cc, rpath: Rpath::None, ..Config::default() };
            let text = config.render().unwrap();
            prop_assert_eq!(&text.parse::<Config>().unwrap(), &config);
            let saved = format!("\u{feff}{}", text.replace('\n', "\r\n\r\n"));
            prop_assert_eq!(saved.parse::<Config>().unwrap(), config);
        }
    }

    #[test]
    fn a_value_cannot_start_a_line_of_its_own() {
        let config = Config { variant: "a\ncc = other".into(), ..Config::default() };
        assert!(config.render().unwrap_err().to_string().starts_with("variant holds a line break"));
    }

    #[test]
    fn errors_name_the_line() {
        for wrong in ["format = 2", "ccc = gcc", "cc = 'gcc", "rpath = yes", "gcc"] {
            let error = format!("# note\n{wrong}").parse::<Config>().unwrap_err();
            assert!(error.to_string().starts_with("line 2: "), "{error}");
        }
    }
}
