//! Other people's code inside Weft's own programs and libraries, and the terms that must travel with it.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

/// The notices' place in a variant's folder, and below the root for the `weft` command.
pub const FILE: &str = "share/doc/NOTICES.txt";

/// The part of Weft that holds some crates.
#[derive(Clone, Copy, PartialEq)]
pub enum Holder {
    /// The bundled libraries, the wrappers and the launcher.
    Runtime,
    /// `weft`, which has a copy of the runtime to install.
    Command,
}

/// A crate that is compiled into Weft, with its licence.
#[derive(Deserialize)]
pub struct Crate {
    pub name: String,
    pub version: String,
    /// An SPDX expression.
    pub license: String,
    in_runtime: bool,
    in_command: bool,
    texts: Vec<String>,
}

pub fn crates(holder: Holder) -> impl Iterator<Item = &'static Crate> {
    static ALL: LazyLock<Vec<Crate>> = LazyLock::new(|| {
        serde_json::from_str(include_str!(concat!(env!("OUT_DIR"), "/crates.json")))
            .expect("build.rs wrote it")
    });
    ALL.iter().filter(move |it| it.in_runtime || it.in_command && holder == Holder::Command)
}

/// Returns each distinct text once, under the names of the crates that have it.
pub fn text(holder: Holder) -> String {
    let what = match holder {
        Holder::Runtime => "This variant's libraries, wrappers and launcher hold",
        Holder::Command => "The weft command holds",
    };
    let mut notices = format!(
        "{what} the following software.\n\n\
         Rust's standard library, by the Rust Project Developers: MIT OR Apache-2.0\n\
         The GNU C Library, in the wrappers and the launcher: LGPL-2.1-or-later\n    \
         Its terms and source are at https://www.gnu.org/software/libc/\n"
    );
    let mut owners: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for Crate { name, version, license, texts, .. } in crates(holder) {
        notices += &format!("{name} {version}: {license}\n");
        for text in texts {
            owners.entry(text.trim_matches('\n')).or_default().push(format!("{name} {version}"));
        }
    }
    let rule = "=".repeat(80);
    for (text, names) in owners {
        notices += &format!("\n{rule}\n{}\n{rule}\n\n{text}\n", textwrap::fill(&names.join(", "), 80));
    }
    notices
}
