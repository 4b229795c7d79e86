//! A leading `~` is the home folder in every path, also where no shell has seen it: `--prefix=~/mpi`, or a file.

use std::path::{Path, PathBuf};

use clap::builder::{PathBufValueParser, TypedValueParser, ValueParser};

use crate::error::{Error, Result};

/// Replaces a leading `~` with the user's home folder.
pub fn expand(path: &Path) -> Result<PathBuf> {
    if !path.as_os_str().as_encoded_bytes().starts_with(b"~") {
        return Ok(path.into());
    }
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => Ok(home.join(rest).components().collect()),
        _ => Err(Error::usage(format!("cannot tell whose home folder {} is in", path.display()))
            .help("write the full path, or ~/ for your own home folder")),
    }
}

/// Makes every path that `command` and its subcommands take go through [`expand`].
pub fn expanding(command: clap::Command) -> clap::Command {
    let expand_argument = |argument: clap::Arg| {
        if argument.get_value_parser().type_id() != ValueParser::path_buf().type_id() {
            return argument;
        }
        argument.value_parser(PathBufValueParser::new().try_map(|path| expand(&path)))
    };
    command.mut_args(expand_argument).mut_subcommands(expanding)
}

/// Parses the command line, or exits with the usage.
pub fn parse_arguments<T: clap::Parser>() -> T {
    T::from_arg_matches(&expanding(T::command()).get_matches()).unwrap_or_else(|error| error.exit())
}
