//! The one program behind `mpicc` and every other wrapper.

use std::path::Path;
use std::process::ExitCode;

fn main() -> ExitCode {
    let mut words = std::env::args_os();
    let called_as = words.next().unwrap_or_default();
    let called_as = Path::new(&called_as);
    weft_wrapper::run(called_as, words.collect()).unwrap_or_else(|error| {
        eprintln!("{}: {error}", called_as.file_name().unwrap_or_default().display());
        ExitCode::from(error.exit_status())
    })
}
