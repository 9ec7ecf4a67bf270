//! The commands, one a file.

mod build;
mod cache;
mod chart;
mod compile_flags;
mod completions;
mod doctor;
mod drop_in;
mod explain;
mod explain_problems;
mod generate;
mod library;
mod list;
mod problem_flags;
mod problems;
mod selection;
mod stand_in;
mod tune;
mod verify;
mod worker;

use std::io;

use anyhow::Result;
use clap::{Parser, Subcommand};

const EXAMPLES: &str = "\
Examples:
  tilegen --kernels fixed_channels,few_channels      Write these kernels' manifest and sources to emitted/
  tilegen build --problems layers.csv                Compile a library of kernels fitted to your layers
  tilegen tune --problems layers.csv                 Time the candidates on the local GPU and keep the winners
  tilegen list --kernels 'wgrad*bf16' --architectures 90a
  tilegen explain sm90_f16 --architectures 80        Tell why a kernel is left out

Exit status: 0 for success, 2 for bad input, 1 for a failed job.";

/// Generates CUDA kernels at build time. Without a command, it runs `generate`.
#[derive(Debug, Parser)]
#[command(version, args_conflicts_with_subcommands = true, after_help = EXAMPLES)]
pub struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    generate: generate::Generate,
}

#[derive(Debug, Subcommand)]
enum Command {
    Generate(generate::Generate),
    Build(build::Build),
    List(list::List),
    Explain(explain::Explain),
    Problems(problems::Problems),
    Verify(verify::Verify),
    Doctor(doctor::Doctor),
    Cache(cache::Cache),
    Completions(completions::Completions),
    Tune(tune::Tune),
    #[command(hide = true)]
    Worker(worker::Worker),
}

pub fn run() -> Result<()> {
    Cli::parse_from(stand_in::arguments()?).run()
}

impl Cli {
    fn run(self) -> Result<()> {
        match self.command.unwrap_or(Command::Generate(self.generate)) {
            Command::Generate(command) => command.run(),
            Command::Build(command) => command.run(),
            Command::List(command) => only_prints(command.run()),
            Command::Explain(command) => only_prints(command.run()),
            Command::Problems(command) => only_prints(command.run()),
            Command::Verify(command) => command.run(),
            Command::Doctor(command) => command.run(),
            Command::Cache(command) => only_prints(command.run()),
            Command::Completions(command) => only_prints(command.run()),
            Command::Tune(command) => command.run(),
            Command::Worker(command) => command.run(),
        }
    }
}

/// A reader may stop early, as in `tilegen list | head`. That is a failure only where the exit status is a verdict.
fn only_prints(result: Result<()>) -> Result<()> {
    result.or_else(|error| match error.downcast_ref::<io::Error>() {
        Some(cause) if cause.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        _ => Err(error),
    })
}
