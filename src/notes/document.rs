//! The notes as structure. Each format's template lays out the same blocks, so they cannot disagree.

use serde::Serialize;

use crate::text::{self, markdown};

/// One file of the notes.
#[derive(Serialize)]
pub struct Document {
    /// The file's name without its extension, and the anchor in the HTML page.
    pub name: String,
    /// The stack's name, or "Distribution".
    pub label: String,
    pub title: String,
    /// The warning at the top, which is set when the release is unfit to publish.
    pub warning: Option<String>,
    pub sections: Vec<Section>,
}

#[derive(Serialize)]
pub struct Section {
    pub title: &'static str,
    pub blocks: Vec<Block>,
}

/// One piece of a section.
#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Block {
    Heading {
        text: String,
    },
    Paragraph {
        text: String,
    },
    List {
        items: Vec<String>,
    },
    Commands {
        lines: Vec<String>,
    },
    /// A table, whose first row is its heading.
    Table {
        rows: Vec<Vec<String>>,
    },
}

impl Block {
    pub fn heading(text: impl Into<String>) -> Self {
        Self::Heading { text: text.into() }
    }

    pub fn paragraph(text: impl Into<String>) -> Self {
        Self::Paragraph { text: text.into() }
    }

    /// Makes a list of `items`, or a paragraph if there are none.
    pub fn list_or(items: Vec<String>, otherwise: impl Into<String>) -> Self {
        if items.is_empty() { Self::paragraph(otherwise) } else { Self::List { items } }
    }

    pub fn table<const N: usize>(heading: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Self {
        Self::Table { rows: [heading.map(String::from)].into_iter().chain(rows).map(Vec::from).collect() }
    }

    pub fn as_text(&self) -> String {
        match self {
            Self::Heading { text } => text::underlined(text, "-"),
            Self::Paragraph { text } => text::hanging("", text),
            Self::List { items } => {
                Vec::from_iter(items.iter().map(|item| text::hanging("  * ", item))).join("\n")
            }
            Self::Commands { lines } => {
                Vec::from_iter(lines.iter().map(|line| text::fold_command(&format!("    {line}")))).join("\n")
            }
            Self::Table { rows } => text::table(rows),
        }
    }

    pub fn as_markdown(&self) -> String {
        let row = |cells: &Vec<String>| {
            format!("| {} |", Vec::from_iter(cells.iter().map(|it| markdown(it))).join(" | "))
        };
        let lines: Vec<String> = match self {
            Self::Heading { text } => vec![format!("### {}", markdown(text))],
            Self::Paragraph { text } => vec![markdown(text)],
            Self::List { items } => items.iter().map(|item| format!("- {}", markdown(item))).collect(),
            Self::Commands { lines } => [&["```sh".into()], &lines[..], &["```".into()]].concat(),
            Self::Table { rows } => {
                let mut lines = Vec::from_iter(rows.iter().map(row));
                lines.insert(1, "|---".repeat(rows[0].len()) + "|");
                lines
            }
        };
        lines.join("\n")
    }
}
