//! A native kernel's source: a few constants, and a call into its algorithm's headers.

use anyhow::{Context, Result};
use itertools::Itertools;
use rayon::prelude::*;
use serde::Serialize;
use serde_json::{Value, json};
use tilegen_manifest::{Design, Kernel, Manifest, native};

use super::template;
use crate::output::Output;

#[derive(Serialize)]
struct Values<'a> {
    #[serde(flatten)]
    kernel: &'a Kernel,
    /// Names and values.
    constants: Vec<[String; 2]>,
}

pub fn write(manifest: &Manifest, output: &Output) -> Result<()> {
    manifest.kernels.par_iter().try_for_each(|kernel| match &kernel.design {
        Design::Native(design) => output.write(&kernel.source, source(kernel, design)?),
        _ => Ok(()),
    })
}

fn source(kernel: &Kernel, design: &native::Design) -> Result<String> {
    let algorithm = design.algorithm.with_context(|| format!("{} has no algorithm; select it again", kernel.name))?;
    let fields = json!(algorithm);
    let configuration = fields.as_object().into_iter().flatten().filter(|(name, _)| *name != "name");
    let constants = configuration.map(|(name, value)| [constant_name(name), literal(value)]).collect();
    template("native.cu.tera", &Values { kernel, constants })
}

/// `usual_k` is `kUsualK`.
fn constant_name(field: &str) -> String {
    format!("k{}", field.split('_').map(|word| word[..1].to_uppercase() + &word[1..]).join(""))
}

/// A number, a truth value, an engine, or a triple of depth, height and width.
fn literal(value: &Value) -> String {
    match value {
        Value::Array(triple) => format!("tilegen::native::Size{{{}}}", triple.iter().join(", ")),
        Value::String(engine) => format!("tilegen::native::Engine::{}", constant_name(engine)),
        _ => value.to_string(),
    }
}
