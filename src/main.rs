use std::process::ExitCode;

fn main() -> ExitCode {
    match weft::cli::run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            error.print();
            ExitCode::from(error.status())
        }
    }
}
