//! The command line.

mod cli;

use std::process::ExitCode;

use tilegen_generator::BadInput;

/// Rendering frees on one thread what another allocated, and takes a fifth longer with the system's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let Err(error) = cli::run() else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    ExitCode::from(if error.is::<BadInput>() { 2 } else { 1 })
}
