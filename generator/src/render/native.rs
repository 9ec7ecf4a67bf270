//! A native kernel's source: a few constants, and a call into its algorithm's headers.

use anyhow::{Context, Result};
use itertools::Itertools;
use rayon::prelude::*;
use serde_json::{Value, json};
use tilegen_manifest::{Design, Kernel, Manifest, native};

use super::{File, template};

pub fn files(manifest: &Manifest) -> Result<Vec<File>> {
    let file = |kernel: &Kernel| {
        let Design::Native(design) = &kernel.design else { return None };
        Some(source(kernel, design).map(|contents| File { path: kernel.source.clone(), contents }))
    };
    manifest.kernels.par_iter().filter_map(file).collect()
}

fn source(kernel: &Kernel, design: &native::Design) -> Result<String> {
    let algorithm = design.algorithm.with_context(|| format!("{} has no algorithm; select it again", kernel.name))?;
    let fields = json!(algorithm);
    let configuration = fields.as_object().into_iter().flatten().filter(|(name, _)| *name != "name");
    let mut context = json!(kernel);
    context["constants"] = configuration.map(|(name, value)| json!([constant_name(name), literal(value)])).collect();
    template("native.cu.tera", &context)
}

/// `usual_k` is `kUsualK`.
fn constant_name(field: &str) -> String {
    format!("k{}", field.split('_').map(|word| word[..1].to_uppercase() + &word[1..]).join(""))
}

/// A number, a truth value, or a triple of depth, height and width.
fn literal(value: &Value) -> String {
    match value {
        Value::Array(triple) => format!("tilegen::native::Size{{{}}}", triple.iter().join(", ")),
        _ => value.to_string(),
    }
}
