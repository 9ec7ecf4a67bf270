//! The command line.

mod cli;

use std::process::ExitCode;

use tilegen_generator::BadInput;

fn main() -> ExitCode {
    let Err(error) = cli::run() else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    ExitCode::from(if error.is::<BadInput>() { 2 } else { 1 })
}
