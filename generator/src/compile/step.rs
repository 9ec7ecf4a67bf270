//! A piece of work that the cache can stand in for: commands that turn files in an empty folder into other files.
//!
//! Commands name files by relative paths only. That keeps the user's paths out of nvcc's shell, the cache's keys and
//! the compiled code.

use std::{
    env,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, bail};
use itertools::Itertools;

use crate::{
    fingerprint::{self, digest_of},
    process,
    toolchain::Toolchain,
};

/// A compiler lists the headers that it read in this file, as a rule for make.
pub const DEPENDENCIES: &str = "dependencies.d";

/// Variables that change what the compilers or the linker do.
pub const VARIABLES: &[&str] = &[
    "NVCC_PREPEND_FLAGS",
    "NVCC_APPEND_FLAGS",
    "CUDAFE_FLAGS",
    "PTXAS_FLAGS",
    "CPATH",
    "CPLUS_INCLUDE_PATH",
    "LIBRARY_PATH",
    "LD_RUN_PATH",
];

#[derive(Debug, Default)]
pub struct Step {
    /// The file that messages call it by.
    pub title: String,
    /// The names of the kernels in it.
    pub kernels: Vec<String>,
    pub inputs: Vec<(String, Input)>,
    pub commands: Vec<(Tool, Vec<String>)>,
    /// Each output's name, and the names that the commands may have given it.
    pub outputs: Vec<(String, Vec<String>)>,
    /// About the most memory that it takes, in bytes.
    pub memory: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, strum::IntoStaticStr)]
pub enum Tool {
    Nvcc,
    HostCompiler,
    /// The host compiler, never through the launcher.
    HostDriver,
    Archiver,
}

#[derive(Debug)]
pub enum Input {
    Text(String),
    File { path: PathBuf, digest: String },
}

impl Input {
    pub fn file(path: PathBuf) -> Result<Self> {
        Ok(Self::File { digest: fingerprint::digest(&path)?, path })
    }
}

/// Makes a command's arguments from flags separated by spaces.
pub fn words(flags: &str) -> Vec<String> {
    flags.split_whitespace().map(str::to_owned).collect()
}

impl Step {
    /// An output that the commands give its own name.
    pub fn output(name: &str) -> (String, Vec<String>) {
        (name.to_owned(), vec![name.to_owned()])
    }

    /// A digest of all that decides the outputs, but for the headers, which only compiling reveals.
    pub fn key(&self, toolchain: &Toolchain) -> String {
        let tools = [toolchain.cuda.identity.clone(), toolchain.host.identity.clone()];
        let variables = VARIABLES.iter().map(|name| format!("{:?}", env::var_os(name)));
        let commands = self
            .commands
            .iter()
            .map(|(tool, arguments)| digest_of(arguments.iter().map(String::as_str).chain([<&str>::from(tool)])));
        let inputs = self.inputs.iter().map(|(name, input)| match input {
            Input::Text(contents) | Input::File { digest: contents, .. } => digest_of([name, contents]),
        });
        let outputs = self.outputs.iter().map(|(name, _)| name.clone());
        digest_of(tools.into_iter().chain(variables).chain(commands).chain(inputs).chain(outputs))
    }

    /// Puts the inputs in `work`.
    pub fn lay_out(&self, work: &Path) -> Result<()> {
        for (name, input) in &self.inputs {
            let place = work.join(name);
            fs_err::create_dir_all(place.parent().unwrap_or(work))?;
            match input {
                Input::Text(contents) => fs_err::write(place, contents)?,
                Input::File { path, .. } => symlink(path, place)?,
            }
        }
        Ok(())
    }

    /// Runs the commands in `work`, moves the outputs to `results`, and returns what the commands printed.
    pub fn run(&self, work: &Path, results: &Path, toolchain: &Toolchain, launcher: Option<&Path>) -> Result<String> {
        let mut log = String::new();
        for (tool, arguments) in &self.commands {
            let mut command = tool.command(toolchain, launcher);
            let program = command.get_program().display().to_string();
            let output = process::output(command.args(arguments).current_dir(work));
            let output = output.with_context(|| format!("cannot run {program}"))?;
            log += &String::from_utf8_lossy(&[output.stdout, output.stderr].concat());
            if !output.status.success() {
                bail!(self.failure(&format!("{program} failed ({})", output.status), &log));
            }
        }
        for (name, candidates) in &self.outputs {
            let made = candidates.iter().map(|candidate| work.join(candidate)).find(|file| file.is_file());
            let made = made.with_context(|| self.failure(&format!("the compiler made no {name}"), &log))?;
            fs_err::rename(made, results.join(name))?;
        }
        Ok(log)
    }

    /// Blames the kernels that the compiler mentions, or else all in the file.
    fn failure(&self, why: &str, log: &str) -> String {
        const MOST_LINES: usize = 60;
        let diagnostics = diagnostics(log);
        let without_file_name = diagnostics.replace(&self.title, "");
        let mentioned = self.kernels.iter().filter(|name| without_file_name.contains(*name)).collect_vec();
        let subject = match (mentioned.is_empty(), self.kernels.is_empty()) {
            (_, true) => format!("cannot build {}", self.title),
            (true, _) => format!("cannot compile {}\n  from: {}", self.kernels.join(", "), self.title),
            (false, _) => format!("cannot compile {}\n  from: {}", mentioned.iter().join(", "), self.title),
        };
        let mut lines = diagnostics.lines();
        let shown = lines.by_ref().take(MOST_LINES).map(|line| format!("\n{line}")).join("");
        let rest = match lines.count() {
            0 => String::new(),
            count => format!("\n... and {count} more lines"),
        };
        format!("{subject}\n  why:  {why}{shown}{rest}")
    }
}

impl Tool {
    fn command(self, toolchain: &Toolchain, launcher: Option<&Path>) -> Command {
        let launched = |compiler: &Path| {
            let mut command = Command::new(launcher.unwrap_or(compiler));
            command.args(launcher.map(|_| compiler));
            command
        };
        match self {
            Self::Nvcc => {
                let mut nvcc = launched(&toolchain.cuda.nvcc);
                nvcc.arg("-ccbin").arg(&toolchain.host.compiler);
                nvcc
            }
            Self::HostCompiler => launched(&toolchain.host.compiler),
            Self::HostDriver => Command::new(&toolchain.host.compiler),
            Self::Archiver => Command::new(&toolchain.host.archiver),
        }
    }
}

/// A log's errors and warnings, without the resource figures that ptxas was asked for, or its advice on CUTLASS's PTX.
pub fn diagnostics(log: &str) -> String {
    let is_noise = |line: &str| {
        (line.starts_with("ptxas info") && !line.contains("Performance Loss"))
            || line.contains("bytes stack frame")
            || (line.starts_with("ptxas ") && line.contains(": Advisory: "))
    };
    log.lines().filter(|line| !is_noise(line)).join("\n").trim().to_owned()
}

/// The prerequisites of the first rule in a dependency file.
pub fn prerequisites(rule: &str) -> Vec<String> {
    let rule = rule.replace("\\\n", " ").replace("\\ ", "\0");
    let list = rule.lines().next().and_then(|line| line.split_once(':')).map_or("", |(_, list)| list);
    list.split_whitespace().map(|path| path.replace('\0', " ").replace("\\#", "#").replace("$$", "$")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_paths_of_a_make_rule() {
        let rule = "unit.o : a.cu \\\n    /my\\ cuda/b.h \\\n c\\#d$$.h\nc.h:\n";
        assert_eq!(prerequisites(rule), ["a.cu", "/my cuda/b.h", "c#d$.h"]);
    }

    #[test]
    fn keeps_warnings_and_drops_figures_and_advice() {
        let log =
            "ptxas info    : Used 20 registers\nptxas a.ptx, line 9; info    : Advisory: Modifier\na.cu(1): warning";
        assert_eq!(diagnostics(log), "a.cu(1): warning");
    }

    #[test]
    fn blames_the_kernel_that_the_compiler_mentions() {
        let step = Step { title: "src/first.cu".into(), kernels: words("first second"), ..Step::default() };
        let log = "ptxas info    : Compiling entry function 'first'\nsrc/first.cu(9): error in second_kernel";
        assert!(step.failure("", log).starts_with("cannot compile second\n"));
        assert!(step.failure("", "out of memory").starts_with("cannot compile first, second\n"));
    }
}
