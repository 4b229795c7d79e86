//! One error type. Each error names its cause, its place and, where there is one, its fix.

use std::fmt;
use std::ops::Range;
use std::path::Path;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

pub type Result<T> = std::result::Result<T, Error>;

/// A message for the user, with its exit status, and perhaps a place in a file and a fix.
#[derive(Debug, Clone)]
pub struct Error {
    status: u8,
    message: String,
    help: Option<String>,
    place: Option<Box<Place>>,
}

#[derive(Debug, Clone)]
struct Place {
    file: String,
    text: String,
    span: Range<usize>,
}

impl Error {
    /// Makes the error of a job that failed, with exit status 1.
    pub fn failed(message: impl Into<String>) -> Self {
        Error { status: 1, message: message.into(), help: None, place: None }
    }

    /// Makes the error of bad usage or configuration, with exit status 2.
    pub fn usage(message: impl Into<String>) -> Self {
        Error { status: 2, ..Error::failed(message) }
    }

    /// Adds the fix.
    pub fn help(self, help: impl Into<String>) -> Self {
        Error { help: Some(help.into()), ..self }
    }

    /// Adds the fix for a `word` that is not among `choices`.
    pub fn choices<T: AsRef<str>>(self, word: &str, choices: impl IntoIterator<Item = T>) -> Self {
        let choices: Vec<String> = choices.into_iter().map(|choice| choice.as_ref().into()).collect();
        let likeness = |choice: &String| {
            strsim::normalized_damerau_levenshtein(&word.to_lowercase(), &choice.to_lowercase())
        };
        let parts = Vec::from_iter(word.split([' ', ',']).filter(|part| !part.is_empty()));
        if parts.len() > 1 && parts.iter().all(|part| choices.iter().any(|choice| choice == part)) {
            return self.help(format!("name one; where a list is allowed, write {parts:?}"));
        }
        match choices.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
            Some(closest) if likeness(closest) >= 0.5 => self.help(format!("did you mean `{closest}`?")),
            Some(_) => self.help(format!("choose from: {}", choices.join(", "))),
            None => self,
        }
    }

    /// Points at `span` of the `text` of `file`.
    pub fn at(self, file: &str, text: &str, span: Range<usize>) -> Self {
        Error { place: Some(Box::new(Place { file: file.into(), text: text.into(), span })), ..self }
    }

    /// Makes this an error of usage or configuration.
    pub fn into_usage(self) -> Self {
        Error { status: 2, ..self }
    }

    /// Returns the message without its place or fix.
    pub fn cause(&self) -> &str {
        &self.message
    }

    pub fn status(&self) -> u8 {
        self.status
    }

    /// Renders the error with colours, which `output::note` drops off a terminal or under `NO_COLOR`.
    pub fn render(&self) -> String {
        let mut group = Group::with_title(Level::ERROR.primary_title(&self.message));
        if let Some(Place { file, text, span }) = self.place.as_deref() {
            let mark = AnnotationKind::Primary.span(span.clone());
            group = group.element(Snippet::source(text).path(file).annotation(mark));
        }
        if let Some(help) = &self.help {
            group = group.element(Level::HELP.message(help));
        }
        Renderer::styled().render(&[group])
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)?;
        if let Some(help) = &self.help {
            write!(f, "; {help}")?;
        }
        Ok(())
    }
}

impl std::error::Error for Error {}

/// Turns a lower layer's error into a failed job.
pub trait Context<T>: Sized {
    fn context(self, what: impl FnOnce() -> String) -> Result<T>;

    /// Reads "cannot VERB PATH: CAUSE".
    fn cannot(self, verb: &str, path: impl AsRef<Path>) -> Result<T> {
        self.context(|| format!("cannot {verb} {}", path.as_ref().display()))
    }
}

impl<T, E: fmt::Display> Context<T> for std::result::Result<T, E> {
    fn context(self, what: impl FnOnce() -> String) -> Result<T> {
        self.map_err(|cause| Error::failed(format!("{}: {cause}", what())))
    }
}
