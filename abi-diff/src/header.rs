//! The names in an MPI's own headers, from the preprocessor's output.

use std::collections::{BTreeMap, BTreeSet};

/// The macros and identifiers that an MPI's own headers have.
#[derive(Default)]
pub struct Header {
    pub macros: BTreeMap<String, Macro>,
    /// Every identifier outside the directives. The probe finds out which of them are declared.
    pub identifiers: BTreeSet<String>,
}

pub struct Macro {
    pub takes_arguments: bool,
    /// The text after the macro's name.
    pub definition: String,
}

impl Header {
    pub fn parse(preprocessed: &str) -> Header {
        let mut header = Header::default();
        let mut own_files = BTreeSet::new();
        let mut in_own_file = false;
        for line in preprocessed.lines() {
            if let Some((file, flags)) = line_marker(line) {
                let file_name = file.rsplit('/').next().unwrap_or(file);
                let entering = flags.contains('1');
                let is_system = flags.contains('3');
                if entering && !file.starts_with('<') && (!is_system || file_name.starts_with("mpi")) {
                    own_files.insert(file);
                }
                in_own_file = own_files.contains(file);
            } else if in_own_file {
                header.read_line(line);
            }
        }
        header
    }

    fn read_line(&mut self, line: &str) {
        if let Some(rest) = line.strip_prefix("#define ") {
            let (name, rest) = rest.split_at(rest.find([' ', '(']).unwrap_or(rest.len()));
            // Empty ones are include guards and attributes.
            if !rest.trim().is_empty() {
                let definition =
                    Macro { takes_arguments: rest.starts_with('('), definition: rest.trim().into() };
                self.macros.insert(name.into(), definition);
            }
        } else if let Some(name) = line.strip_prefix("#undef ") {
            self.macros.remove(name.trim());
        } else if !line.starts_with('#') {
            self.identifiers.extend(identifiers(line).map(String::from));
        }
    }
}

impl Macro {
    /// Returns the definition without its parameters' names, spacing or parentheses.
    pub fn essence(&self) -> String {
        let list =
            self.definition.split_once(')').filter(|_| self.takes_arguments).map_or("", |(list, _)| list);
        let parameters: Vec<_> = identifiers(list).collect();
        let mut essence = String::new();
        for piece in self.definition.split_inclusive(|c| !is_in_identifier(c)) {
            let word = piece.trim_end_matches(|c| !is_in_identifier(c));
            match parameters.iter().position(|parameter| *parameter == word) {
                Some(position) => essence += &format!("${position}"),
                None => essence += word,
            }
            essence.extend(piece[word.len()..].chars().filter(|c| !" ()".contains(*c)));
        }
        essence
    }
}

/// Returns the C identifiers in `text`.
pub fn identifiers(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c| !is_in_identifier(c)).filter(|word| word.starts_with(|c: char| !c.is_ascii_digit()))
}

fn is_in_identifier(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// `# 12 "file" flags`
fn line_marker(line: &str) -> Option<(&str, &str)> {
    line.strip_prefix("# ")?.split_once('"')?.1.rsplit_once('"')
}

/// Whether programs may use this constant or type. The rest describe the vendor's build.
pub fn is_public(name: &str) -> bool {
    const NAMESPACES: &[&str] = &["MPI_", "MPIX_", "MPIO_", "PMPI_", "PMPIX_", "PMPIO_", "OMPI_COMM_TYPE_"];
    const BOOKKEEPING: &[&str] = &["VERSION", "_H", "_INCLUDED", "_DEFINED"];
    NAMESPACES.iter().any(|start| name.starts_with(start))
        && !BOOKKEEPING.iter().any(|end| name.ends_with(end))
}
