use std::io::{self, Write};

use anyhow::Result;
use clap::Args;
use itertools::Itertools;
use serde_json::Value;
use tilegen_generator::explain::{Judge, Verdict};

use super::{explain_problems, library::LibraryArgs};

/// Fields that only a generated manifest fills in, or that are shown otherwise.
const HIDDEN_FIELDS: [&str; 3] = ["name", "source", "symbol"];

/// Decode a name, and tell why the kernel is in the selection or out of it, and why it takes or refuses a problem
#[derive(Debug, Args)]
#[command(after_help = "\
Examples:
  tilegen explain cutlass_simt_sgemm_128x128_8x2_nn_align1
  tilegen explain 'cutlass*few_channels' --architectures 70
  tilegen explain --problems layers.csv")]
pub struct Explain {
    /// Kernel names, or filter items to show a few matches of
    #[arg(required_unless_present = "problems", id = "NAME")]
    names: Vec<String>,
    #[command(flatten)]
    library: LibraryArgs,
}

impl Explain {
    pub fn run(self) -> Result<()> {
        let request = self.library.selection.request_for(&self.library.compile.options().toolchain)?;
        let judge = Judge::new(&request)?;
        for name in &self.names {
            judge.verdicts(name, &self.library.selection.out)?.iter().try_for_each(print)?;
        }
        if request.problems.is_empty() {
            return Ok(());
        }
        let mut request = self.library.request()?;
        if !self.names.is_empty() {
            (request.kernels, request.filter_file) = (self.names.join(","), None);
        }
        explain_problems::print(&self.library, &request)
    }
}

fn print(verdict: &Verdict) -> Result<()> {
    let mut stdout = io::stdout().lock();
    writeln!(stdout, "{}", verdict.kernel.name)?;
    for reason in &verdict.reasons {
        writeln!(stdout, "  {:<18} {reason}", if verdict.selected { "selected" } else { "left out" })?;
    }
    if let Value::Object(fields) = serde_json::to_value(&verdict.kernel)? {
        for (field, value) in fields.iter().filter(|(field, _)| !HIDDEN_FIELDS.contains(&field.as_str())) {
            writeln!(stdout, "  {field:<18} {}", prose(value))?;
        }
    }
    Ok(writeln!(stdout)?)
}

fn prose(value: &Value) -> String {
    let field = |(name, value): (&String, &Value)| match value {
        Value::Object(_) => format!("{name} ({})", prose(value)),
        _ => format!("{name} {}", prose(value)),
    };
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) if items.is_empty() => "none".to_owned(),
        Value::Array(items) => items.iter().map(prose).join(if items.iter().all(Value::is_number) { "x" } else { "," }),
        Value::Object(fields) => fields.iter().map(field).join(", "),
        other => other.to_string(),
    }
}
