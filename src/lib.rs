//! The `weft` command: config → plan → build → verify → package → notes.
//!
//! The modules are listed below in layers, and each imports only from its own layer and the earlier ones. No stage
//! imports a later one: where it needs a later stage's product, as the packages need the notes, `cli` passes it in.

#![forbid(unsafe_code)]

// Utilities, which know nothing of a distribution.
pub mod elf;
pub mod error;
pub mod files;
pub mod home;
pub mod output;
pub mod packaged;
pub mod parallel;
pub mod publish;
pub mod templates;
pub mod text;
pub mod version;

// The writers of package files, whose table the configuration reads.
pub mod package_format;

// What the site asks for.
pub mod config;

// What a prefix holds.
pub mod manifest;

// What follows from a manifest: modulefiles, defaults and notices.
pub mod defaults;
pub mod deprecation;
pub mod generated;

// This machine and its prefixes.
pub mod archive;
pub mod list;
pub mod prefix;
pub mod probe;
pub mod shell;

// The first stage: which variants there are, and which need building.
pub mod plan;

// The second stage: building and installing them.
pub mod build;

// The third stage: running the verification flows.
pub mod verify;

// The fourth stage: dividing the distribution into packages.
pub mod package;

// The last stage: the release notes.
pub mod notes;

// The commands that are not stages.
pub mod abi_diff;
mod checkpoint;
pub mod doctor;
mod export;
pub mod init;
pub mod inspect;
pub mod select;
mod tune;
pub mod undo;

// The command line, and the commands that run the stages.
pub mod cli;
