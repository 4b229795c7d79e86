//! The `weft` program, and the one place that turns an error into an exit status.

use std::process::ExitCode;

fn main() -> ExitCode {
    match weft::cli::run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            weft::output::note(error.render());
            ExitCode::from(error.status())
        }
    }
}
