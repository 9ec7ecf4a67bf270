//! The Python package beside the library. It takes the library's name from its own.

use anyhow::Result;
use tilegen_manifest::Manifest;
use tilegen_templates::python_modules;

use super::File;

pub fn files(manifest: &Manifest) -> Result<Vec<File>> {
    let file = |(path, contents): (&str, &str)| File {
        path: format!("python/{}/{path}", manifest.name),
        contents: contents.to_owned(),
    };
    Ok(python_modules().map(file).collect())
}
